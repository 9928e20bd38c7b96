"""A test that prints hundreds of megabytes fills neither the memory nor the disk, and its report is still useful."""

import subprocess
import sys

import pytest
from scratch import BINARY, results_in
from three_tests import FIRST, SECOND, THIRD, write_three_tests

MEMORY_LIMIT_KIB = 150 << 10
RUN_FOLDER_LIMIT_BYTES = 17 << 20

# Linux starts a child's peak memory at its parent's, and this pytest may have grown large. So a small process starts
# the command, and measures it.
PRINT_PEAK_MEMORY = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def folder_size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*"))


def test_a_flood_of_output_is_cut_to_its_head_and_tail(project):
    write_three_tests(
        project,
        call=r"""
        for _ in range(5000):
            os.write(1, b"x" * 65535 + b"\n")
        print("the end")
        assert False
        """,
    )
    folder = project.new_folder()

    command = [sys.executable, "-c", PRINT_PEAK_MEMORY, BINARY, "--out", folder]
    measured = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)

    assert measured.returncode == 1
    assert int(measured.stdout) < MEMORY_LIMIT_KIB
    assert folder_size(folder) < RUN_FOLDER_LIMIT_BYTES
    junit = results_in(folder).junit
    assert "so far so good" in junit
    assert "the end" in junit


@pytest.mark.parametrize(
    "write_one_mib",
    [
        pytest.param("os.write(2, b'x' * (1 << 20))", id="one-line"),
        pytest.param("sys.stdout.write('x' * (1 << 20))", id="sys.stdout"),
        pytest.param("logging.error('x' * (1 << 20))", id="logging"),
    ],
)
def test_the_worker_holds_no_kind_of_flood_in_memory(project, write_one_mib):
    write_three_tests(
        project,
        call=f"""
        import logging, resource
        for _ in range(300):
            {write_one_mib}
        with open("../peak", "w") as peak:
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=peak)
        assert False
        """,
    )

    run = project.run(code=1)

    assert int(project.read("peak")) < MEMORY_LIMIT_KIB
    assert folder_size(run.folder) < RUN_FOLDER_LIMIT_BYTES
    assert len(run.text) < 1 << 20


def test_caplog_keeps_every_record_of_a_flood(project):
    project.write(
        "tests/test_a.py",
        """
        import logging
        def test_it(caplog):
            for _ in range(6):
                logging.error("x" * (1 << 20))
            assert len(caplog.records) == 6
        """,
    )

    assert project.run().outcomes == {"test_a.py::test_it": "passed"}


def test_a_hung_test_that_never_stops_printing_still_shows_its_stack(project):
    write_three_tests(project, call="while True: print('still waiting ' * 100)")
    project.listing([FIRST, f"{SECOND} TIMEOUT (1s)", THIRD])

    run = project.run(code=1)

    assert run.outcomes[SECOND] == "timed_out"
    assert "in test_2" in run.junit
