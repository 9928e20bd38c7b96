"""`isolate`: namespaces for each part."""

import ctypes
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from scratch import eventually
from wayward import LEAKS, alive, keepers, notes, server, start

CLONE_NEWUSER = 0x10000000

pytestmark = pytest.mark.skipif(
    subprocess.run("unshare --map-root-user --net --pid --fork --mount-proc true", shell=True).returncode != 0,
    reason="this kernel or container allows no namespaces",
)


def become(user, namespaces=None):
    """Goes on as that user of a new user namespace. Any but 0 loses all privileges at exec, and keeps our files."""
    uid, gid = os.geteuid(), os.getegid()
    assert ctypes.CDLL(None).unshare(CLONE_NEWUSER) == 0
    for name, text in ("setgroups", "deny"), ("uid_map", f"{user} {uid} 1"), ("gid_map", f"{user} {gid} 1"):
        Path("/proc/self", name).write_text(text)
    if namespaces is not None:
        Path("/proc/sys/user/max_net_namespaces").write_text(str(namespaces))


@pytest.mark.parametrize("isolate", [["network"], ["network", "pid"]])
@pytest.mark.parametrize("user", [0, 1000])
def test_parts_share_a_fixed_port_and_each_reaches_its_own_server(machine, isolate, user):
    machine.write(
        "tests/test_a.py",
        """
        from helpers import *
        @pytest.mark.parametrize("n", range(2))
        def test_a(n):
            assert get().split()[1] == os.environ["TMPDIR"]
            with socket.create_server(("127.0.0.1", 30000)):
                socket.create_connection(("127.0.0.1", 30000)).close()
                meet(2, [os.getuid(), os.readlink("/proc/self/ns/net")])
        """,
    )
    machine.configure(suite={"isolate": isolate}, servers={"api": server()})
    said = machine.run("--parts", 2, "--no-steal", preexec_fn=lambda: become(user))
    users, networks = zip(*notes(machine))
    assert users == (user, user) and len({*networks, os.readlink("/proc/self/ns/net")}) == 3
    assert "loopback only" in said.text and not alive(machine)


@pytest.mark.parametrize("user", [0, 1000])
def test_a_pid_namespace_needs_no_sweep_when_run_and_keepers_are_killed(machine, user):
    body = f"leak(*{LEAKS}); hold(os.readlink('/proc/self/ns/pid'))"
    machine.write("tests/test_a.py", f"from helpers import *\ndef test_a(): {body}\n")
    machine.configure(suite={"isolate": ["pid"]}, servers={"api": server(*LEAKS)})
    run, _ = start(machine, preexec_fn=lambda: become(user))
    assert notes(machine) != [os.readlink("/proc/self/ns/pid")] and len(alive(machine)) >= 2 * len(LEAKS)
    doomed = [run.pid, *keepers(machine)]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in doomed:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
    eventually(lambda: not alive(machine))
    machine.call("sweep")


def test_a_refused_namespace_says_what_to_enable(machine):
    tests = machine.passing(1)
    machine.configure(suite={"isolate": ["network"]})
    said = machine.run(code=3, preexec_fn=lambda: become(0, namespaces=0))
    assert said.outcomes == {tests[0]: "not_run"} and not machine.started()
    assert "the kernel refused `isolate: [network]`" in said.text and "sysctl" in said.text
