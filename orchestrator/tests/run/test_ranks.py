"""Suites whose wrapper starts several ranks. ci/launchers tries real torchrun, mpirun and srun."""

import socket
import sys

import pytest
from scratch import eventually, results_in

# Usage: launch.py COUNT COMMAND... Unlike real launchers, it ignores how its ranks exit.
LAUNCHER = """
import os, subprocess, sys

count = int(sys.argv[1])
ranks = [subprocess.Popen(sys.argv[2:], env={**os.environ, "PMI_RANK": str(rank)}) for rank in range(count)]
for rank in ranks:
    rank.wait()
"""


def launch(project, count):
    return [sys.executable, str(project.write("launch.py", LAUNCHER)), str(count)]


def test_a_test_is_red_if_any_rank_fails_dies_or_hangs(project):
    project.write(
        "tests/test_a.py",
        """
        import os, signal, subprocess, time
        import pytest

        RANK = int(os.environ["RANK"])

        @pytest.fixture
        def barrier_in_teardown():
            yield
            time.sleep(600)

        @pytest.mark.parametrize("device", [f"cuda:{RANK}"])
        def test_passes(device):
            assert os.environ["WORLD_SIZE"] == "2"
            if RANK == 0:
                pytest.skip("not on this rank")
            subprocess.Popen(["sleep", "600"], start_new_session=True)

        def test_fails():
            print("noise\\n" * 5000 if RANK == 0 else "")
            assert RANK == 0, "wrong on the second"

        def test_fails_while_the_other_waits(barrier_in_teardown):
            assert RANK == 0, "left early"
            time.sleep(600)

        def test_dies():
            if RANK == 1:
                os.kill(os.getpid(), signal.SIGSEGV)

        def test_hangs():
            if RANK == 1:
                time.sleep(600)

        def test_last(): pass
        """,
    )
    project.write_addopts("--junitxml=../own.xml")
    entries = ["test_a.py", "test_a.py::test_hangs TIMEOUT (2s)"]
    project.listing(entries, suite={"wrapper": launch(project, "{gpus}"), "ranks": "gpus"}, stage={"gpus": 2})

    run = project.run("--simulate-gpus", "H100:2", code=1)

    assert list(run.outcomes.values()) == ["passed", "failed", "failed", "crashed", "timed_out", "passed"]
    assert list(run.reasons.values())[1:4] == [
        "rank 1: AssertionError: wrong on the second",
        "rank 1: AssertionError: left early",
        "rank 1: its process was killed by SIGSEGV mid-test",
    ]
    assert "[rank 1] E " in run.text
    assert "rank 1 hung" in run.junit
    assert "in test_hangs" in run.junit
    assert "in test_fails_while_the_other_waits" in run.junit
    assert "wrong on the second" in project.read("own.xml")
    assert "rank 1 of a worker" in run.text
    assert project.started().count("test_a.py::test_last") == 2
    assert not project.survivors()


def test_a_login_node_plans_the_tests_that_only_some_ranks_collect(project):
    project.write(
        "tests/test_a.py",
        """
        import os, pytest
        if os.environ["RANK"] != "1":
            pytest.skip("needs a second rank", allow_module_level=True)
        def test_second(): pass
        """,
    )
    # Only with its own number of GPUs does the file have a second rank.
    needs = [{"tests": ["test_a.py*"], "gpus": 2}]
    project.configure(stage={"gpus": 1, "wrapper": ["srun"], "ranks": "gpus"}, needs=needs)

    assert list(project.json("plan")["tests"]) == ["test_a.py::test_second"]


