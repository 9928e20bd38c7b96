"""Times real runs in four parts. Sleeping stands in for GPU work, and each round uses another seeded suite."""

from __future__ import annotations

import json
import random
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, geometric_mean

from measure import PYTEST, Bench, Row, pytest_project, timed, write

FOUR_PARTS = ("--parts", "4")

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

# Each test appends its start and end times to the file `spans`.
SLEEPING_TESTS = """
import time, pytest

@pytest.mark.parametrize("n", range({count}))
def test_nap(n):
    began = time.monotonic()
    time.sleep({seconds}[n])
    with open("spans", "a") as spans:
        spans.write(f"{{began}} {{time.monotonic()}}\\n")
"""


@dataclass
class ServersRound:
    """The results of one round of the `servers` benchmark, in seconds."""

    our_wall: float
    plan_length: float
    peer_walls: dict[str, float]


def write_served_suite(bench: Bench, seed: int) -> tuple[Path, int]:
    """Returns the root of a new project, and its number of tests.

    Each of its eight classes starts a server, which loads for 2 to 6 s and answers 2 to 12 requests of about 0.5 s.
    """
    rng = random.Random(seed)
    files = {"server.py": SERVER}
    test_count = 0
    for model in range(8):
        request_count = rng.randint(2, 12)
        request_seconds = [round(rng.lognormvariate(-1, 0.8), 3) for _ in range(request_count)]
        load_seconds = round(rng.uniform(2, 6), 3)
        files[f"test_model_{model}.py"] = SERVED_CLASS.format(load=load_seconds, seconds=request_seconds)
        test_count += request_count
    return pytest_project(bench.scratch / f"served{seed}", files), test_count


def run_pytest_split(project: Path, algorithm: str) -> float:
    """Runs pytest-split's four shards concurrently, and returns the wall time."""
    command = [*PYTEST, "--splits=4", f"--splitting-algorithm={algorithm}"]
    shards = [[*command, f"--group={group}"] for group in range(1, 5)]
    return timed(project, *shards).wall


def run_xdist(project: Path, mode: str, *options: str) -> float:
    """Runs xdist with four workers, and returns the wall time."""
    return timed(project, [*PYTEST, "-n4", f"--dist={mode}", *options]).wall


def python_start_seconds(bench: Bench) -> float:
    """Returns the wall time of pytest on one empty test, which is a cost that no runner can avoid."""
    project = pytest_project(bench.scratch / "start", {"test_empty.py": "def test_empty(): pass\n"})
    # The best of three counts, because the first run also writes bytecode.
    return min(timed(project, PYTEST).wall for _ in range(3))


def last_plan_length(bench: Bench) -> float:
    """Returns the estimate of the longest part in the last run."""
    plan = json.loads((bench.out / "plan.json").read_text())
    return max(float(part["estimate_s"]) for part in plan["parts"])


def run_servers_round(bench: Bench, seed: int) -> ServersRound:
    project, test_count = write_served_suite(bench, seed)
    bench.run(project, test_count, *FOUR_PARTS, "--store-durations")
    # loadscope sets up each class once, so this run also records the durations for pytest-split, as a serial one would.
    peer_walls = {"xdist loadscope": run_xdist(project, "loadscope", "--store-durations")}

    our_wall = bench.run(project, test_count, *FOUR_PARTS).wall
    plan_length = last_plan_length(bench)

    for algorithm in ("duration_based_chunks", "least_duration"):
        peer_walls[f"pytest-split {algorithm}"] = run_pytest_split(project, algorithm)
    for mode in ("load", "worksteal"):
        peer_walls[f"xdist {mode}"] = run_xdist(project, mode)
    return ServersRound(our_wall, plan_length, peer_walls)


