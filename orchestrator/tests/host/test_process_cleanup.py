"""However a run ends, none of its processes is left, and no other process is touched."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from processes import kill_together
from sample_code import source
from scratch import eventually, results_in
from terminal import take_stdin_as_terminal
from wayward import LEAKS, keeper_pids, live_pids, notes, server, start_run, write_tests

pytestmark = pytest.mark.usefixtures("with_wayward")

# GitHub Actions sends SIGKILL this long after it cancels a job, so the clean-up must be faster.
GITHUB_KILLS_AFTER_S = 10


def write_leaky_project(project, then, **server_settings):
    """Both a server and the one test leave processes behind in every way. The test then runs the code `then`."""
    write_tests(project, a=source(f"leak(*{LEAKS})", then))
    project.configure(servers={"api": server(*LEAKS, **server_settings)})


@pytest.mark.parametrize(
    ("ending", "outcome", "code"),
    [
        ("pass", "passed", 0),
        ("os._exit(0)", "crashed", 1),
        ("time.sleep(100)", "timed_out", 1),
    ],
)
def test_nothing_outlives_a_test_and_an_unrelated_process_is_spared(project, wayward_program, ending, outcome, code):
    write_leaky_project(project, then=ending)
    # The timeout is shorter than the grace period of the leaked processes, which must not count against the test.
    project.listing(["test_a.py::test_a TIMEOUT (2s)"], servers={"api": server(*LEAKS, grace="200ms")})

    with subprocess.Popen([wayward_program, "0", "mute"]) as unrelated:
        try:
            assert project.run(code=code).outcomes == {"test_a.py::test_a": outcome}
            assert not live_pids(project)
            assert unrelated.poll() is None
        finally:
            unrelated.kill()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_cancel_does_not_wait_out_a_long_grace_period(project, signal_number):
    write_leaky_project(project, then="note_and_wait()", grace="60s")
    process, folder = start_run(project)

    os.killpg(process.pid, signal_number)

    assert process.wait(GITHUB_KILLS_AFTER_S) == 128 + signal_number
    assert not live_pids(project)
    assert results_in(folder).report["verdict"] == "cancelled"


def test_closing_the_terminal_cancels_the_run_and_leaves_a_report(project):
    write_leaky_project(project, then="note_and_wait()", grace="200ms")
    master, slave = pty.openpty()
    process, folder = start_run(project, stdin=slave, stdout=slave, stderr=slave, preexec_fn=take_stdin_as_terminal)

    os.close(slave)
    os.close(master)

    assert process.wait(GITHUB_KILLS_AFTER_S) == 128 + signal.SIGHUP
    assert not live_pids(project)
    assert results_in(folder).outcomes == {"test_a.py::test_a": "not_run"}


def test_keepers_clean_up_after_a_killed_run(project):
    write_leaky_project(project, then="note_and_wait()", grace="60s")
    process, _ = start_run(project)
    assert len(live_pids(project)) >= 2 * len(LEAKS)

    os.killpg(process.pid, signal.SIGKILL)

    eventually(lambda: not live_pids(project), GITHUB_KILLS_AFTER_S)


def test_the_run_cleans_up_after_killed_keepers(project):
    write_leaky_project(project, then="note_and_wait()")
    process, folder = start_run(project)

    for keeper in keeper_pids(project):
        os.kill(keeper, signal.SIGKILL)

    assert process.wait(60) == 1
    assert not live_pids(project)
    assert results_in(folder).outcomes["test_a.py::test_a"] in ("crashed", "failed")


@pytest.mark.parametrize("verb", ["sweep", "run"])
def test_a_later_command_cleans_up_after_a_run_that_was_killed_with_its_keepers(project, verb):
    write_leaky_project(project, then="note_and_wait(os.environ['TMPDIR'])")
    process, _ = start_run(project)
    tmpdir = Path(notes(project)[0])

    # A sweep leaves a live run alone.
    assert project.json("sweep")["ended"] == []
    assert tmpdir.exists()

    kill_together([process.pid, *keeper_pids(project)])
    process.wait()
    eventually(lambda: not keeper_pids(project))
    assert len(live_pids(project)) >= 2 * len(LEAKS)

    project.passing(1)
    project.configure()
    output = project.call(verb)

    assert "wayward" in output.text
    assert not live_pids(project)
    assert not tmpdir.parent.exists()


def test_the_report_names_who_leaked_each_process_and_ignores_a_servers_own_children(project):
    project.write(
        "tests/test_a.py",
        """
        from helpers import *
        if "CI_RUN_PART" in os.environ:
            leak("group")
        def test_before(): pass
        def test_first(): leak("session")
        def test_between(): pass
        def test_second(): leak("workers")
        def test_after(): pass
        """,
    )
    project.configure(servers={"api": server("workers", "daemon")})

    run = project.run()

    # The last argument of a leaked process is the way in which it was leaked.
    ways = {leak["by"]: [command.split()[-1] for command in leak["processes"]] for leak in run.report["leaks"]}
    assert ways == {
        "a worker of suite py": ["group"],
        "test_a.py::test_first": ["session"],
        "test_a.py::test_second": ["workers", "workers"],
    }
    assert "LEAK test_a.py::test_first" in run.text
