"""A project's servers: readiness, ports, and who is blamed when one dies."""

import subprocess

import pytest
from scratch import Said, eventually
from wayward import alive, events, notes, server, start


def write_tests(project, **bodies):
    tests = "".join(f"def test_{name}(): {body}\n" for name, body in bodies.items())
    project.write("tests/test_a.py", "from helpers import *\n" + tests)


@pytest.mark.parametrize("isolate", [[], ["pid"]])
def test_whoever_kills_a_server_is_blamed_and_it_comes_back_on_its_port(machine, isolate):
    use = "note([url(), pid()])"
    ways = {"kill": "os.kill(pid(), 9)", "term": "os.kill(pid(), 15)", "broken": "get('/die')"}
    write_tests(machine, a=use, kill=ways["kill"], b=use, term=ways["term"], c=use, broken=ways["broken"], d=use)
    machine.configure(suite={"isolate": isolate}, servers={"api": server()})
    said = machine.run(code=1)
    reasons = {name.split("test_")[-1]: row["reason"] for name, row in said.rows.items() if row["outcome"] != "passed"}
    assert set(reasons) == set(ways) and not said.faults
    assert "SIGKILL" in reasons["kill"] and "SIGTERM" in reasons["term"]
    assert reasons["broken"] == "server api exited with status 9 during this test" and "told to die" in said.junit
    urls, pids = zip(*notes(machine))
    assert len(set(urls)) == 1 and len(set(pids)) == 4


@pytest.mark.parametrize(
    "way, reason, logged",
    [
        ("crash", "exited with status 7", "the weights are missing"),
        ("mute", "not ready after 1s", "still loading"),
        ("sick", "not ready after 1s", "listening on"),
    ],
)
def test_a_server_that_does_not_start_shows_its_log_and_costs_only_its_tests(machine, way, reason, logged):
    write_tests(machine, served="pass", other="pass")
    machine.configure(servers={"api": server(way, "daemon", tests=["*served"], ready={"http": "/", "timeout": "1s"})})
    said = machine.run(code=1)
    assert said.outcomes == {"test_a.py::test_served": "not_run", "test_a.py::test_other": "passed"}
    assert reason in said.rows["test_a.py::test_served"]["reason"] and logged in said.text and not alive(machine)


@pytest.mark.parametrize("ready", [{"http": "/"}, {"tcp": True}])
def test_a_stranger_on_the_port_is_not_readiness(machine, wayward_program, ready):
    write_tests(machine, a="pass")
    silent = ["sh", "-c", 'echo "$0" > notes; until [ -e go ]; do sleep 0.05; done', "{port}"]
    machine.configure(servers={"api": {"command": silent, "ready": ready}})
    run, folder = start(machine)
    with subprocess.Popen([wayward_program, str(notes(machine)[0])]) as stranger:
        try:
            eventually(lambda: "not part of this server" in (folder / "part0/server-api.log").read_text())
            machine.write("go", "")
            assert run.wait(60) == 1 and stranger.poll() is None
        finally:
            stranger.kill()
    assert not machine.started() and Said("", "", folder).outcomes == {"test_a.py::test_a": "not_run"}


def test_each_kind_of_readiness_waits_for_the_server(machine):
    kinds = {"http": {"http": "/"}, "tcp": {"tcp": True}, "log": {"log": r"^listening on \d+$"}}
    write_tests(machine, **{name: f"get(name={name!r})" for name in kinds})
    machine.configure(servers={name: server("slow", ready=how, tests=[f"*_{name}"]) for name, how in kinds.items()})
    ready = events(machine.run().folder, "server_ready")
    assert len(ready) == 3 and all(event["took_s"] >= 0.3 for event in ready)


def test_an_isolated_test_has_servers_of_its_own(machine):
    write_tests(machine, **dict.fromkeys("abcd", "note(pid())"))
    entries = [f"test_a.py::test_{name}" + " ISOLATION" * (name == "c") for name in "abcd"]
    machine.listing(entries, servers={"api": server()})
    machine.run()
    pids = dict(zip((name[-1] for name in machine.started()), notes(machine)))
    assert pids["a"] == pids["b"] and pids["c"] not in (pids["a"], pids["d"])


def test_blocks_of_ports_overlap_neither_within_a_run_nor_between_runs(machine):
    machine.write(
        "tests/test_a.py",
        """
        from helpers import *
        @pytest.mark.parametrize("n", range(2))
        def test_a(n):
            wide, narrow = (int(url(name).split(":")[-1]) for name in ("wide", "narrow"))
            low, high = map(int, os.environ["CI_RUN_PORTS"].split("-"))
            free = [*range(wide + 1, wide + 40), *range(low, high + 1)]
            held = [socket.create_server(("127.0.0.1", port)) for port in free]
            meet(4, [wide, narrow, *free])
        """,
    )
    machine.configure(servers={"wide": server(ports=40), "narrow": server()})
    first, _ = start(machine, "--parts", 2, "--no-steal", noted=2)
    machine.run("--parts", 2, "--no-steal")
    ports = [port for block in notes(machine) for port in block]
    assert first.wait(60) == 0 and len(set(ports)) == len(ports) == 4 * (40 + 1 + 32)


@pytest.mark.parametrize("action", ["XFAIL", "UNSTABLE"])
def test_a_waiver_does_not_cover_a_servers_death(machine, action):
    write_tests(machine, kills="get('/die')", fails="assert False")
    machine.write("waives.txt", f"test_a.py {action} (known)\n")
    machine.configure(servers={"api": server()})
    said = machine.run(code=1)
    assert said.outcomes == {"test_a.py::test_kills": "failed", "test_a.py::test_fails": "xfailed"}
    console = {line.split()[-1]: line for line in said.stderr.splitlines() if line.endswith(tuple(said.outcomes))}
    assert "XFAIL" not in console.get("test_a.py::test_kills", "") and "1 failed" in said.stdout


def test_a_server_that_does_not_set_reuseaddr_starts_again(project):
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
        def ask():
            port = int(os.environ["CI_RUN_SERVER_API_URL"].rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as connection:
                assert connection.recv(1) == b""
        def test_crashes():
            ask()
            os._exit(1)
        def test_next(): ask()
        """,
    )
    project.configure(servers={"api": {"command": ["python", "server.py", "{port}"], "ready": {"tcp": True}}})
    assert list(project.run(code=1).outcomes.values()) == ["crashed", "passed"]