def test_a_rank_that_lacks_a_test_tears_down_with_the_others(project):
    project.write(
        "tests/test_a.py",
        """
        import os, pathlib, time, pytest

        @pytest.fixture(scope="module")
        def barrier_in_teardown():
            yield
            pathlib.Path("arrived" + os.environ["RANK"]).touch()
            while len(list(pathlib.Path().glob("arrived*"))) < 2:
                time.sleep(0.01)

        def test_all(barrier_in_teardown): pass
        if os.environ["RANK"] == "0":
            def test_first_only(): pass
        """,
    )
    project.configure({"wrapper": launch(project, 2), "ranks": 2}, timeout="30s")

    assert list(project.run().outcomes.values()) == ["passed", "passed"]


def test_junit_is_read_when_all_ranks_have_ended(project):
    script = """
        if [ $RANK = 0 ]; then echo $$ > pid; exit; fi
        until [ -s pid ] && ! kill -0 $(cat pid); do sleep 0.02; done
        echo '<testsuite><testcase name="late"><failure/></testcase></testsuite>' > cases.xml
    """
    commands = {"train": {"run": ["sh", "-c", script], "junit": "cases.xml"}}
    project.configure({"runner": "command", "commands": commands, "wrapper": launch(project, 2), "ranks": 2})

    assert project.run(code=1).reasons == {"train": "1 of 1 case failed: late"}


def test_parts_take_turns_where_slurm_chooses_their_gpus(project):
    srun = project.write_executable("bin/srun", '#!/bin/sh\nmkdir ../busy && sleep 0.3 && "$@" && rmdir ../busy')
    commands = {"a": ["true"], "b": ["true"]}
    project.configure({"runner": "command", "commands": commands, "wrapper": [str(srun)]}, {"gpus": 1, "parts": 2})

    assert project.run("--simulate-gpus", "H100:2").outcomes == {"a": "passed", "b": "passed"}


def test_each_script_gets_ranks_of_its_own(project):
    project.write("tests/test_a.py", "import os; assert os.environ['RANK'] in '01'")
    project.write("tests/test_b.py", "import os; assert os.environ['RANK'] == '0'")
    project.configure({"runner": "script", "wrapper": launch(project, 2), "ranks": 2})

    run = project.run(code=1)

    assert run.outcomes == {"test_a.py": "passed", "test_b.py": "failed"}
    assert run.reasons["test_b.py"].startswith("rank 1: ")


@pytest.mark.parametrize(
    ("started", "declared", "message"),
    [(2, {}, "more than one copy"), (3, {"ranks": 2}, "more than 2 ranks"), (0, {"ranks": 2}, "0 of 2 ranks")],
)
def test_a_wrong_number_of_ranks_is_named(project, started, declared, message):
    project.passing(1)
    project.configure({"wrapper": launch(project, started), **declared})

    process, console = project.spawn_logged("run")

    assert process.wait(60) in (1, 2)
    assert message in console.read_text()
    assert not project.survivors()


def test_a_launcher_that_outlives_its_only_worker_is_ended(project):
    project.write("tests/test_a.py", "import os\ndef test_dies(): os._exit(0)")
    project.configure({"wrapper": ["sh", "-c", '"$@"; sleep 600', "sh"]})

    assert project.run(code=1).outcomes == {"test_a.py::test_dies": "crashed"}


def test_a_stranger_cannot_join_as_a_rank(project):
    project.passing(1)
    wait = """
        echo "$CI_RUN_RANK_ADDRESS" > ../new
        mv ../new ../address
        until [ -e ../go ]; do sleep 0.02; done
        exec "$@"
    """
    project.configure({"wrapper": ["sh", "-c", wait, "sh"], "ranks": 1})
    out = project.new_folder()
    process, console = project.spawn_logged("run", "--out", out)
    eventually(lambda: project.exists("address"))

    host, port = project.read("address").split(":")
    with socket.create_connection((host, int(port))) as stranger:
        stranger.sendall(b"x" * 64)
        # The challenge and the relay's proof are all that it gets.
        assert len(stranger.makefile("rb").read()) == 64
    project.write("go", "")

    assert process.wait(60) == 0, console.read_text()
    assert host == "127.0.0.1"
    assert set(results_in(out).outcomes.values()) == {"passed"}
