"""A project's servers: readiness, ports, and who is blamed when one dies."""

import subprocess

import pytest
from scratch import eventually, results_in
from wayward import journal_events, live_pids, notes, server, start_run, write_tests

pytestmark = pytest.mark.usefixtures("with_wayward")


@pytest.mark.parametrize("isolate", [[], ["pid"]])
def test_a_test_that_kills_its_server_is_blamed_and_the_server_restarts_on_the_same_port(project, isolate):
    use_server = "note({'url': url(), 'pid': server_pid()})"
    write_tests(
        project,
        a=use_server,
        kill="os.kill(server_pid(), 9)",
        b=use_server,
        term="os.kill(server_pid(), 15)",
        c=use_server,
        broken="get('/die')",
        d=use_server,
    )
    project.configure(suite={"isolate": isolate}, servers={"api": server()})

    run = project.run(code=1)

    blamed = {test for test, outcome in run.outcomes.items() if outcome != "passed"}
    assert blamed == {"test_a.py::test_kill", "test_a.py::test_term", "test_a.py::test_broken"}
    assert not run.faults
    assert "SIGKILL" in run.reasons["test_a.py::test_kill"]
    assert "SIGTERM" in run.reasons["test_a.py::test_term"]
    assert run.reasons["test_a.py::test_broken"] == "server api exited with status 9 during this test"
    assert "told to die" in run.junit
    assert len({note["url"] for note in notes(project)}) == 1
    assert len({note["pid"] for note in notes(project)}) == 4


@pytest.mark.parametrize(
    ("way", "reason", "logged"),
    [
        ("crash", "exited with status 7", "the weights are missing"),
        ("mute", "not ready after 1s", "still loading"),
        ("sick", "not ready after 1s", "listening on"),
    ],
)
def test_a_server_that_does_not_start_shows_its_log_and_blocks_only_its_own_tests(project, way, reason, logged):
    write_tests(project, served="pass", other="pass")
    project.configure(servers={"api": server(way, "daemon", tests=["*served"], ready={"http": "/", "timeout": "1s"})})

    run = project.run(code=1)

    assert run.outcomes == {"test_a.py::test_served": "not_run", "test_a.py::test_other": "passed"}
    assert reason in run.reasons["test_a.py::test_served"]
    assert logged in run.text
    assert not live_pids(project)


@pytest.mark.parametrize("ready", [{"http": "/"}, {"tcp": True}])
def test_an_unrelated_process_on_the_servers_port_does_not_make_it_ready(project, wayward_program, ready):
    write_tests(project, a="pass")
    # The server notes its port, never listens on it, and exits when the file `go` appears.
    command = ["sh", "-c", 'echo "$0" > notes; until [ -e go ]; do sleep 0.05; done', "{port}"]
    project.configure(servers={"api": {"command": command, "ready": ready}})
    process, folder = start_run(project)
    [port] = notes(project)

    with subprocess.Popen([wayward_program, str(port)]) as unrelated:
        try:
            eventually(lambda: "not part of this server" in (folder / "part0/server-api.log").read_text())
            project.write("go", "")
            assert process.wait(60) == 1
            assert unrelated.poll() is None
        finally:
            unrelated.kill()

    assert not project.started()
    assert results_in(folder).outcomes == {"test_a.py::test_a": "not_run"}


def test_each_kind_of_readiness_check_waits_for_a_slow_server(project):
    write_tests(project, http="get(name='http')", tcp="get(name='tcp')", log="get(name='log')")
    servers = {
        "http": server("slow", ready={"http": "/"}, tests=["*_http"]),
        "tcp": server("slow", ready={"tcp": True}, tests=["*_tcp"]),
        "log": server("slow", ready={"log": r"^listening on \d+$"}, tests=["*_log"]),
    }
    project.configure(servers=servers)

    ready_events = journal_events(project.run().folder, "server_ready")

    assert len(ready_events) == 3
    assert all(event["took_s"] >= 0.3 for event in ready_events)


def test_an_isolated_test_has_servers_of_its_own(project):
    write_tests(project, **dict.fromkeys("abcd", "note(server_pid())"))
    first = "test_a.py::test_a"
    second = "test_a.py::test_b"
    isolated = "test_a.py::test_c"
    last = "test_a.py::test_d"
    project.listing([first, second, f"{isolated} ISOLATION", last], servers={"api": server()})

    project.run()

    server_pid_of = dict(zip(project.started(), notes(project), strict=True))
    assert server_pid_of[first] == server_pid_of[second]
    assert server_pid_of[isolated] not in (server_pid_of[first], server_pid_of[last])


def test_blocks_of_ports_overlap_neither_within_a_run_nor_between_runs(project):
    # Each of four parts binds all its spare ports, and holds them until the others have done so too.
    project.write(
        "tests/test_a.py",
        """
        from helpers import *
        @pytest.mark.parametrize("n", range(2))
        def test_a(n):
            wide = int(url("wide").split(":")[-1])
            narrow = int(url("narrow").split(":")[-1])
            lowest, highest = map(int, os.environ["CI_RUN_PORTS"].split("-"))
            spare = [*range(wide + 1, wide + 40), *range(lowest, highest + 1)]
            held = [socket.create_server(("127.0.0.1", port)) for port in spare]
            note_and_meet(4, [wide, narrow, *spare])
        """,
    )
    project.configure(servers={"wide": server(ports=40), "narrow": server()})

    first, _ = start_run(project, "--parts", 2, "--no-steal", wait_for_notes=2)
    project.run("--parts", 2, "--no-steal")

    assert first.wait(60) == 0
    ports = [port for ports_of_part in notes(project) for port in ports_of_part]
    assert len(ports) == 4 * (40 + 1 + 32)
    assert len(set(ports)) == len(ports)


@pytest.mark.parametrize("action", ["XFAIL", "UNSTABLE"])
def test_a_waiver_does_not_cover_a_servers_death(project, action):
    write_tests(project, kills="get('/die')", fails="assert False")
    project.write("waives.txt", f"test_a.py {action} (known)\n")
    project.configure(servers={"api": server()})

    run = project.run(code=1)

    assert run.outcomes == {"test_a.py::test_kills": "failed", "test_a.py::test_fails": "xfailed"}
    for line in run.stderr.splitlines():
        if line.endswith("test_a.py::test_kills"):
            assert "XFAIL" not in line
    assert "1 failed" in run.stdout


@pytest.mark.long
def test_a_server_that_does_not_set_reuseaddr_can_be_restarted(project):
    # The server closes each connection first, which leaves its port in the state TIME_WAIT. The kernel keeps it
    # there for a minute, and ci-run waits for that, so this test is slow although it uses no CPU.
    project.write(
        "server.py",
        """
        import socket, sys
        listener = socket.socket()
        listener.bind(("127.0.0.1", int(sys.argv[1])))
        listener.listen()
        while True:
            listener.accept()[0].close()
        """,
    )
    project.write(
        "tests/test_a.py",
        """
        import os, socket
        def connect():
            port = int(os.environ["CI_RUN_SERVER_API_URL"].rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as connection:
                assert connection.recv(1) == b""
        def test_crashes():
            connect()
            os._exit(1)
        def test_next(): connect()
        """,
    )
    project.configure(servers={"api": {"command": ["python", "server.py", "{port}"], "ready": {"tcp": True}}})

    assert list(project.run(code=1).outcomes.values()) == ["crashed", "passed"]