def describe_peers(results: list[ServersRound]) -> str:
    """Lists each peer's mean wall time, fastest first."""
    means = []
    for name in results[0].peer_walls:
        mean = geometric_mean(result.peer_walls[name] for result in results)
        means.append((mean, name))
    return "; ".join(f"{name}: {mean:.1f} s" for mean, name in sorted(means))


def servers(bench: Bench) -> Row:
    python_start = python_start_seconds(bench)
    results = [run_servers_round(bench, seed) for seed in range(bench.rounds)]

    ratios = [result.our_wall / (result.plan_length + python_start) for result in results]
    mean_ratio = geometric_mean(ratios)
    mean_wall = geometric_mean(result.our_wall for result in results)
    mean_plan_length = geometric_mean(result.plan_length for result in results)
    plan = f"a plan of {mean_plan_length:.1f} s and a start of {python_start:.2f} s"
    each_suite = ", ".join(f"{ratio:.3f}" for ratio in ratios)
    return Row(
        work="Classes that each start a server, 4 parts",
        target="within 3% of its plan's length plus one Python start",
        result=f"{mean_ratio:.3f}: {mean_wall:.1f} s for {plan} (each suite: {each_suite})",
        comparison=describe_peers(results),
        holds=mean_ratio <= 1.03,
    )


def write_stale_suite(bench: Bench, seed: int) -> Path:
    """Writes a project of 200 tests that take 80 s in all, and returns its root.

    Each recorded duration is off by a log-normal factor with a sigma of 0.3.
    """
    rng = random.Random(seed)
    weights_by_file = [[rng.lognormvariate(0, 1) for _ in range(10)] for _ in range(20)]
    seconds_per_weight = 80 / sum(sum(weights) for weights in weights_by_file)
    sources = {}
    records = {}
    for file_number, weights in enumerate(weights_by_file):
        file = f"test_{file_number:02}.py"
        real_seconds = [round(weight * seconds_per_weight, 4) for weight in weights]
        sources[file] = SLEEPING_TESTS.format(count=len(real_seconds), seconds=real_seconds)
        for index, seconds in enumerate(real_seconds):
            records[f"{file}::test_nap[{index}]"] = seconds * rng.lognormvariate(0, 0.3)

    project = pytest_project(bench.scratch / f"stale{seed}", sources)
    # ci-run reads the first of these files, and pytest-split the second.
    write(project / "ci/durations.json", json.dumps(records))
    write(project / ".test_durations", json.dumps(records))
    return project


def take_excess(project: Path) -> float:
    """Returns the fraction by which the last run exceeded its lower bound, and deletes that run's `spans` file.

    The run is timed from the first test's start to the last test's end.
    """
    spans_file = project / "spans"
    starts = []
    ends = []
    for line in spans_file.read_text().splitlines():
        start, end = line.split()
        starts.append(float(start))
        ends.append(float(end))
    spans_file.unlink()

    lengths = [end - start for start, end in zip(starts, ends)]
    lower_bound = max(sum(lengths) / 4, max(lengths))
    return (max(ends) - min(starts)) / lower_bound - 1


def mean_and_worst(excesses: list[float]) -> str:
    return f"{fmean(excesses):.1%} mean, {max(excesses):.1%} worst"


def stale(bench: Bench) -> Row:
    our_walls = []
    our_excesses = []
    peer_excesses = []
    for seed in range(bench.rounds):
        project = write_stale_suite(bench, seed)
        our_walls.append(bench.run(project, 200, *FOUR_PARTS).wall)
        our_excesses.append(take_excess(project))
        run_pytest_split(project, "least_duration")
        peer_excesses.append(take_excess(project))
    return Row(
        work="Durations 30% stale, 4 parts, first start to last end",
        target="within 3% of the lower bound",
        result=f"{mean_and_worst(our_excesses)}; the whole command: {fmean(our_walls):.1f} s for a bound of 20 s",
        comparison=f"pytest-split least_duration: {mean_and_worst(peer_excesses)}",
        holds=fmean(our_excesses) <= 0.03,
    )
