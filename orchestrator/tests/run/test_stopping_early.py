"""A run that is stopped by --fail-fast, a signal or its global timeout leaves a true report and no process."""

import signal

import pytest
from scratch import eventually, results_in
from three_tests import SECOND, THIRD, write_three_tests


def test_fail_fast_stops_the_other_parts(project):
    project.write(
        "tests/test_a.py",
        """
        import os, time
        def test_bad():
            while not os.path.exists("../waiting"):
                time.sleep(0.01)
            assert False
        def test_long():
            open("../waiting", "w")
            time.sleep(99)
        """,
    )

    run = project.run("--parts", 2, "--fail-fast", code=1)

    assert run.outcomes == {"test_a.py::test_bad": "failed", "test_a.py::test_long": "not_run"}


def test_a_slow_test_is_named_while_it_runs_and_a_signal_leaves_a_report(project):
    write_three_tests(project, call="time.sleep(99)")
    project.configure(slow="300ms")
    folder = project.new_folder()
    process, console = project.spawn_logged("--out", folder)
    eventually(lambda: console.read_text().count(f"slow: {SECOND}") >= 2)

    process.send_signal(signal.SIGTERM)

    assert process.wait(10) == 128 + signal.SIGTERM
    results = results_in(folder)
    assert list(results.outcomes.values()) == ["passed", "not_run", "not_run"]
    assert results.report["verdict"] == "cancelled"
    assert not project.survivors()


def hang_before_the_first_test(project, phase, **settings):
    """Makes the set-up or the collection create the file `waiting`, and then hang."""
    hang = f"import time\nopen({str(project.root / 'waiting')!r}, 'w')\ntime.sleep(99)"
    project.write("tests/test_a.py", hang)
    setup = [["python3", "-c", hang]] if phase == "setup" else []
    project.configure(suite={"setup": setup}, **settings)


@pytest.mark.parametrize("phase", ["setup", "collection"])
def test_a_signal_before_the_first_test_leaves_a_report(project, phase):
    hang_before_the_first_test(project, phase)
    folder = project.new_folder()
    process = project.spawn("--out", folder)
    eventually(lambda: project.exists("waiting"))

    process.send_signal(signal.SIGINT)

    assert process.wait(20) == 128 + signal.SIGINT
    assert results_in(folder).report["verdict"] == "cancelled"
    assert not project.survivors()


@pytest.mark.parametrize("phase", ["setup", "collection"])
def test_the_global_timeout_before_the_first_test_leaves_a_report(project, phase):
    hang_before_the_first_test(project, phase, global_timeout="2s")
    folder = project.new_folder()

    process = project.spawn("--out", folder)

    assert process.wait(20) == 1
    assert results_in(folder).report["verdict"] == "failed"
    assert not project.survivors()


def test_the_global_timeout_kills_a_test_that_ignores_signals(project):
    write_three_tests(
        project,
        call="""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        ctypes.PyDLL(None).sleep(99)
        """,
    )
    project.configure(global_timeout="5s")

    run = project.run(code=1)

    assert run.outcomes[SECOND] == "not_run"
    assert run.outcomes[THIRD] == "not_run"
    assert "global-timeout" in run.faults
    assert not project.survivors()
