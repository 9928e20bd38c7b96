"""A stalled console, a suspension, a cleaned /tmp and a low limit on open files change no result."""

import fcntl
import json
import os
import resource
import shutil
import signal
import time

import pytest
from scratch import Said, eventually
from wayward import notes, start, write_gpu_tests

CHATTY_THEN_HANGING = """
    import time
    import pytest
    @pytest.mark.parametrize("n", range(300))
    def test_that_fills_the_console(n): pass
    def test_hangs(): time.sleep(1000)
"""


@pytest.fixture
def unread_pipe():
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    yield {"stdout": writer, "stderr": writer}
    os.close(reader)
    os.close(writer)


def test_an_unread_console_holds_up_no_timeout(project, unread_pipe):
    project.write("tests/test_a.py", CHATTY_THEN_HANGING)
    project.write("test-db/all.txt", "test_a.py::test_that_fills_the_console\ntest_a.py::test_hangs TIMEOUT (1s)\n")
    project.configure(stage={"context": "all"})
    folder = project.new_folder()
    run = project.spawn("--out", folder, **unread_pipe)
    eventually((folder / "report.json").exists, 60)
    assert Said("", "", folder).report["totals"] == {"passed": 300, "timed_out": 1}
    eventually(lambda: set(project.survivors()) <= {run.pid})


@pytest.mark.parametrize("command", [["run"], ["pipeline", "--detailed-log"]])
def test_an_unread_console_holds_up_no_cancel(project, unread_pipe, command):
    project.write("tests/test_a.py", CHATTY_THEN_HANGING)
    run = project.spawn(*command, **unread_pipe)
    eventually(lambda: "test_a.py::test_hangs" in project.started(), 60)
    run.terminate()
    assert run.wait(60) == 128 + signal.SIGTERM
    eventually(lambda: not project.survivors())


def test_the_time_of_a_suspension_counts_for_no_timeout(machine):
    write_gpu_tests(machine, 1, "hold()")
    machine.write("test-db/all.txt", "test_a.py TIMEOUT (4s)\n")
    machine.configure(stage={"context": "all"})
    run, _ = start(machine)
    run.send_signal(signal.SIGSTOP)
    # The suspension must really outlast the timeout.
    time.sleep(4.5)
    run.send_signal(signal.SIGCONT)
    machine.write("go", "")
    assert run.wait(60) == 0


def test_a_lease_outlasts_the_removal_of_the_lock_folder(machine):
    write_gpu_tests(machine, 1, "hold(MASK)")
    write_gpu_tests(machine, 1, "note(MASK)", "b")
    machine.configure(stage={"gpu": "B200"})
    first, _ = start(machine, "--simulate-gpus", "B200:2", "--test", "test_a*")
    shutil.rmtree(machine.env["CI_RUN_LOCK_DIR"])
    machine.run("--simulate-gpus", "B200:2", "--test", "test_b*")
    machine.write("go", "")
    assert first.wait(60) == 0 and sorted(notes(machine)) == ["0", "1"]


def limit_open_files(soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}


def test_the_soft_limit_on_open_files_is_raised_for_ci_run_and_not_for_tests(project):
    project.write(
        "tests/test_a.py",
        "import resource\ndef test_a(): assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 100\n",
    )
    plan = project.write("plan.json", project.call("plan", "--parts", 200, "--json").stdout)
    project.run("--plan", plan, **limit_open_files(100, 4096))


def test_a_hard_limit_on_open_files_is_named(project):
    project.passing(1)
    plan = project.write("plan.json", project.call("plan", "--parts", 200, "--json").stdout)
    assert "ulimit -Hn" in project.run("--plan", plan, code=3, **limit_open_files(100, 100)).text


def test_our_own_files_have_no_limit_on_their_size(project):
    project.passing(1)
    plan = project.json("plan")
    project.run("--plan", project.write("plan.json", json.dumps(plan) + " " * (65 << 20)))
