"""Real runs in four parts. Sleeping stands in for GPU work, and each round is another seeded suite."""

from __future__ import annotations

import json
import random
from pathlib import Path
from statistics import fmean, geometric_mean

from measure import PYTEST, Bench, Row, pytest_project, timed, write

FOUR = ("--parts", "4")

SERVER = """
import socket, sys, time

time.sleep(float(sys.argv[1]))  # Loading a model.
with socket.create_server(("127.0.0.1", 0)) as listener:
    print(listener.getsockname()[1], flush=True)
    while True:
        with listener.accept()[0] as client:
            time.sleep(float(client.recv(64)))
            client.sendall(b"ok")
"""

SERVED_CLASS = """
import socket, subprocess, sys, pytest

class TestModel:
    @classmethod
    def setup_class(cls):
        cls.server = subprocess.Popen([sys.executable, "-S", "server.py", "{load}"], stdout=subprocess.PIPE)
        cls.port = int(cls.server.stdout.readline())

    @classmethod
    def teardown_class(cls):
        cls.server.terminate()
        cls.server.communicate()

    @pytest.mark.parametrize("n, seconds", enumerate({seconds}))
    def test_request(self, n, seconds):
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(str(seconds).encode())
            assert connection.recv(2) == b"ok"
"""

NAPS = """
import time, pytest

@pytest.mark.parametrize("n", range({count}))
def test_nap(n):
    began = time.monotonic()
    time.sleep({seconds}[n])
    with open("spans", "a") as spans:
        spans.write(f"{{began}} {{time.monotonic()}}\\n")
"""


def served_suite(bench: Bench, seed: int) -> tuple[Path, int]:
    """Eight classes. A server loads for 2 to 6 s, and then answers 2 to 12 requests of about 0.5 s."""
    dice, files, tests = random.Random(seed), {"server.py": SERVER}, 0
    for model in range(8):
        seconds = [round(dice.lognormvariate(-1, 0.8), 3) for _ in range(dice.randint(2, 12))]
        files[f"test_model_{model}.py"] = SERVED_CLASS.format(load=round(dice.uniform(2, 6), 3), seconds=seconds)
        tests += len(seconds)
    return pytest_project(bench.scratch / f"served{seed}", files), tests


def pytest_split(project: Path, algorithm: str) -> float:
    shard = [*PYTEST, "--splits=4", f"--splitting-algorithm={algorithm}"]
    return timed(project, *([*shard, f"--group={group}"] for group in range(1, 5))).wall


def python_start(bench: Bench) -> float:
    """What no runner can avoid: the wall time of pytest on one empty test."""
    project = pytest_project(bench.scratch / "start", {"test_empty.py": "def test_empty(): pass\n"})
    # The first run also writes bytecode.
    return min(timed(project, PYTEST).wall for _ in range(3))


def plan_length(bench: Bench) -> float:
    """The estimate of the longest part in the last run."""
    plan = json.loads((bench.scratch / "out/plan.json").read_text())
    return max(float(part["estimate_s"]) for part in plan["parts"])


def servers(bench: Bench) -> Row:
    start = python_start(bench)
    ours, plan_lengths, peers = [], [], []
    for seed in range(bench.rounds):
        project, tests = served_suite(bench, seed)
        bench.run(project, tests, *FOUR, "--store-durations")
        # This run enters each class once, so it also records what a serial one would for pytest-split.
        walls = {"xdist loadscope": timed(project, [*PYTEST, "-n4", "--dist=loadscope", "--store-durations"]).wall}
        ours.append(bench.run(project, tests, *FOUR).wall)
        plan_lengths.append(plan_length(bench))
        for algorithm in ("duration_based_chunks", "least_duration"):
            walls[f"pytest-split {algorithm}"] = pytest_split(project, algorithm)
        for mode in ("load", "worksteal"):
            walls[f"xdist {mode}"] = timed(project, [*PYTEST, "-n4", f"--dist={mode}"]).wall
        peers.append(walls)
    means = sorted((geometric_mean(walls[name] for walls in peers), name) for name in peers[0])
    wall = geometric_mean(ours)
    ratio = wall / geometric_mean([length + start for length in plan_lengths])
    each = ", ".join(f"{one / (length + start):.3f}" for one, length in zip(ours, plan_lengths))
    plan = f"a plan of {geometric_mean(plan_lengths):.1f} s and a start of {start:.2f} s"
    return Row(
        "Classes that each start a server, 4 parts",
        "within 3% of its plan's length plus one Python start",
        f"{ratio:.3f}: {wall:.1f} s for {plan} (each suite: {each})",
        "; ".join(f"{name}: {seconds:.1f} s" for seconds, name in means),
        ratio <= 1.03,
    )


def stale_suite(bench: Bench, seed: int) -> Path:
    """200 tests of 80 s in all. Each record is off by a log-normal factor with a sigma of 0.3."""
    dice = random.Random(seed)
    weights = [[dice.lognormvariate(0, 1) for _ in range(10)] for _ in range(20)]
    unit = 80 / sum(map(sum, weights))
    files = {f"test_{number:02}.py": [round(one * unit, 4) for one in file] for number, file in enumerate(weights)}
    records = {
        f"{name}::test_nap[{n}]": one * dice.lognormvariate(0, 0.3)
        for name, seconds in files.items()
        for n, one in enumerate(seconds)
    }
    sources = {name: NAPS.format(count=len(seconds), seconds=seconds) for name, seconds in files.items()}
    project = pytest_project(bench.scratch / f"stale{seed}", sources)
    for name in ("ci/durations.json", ".test_durations"):
        write(project / name, json.dumps(records))
    return project


def excess(project: Path) -> float:
    """How far the time from the first test's start to the last one's end lay above the lower bound."""
    spans = [tuple(map(float, line.split())) for line in (project / "spans").read_text().splitlines()]
    (project / "spans").unlink()
    lengths = [end - start for start, end in spans]
    return (max(end for _, end in spans) - min(start for start, _ in spans)) / max(sum(lengths) / 4, *lengths) - 1


def stale(bench: Bench) -> Row:
    ours, walls, peer = [], [], []
    for seed in range(bench.rounds):
        project = stale_suite(bench, seed)
        walls.append(bench.run(project, 200, *FOUR).wall)
        ours.append(excess(project))
        pytest_split(project, "least_duration")
        peer.append(excess(project))
    return Row(
        "Durations 30% stale, 4 parts, first start to last end",
        "within 3% of the lower bound",
        f"{fmean(ours):.1%} mean, {max(ours):.1%} worst; the whole command: {fmean(walls):.1f} s for a bound of 20 s",
        f"pytest-split least_duration: {fmean(peer):.1%} mean, {max(peer):.1%} worst",
        fmean(ours) <= 0.03,
    )
