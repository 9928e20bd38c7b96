"""Starts thousands of servers from concurrent runs, and checks that no two of them are given the same port."""

from __future__ import annotations

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .project import Project

# A lane is a thread that runs its own project, one run after another. All lanes share one lock folder.
LANES = 8
RUNS_PER_LANE = 5
PARTS = 5
SERVERS = 25
# Each test binds all of its spare ports. A server replies with its TMPDIR, which shows whose part it belongs to.
CONNECTING_TESTS = f"""
import os, socket, pytest
@pytest.mark.parametrize("n", range({PARTS}))
def test_ports(n):
    low, high = map(int, os.environ["CI_RUN_PORTS"].split("-"))
    held = [socket.create_server(("127.0.0.1", port)) for port in range(low, high + 1)]
    for server in range({SERVERS}):
        port = int(os.environ[f"CI_RUN_SERVER_S{{server}}_URL"].split(":")[-1])
        with socket.create_connection(("127.0.0.1", port), 60) as client:
            client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
            assert client.makefile().read().split()[-1] == os.environ["TMPDIR"]
"""


def run_lane(folder: Path, lane: int) -> Counter[str]:
    """Returns the number of journal events of each kind, and under "red" the number of red runs."""
    server = {"command": ["./wayward", "{port}"], "ready": {"http": "/"}}
    servers = {f"s{number}": server for number in range(SERVERS)}
    project = Project(folder / f"ports{lane}", folder / "ports.locks", CONNECTING_TESTS, servers=servers)
    counts: Counter[str] = Counter()
    for _ in range(RUNS_PER_LANE):
        run = project.run("--parts", str(PARTS), "--no-steal")
        if run.exit_code != 0:
            counts["red"] += 1
        for line in run.journal:
            counts[line["event"]] += 1
            if line["event"] == "fault" or line.get("ending", "passed") != "passed":
                print(f"ports: {line}", flush=True)
    return counts


def check(folder: Path) -> bool:
    with ThreadPoolExecutor(LANES) as pool:
        lanes = [pool.submit(run_lane, folder, lane) for lane in range(LANES)]
    counts: Counter[str] = Counter()
    for lane in lanes:
        counts += lane.result()

    starts = counts["server_starting"]
    failed_starts = starts - counts["server_ready"]
    red_runs = counts["red"]
    print(
        f"ports: {starts} server starts from {LANES} runs at once, {failed_starts} failed starts, {red_runs} red runs"
    )
    expected_starts = LANES * RUNS_PER_LANE * PARTS * SERVERS
    return starts == expected_starts and failed_starts == 0 and red_runs == 0
