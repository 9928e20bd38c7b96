"""However a run ends, nothing of it is left, and nothing else is touched."""

import fcntl
import os
import pty
import resource
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from scratch import Said, eventually
from wayward import LEAKS, alive, keepers, notes, server, start

GITHUB_KILLS_AFTER_S = 10


def leak_then(project, ending, **keys):
    """Both a server and a test leave processes behind in every way."""
    project.write("tests/test_a.py", f"from helpers import *\ndef test_a():\n    leak(*{LEAKS})\n    {ending}\n")
    project.configure(servers={"api": server(*LEAKS, **keys)})


@pytest.mark.parametrize(
    "ending, outcome", [("pass", "passed"), ("os._exit(0)", "crashed"), ("time.sleep(100)", "timed_out")]
)
def test_nothing_outlives_a_test_and_a_bystander_is_spared(machine, wayward_program, ending, outcome):
    leak_then(machine, ending)
    # Shorter than the grace of the leaks, which must not count against the test.
    machine.listing(["test_a.py::test_a TIMEOUT (2s)"], servers={"api": server(*LEAKS, grace="200ms")})
    with subprocess.Popen([wayward_program, "0", "mute"]) as bystander:
        try:
            assert machine.run(code=int(outcome != "passed")).outcomes == {"test_a.py::test_a": outcome}
            assert not alive(machine) and bystander.poll() is None
        finally:
            bystander.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_cancel_does_not_wait_out_a_long_grace(machine, number):
    leak_then(machine, "hold()", grace="60s")
    run, folder = start(machine)
    os.killpg(run.pid, number)
    assert run.wait(GITHUB_KILLS_AFTER_S) == 128 + number
    assert not alive(machine) and Said("", "", folder).report["verdict"] == "cancelled"


def test_a_closed_terminal_is_a_cancel_with_a_report(machine):
    leak_then(machine, "hold()", grace="200ms")
    window, terminal = pty.openpty()

    def attach():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    run, folder = start(machine, stdin=terminal, stdout=terminal, stderr=terminal, preexec_fn=attach)
    os.close(terminal)
    os.close(window)
    assert run.wait(GITHUB_KILLS_AFTER_S) == 128 + signal.SIGHUP
    assert not alive(machine) and Said("", "", folder).outcomes == {"test_a.py::test_a": "not_run"}


def test_keepers_clean_up_after_a_killed_run(machine):
    leak_then(machine, "hold()", grace="60s")
    run, _ = start(machine)
    assert len(alive(machine)) >= 2 * len(LEAKS)
    os.killpg(run.pid, signal.SIGKILL)
    eventually(lambda: not alive(machine), GITHUB_KILLS_AFTER_S)


def test_the_run_cleans_up_after_killed_keepers(machine):
    leak_then(machine, "hold()")
    run, folder = start(machine)
    for keeper in keepers(machine):
        os.kill(keeper, signal.SIGKILL)
    assert run.wait(60) == 1 and not alive(machine)
    assert Said("", "", folder).outcomes["test_a.py::test_a"] in ("crashed", "failed")


@pytest.mark.parametrize("verb", ["sweep", "run"])
def test_the_ledger_cleans_up_after_both(machine, verb):
    leak_then(machine, "hold(os.environ['TMPDIR'])")
    run, _ = start(machine)
    temporary = Path(notes(machine)[0])
    assert machine.json("sweep")["ended"] == [] and temporary.exists()
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in [run.pid, *keepers(machine)]:
            os.kill(pid, number)
    run.wait()
    eventually(lambda: not keepers(machine))
    assert len(alive(machine)) >= 2 * len(LEAKS)
    machine.passing(1)
    machine.configure()
    assert "wayward" in machine.call(verb).text
    assert not alive(machine) and not temporary.parent.exists()


def test_the_report_names_who_leaked_and_spares_a_servers_own_children(machine):
    machine.write(
        "tests/test_a.py",
        """
        from helpers import *
        if "CI_RUN_PART" in os.environ: leak("group")
        def test_before(): pass
        def test_first(): leak("session")
        def test_between(): pass
        def test_second(): leak("workers")
        def test_after(): pass
        """,
    )
    machine.configure(servers={"api": server("workers", "daemon")})
    said = machine.run()
    ways = {leak["by"]: [process.split()[-1] for process in leak["processes"]] for leak in said.report["leaks"]}
    assert ways == {
        "a worker of suite py": ["group"],
        "test_a.py::test_first": ["session"],
        "test_a.py::test_second": ["workers", "workers"],
    }
    assert "LEAK test_a.py::test_first" in said.text


def test_many_parts_fit_the_limit_on_open_files_and_tests_keep_the_callers(machine):
    parts, soft, hard = 12, 104, 512
    machine.write(
        "tests/test_a.py",
        f"""
        import resource
        from helpers import *
        @pytest.mark.parametrize("n", range({parts}))
        def test_a(n):
            note(resource.getrlimit(resource.RLIMIT_NOFILE))
            until(lambda: len(notes()) >= {parts})
        """,
    )
    machine.configure(servers={"api": server()}, timeout="2m")
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))  # noqa: E731
    machine.run("--parts", parts, "--no-steal", "--fail-fast", preexec_fn=limit)
    assert notes(machine) == [[soft, hard]] * parts
