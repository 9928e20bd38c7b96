"""A suite's `isolate` setting, which gives each part network and pid namespaces of its own."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest
from processes import kill_together
from sample_code import source
from scratch import eventually
from wayward import LEAKS, keeper_pids, live_pids, notes, server, start_run, write_tests

CLONE_NEWUSER = 0x10000000


def namespaces_are_allowed():
    return subprocess.run("unshare --map-root-user --net --pid --fork --mount-proc true", shell=True).returncode == 0


pytestmark = [
    pytest.mark.skipif(not namespaces_are_allowed(), reason="this kernel or container allows no namespaces"),
    pytest.mark.usefixtures("with_wayward"),
]


def become_user(uid):
    """Moves this process into a new user namespace, in which it has this uid.

    Any uid but 0 loses all privileges at exec. The process can still use the files of the user who runs the tests.
    """
    outer_uid = os.geteuid()
    outer_gid = os.getegid()
    assert ctypes.CDLL(None).unshare(CLONE_NEWUSER) == 0
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {outer_uid} 1")
    Path("/proc/self/gid_map").write_text(f"{uid} {outer_gid} 1")


def forbid_network_namespaces():
    """Sets the limit in a new user namespace, where it affects only this process and its children."""
    become_user(0)
    Path("/proc/sys/user/max_net_namespaces").write_text("0")


@pytest.mark.parametrize("isolate", [["network"], ["network", "pid"]])
@pytest.mark.parametrize("uid", [0, 1000])
def test_two_parts_can_bind_the_same_fixed_port_and_each_reaches_its_own_server(project, isolate, uid):
    project.write(
        "tests/test_a.py",
        """
        from helpers import *
        @pytest.mark.parametrize("n", range(2))
        def test_a(n):
            servers_tmpdir = get().split()[1]
            assert servers_tmpdir == os.environ["TMPDIR"]
            with socket.create_server(("127.0.0.1", 30000)):
                socket.create_connection(("127.0.0.1", 30000)).close()
                note_and_meet(2, {"uid": os.getuid(), "network": os.readlink("/proc/self/ns/net")})
        """,
    )
    project.configure(suite={"isolate": isolate}, servers={"api": server()})

    run = project.run("--parts", 2, "--no-steal", preexec_fn=lambda: become_user(uid))

    first, second = notes(project)
    assert first["uid"] == second["uid"] == uid
    assert len({first["network"], second["network"], os.readlink("/proc/self/ns/net")}) == 3
    assert "loopback only" in run.text
    assert not live_pids(project)


@pytest.mark.parametrize("uid", [0, 1000])
def test_a_pid_namespace_needs_no_sweep_when_the_run_and_its_keepers_are_killed(project, uid):
    write_tests(project, a=source(f"leak(*{LEAKS})", "note_and_wait(os.readlink('/proc/self/ns/pid'))"))
    project.configure(suite={"isolate": ["pid"]}, servers={"api": server(*LEAKS)})
    process, _ = start_run(project, preexec_fn=lambda: become_user(uid))
    assert notes(project) != [os.readlink("/proc/self/ns/pid")]
    assert len(live_pids(project)) >= 2 * len(LEAKS)

    kill_together([process.pid, *keeper_pids(project)])

    eventually(lambda: not live_pids(project))
    project.call("sweep")


def test_a_refused_namespace_says_what_to_enable(project):
    [test] = project.passing(1)
    project.configure(suite={"isolate": ["network"]})

    run = project.run(code=3, preexec_fn=forbid_network_namespaces)

    assert run.outcomes == {test: "not_run"}
    assert not project.started()
    assert "the kernel refused `isolate: [network]`" in run.text
    assert "sysctl" in run.text
