"""Times jobs that stand for separate machines: as one shared run, as static parts, and under pytest-split."""

from __future__ import annotations

import json
import os
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from measure import PYTEST, Bench, Row, pytest_project, timed, write

FILE_COUNT = 48
PART_S = 60
SETUP_SHARE = 0.2
# The contenders sleep side by side. They begin this far apart, so that their Pythons do not start together.
CONTENDER_GAP_S = 4
MAX_TIME_RATIO = 0.85
MAX_MACHINE_TIME_RATIO = 1.02

TEST_FILE = """
import os, time, pytest

SLOWDOWN = float(os.environ["SLOWDOWN"])

@pytest.fixture(scope="module", autouse=True)
def model():
    time.sleep({setup_s} * SLOWDOWN)

@pytest.mark.parametrize("n", range({count}))
def test_nap(n):
    time.sleep({seconds}[n] * SLOWDOWN)
"""


@dataclass(frozen=True)
class Machine:
    slowdown: float = 1
    late_s: float = 0


MACHINES = [
    *[Machine()] * 4,
    *[Machine(slowdown=1.3)] * 2,
    Machine(late_s=PART_S / 4),
    Machine(late_s=PART_S / 2),
]


@dataclass
class SleepingFile:
    name: str
    setup_s: float
    test_seconds: list[float]


@dataclass
class Times:
    """What one contender took, in seconds."""

    # From the start of the first job to the end of the last.
    wall: float
    # The sum of the jobs' own times.
    machine: float


@dataclass
class Round:
    shared: Times
    static: Times
    pytest_split: Times


def random_files(rng: random.Random) -> list[SleepingFile]:
    """Returns files of 4 to 20 tests, which with their set-up take `PART_S` for each machine."""
    setup_weights = [rng.uniform(1, 3) for _ in range(FILE_COUNT)]
    test_weights = [[rng.lognormvariate(0, 0.8) for _ in range(rng.randint(4, 20))] for _ in range(FILE_COUNT)]
    total_s = PART_S * len(MACHINES)
    setup_scale = total_s * SETUP_SHARE / sum(setup_weights)
    test_scale = total_s * (1 - SETUP_SHARE) / sum(map(sum, test_weights))
    files = []
    for number in range(FILE_COUNT):
        test_seconds = [round(weight * test_scale, 3) for weight in test_weights[number]]
        files.append(SleepingFile(f"test_{number:02}.py", round(setup_weights[number] * setup_scale, 3), test_seconds))
    return files


def write_project(root: Path, files: list[SleepingFile]) -> Path:
    """Writes the tests, and their exact durations for both tools."""
    sources = {}
    test_seconds = {}
    for file in files:
        count = len(file.test_seconds)
        sources[file.name] = TEST_FILE.format(setup_s=file.setup_s, count=count, seconds=file.test_seconds)
        for index, seconds in enumerate(file.test_seconds):
            test_seconds[f"{file.name}::test_nap[{index}]"] = seconds
    pytest_project(root, sources)
    setup_seconds = {file.name: file.setup_s for file in files}
    write(root / "ci/durations.json", json.dumps({"version": 1, "tests": test_seconds, "setup": setup_seconds}))

    # pytest-split records a file's set-up as part of its first test.
    for file in files:
        test_seconds[f"{file.name}::test_nap[0]"] += file.setup_s
    write(root / ".test_durations", json.dumps(test_seconds))
    # This caches the bytecode.
    timed(root, [*PYTEST, "--collect-only"], env={**os.environ, "SLOWDOWN": "1"})
    return root


def run_jobs(project: Path, machines: list[Machine], command_of: Callable[[int], list[str]]) -> Times:
    def run_job(part: int) -> float:
        machine = machines[part]
        time.sleep(machine.late_s)
        lock_folder = project.with_name(f"{project.name}.locks{part}")
        env = {**os.environ, "SLOWDOWN": str(machine.slowdown), "CI_RUN_LOCK_DIR": str(lock_folder)}
        return timed(project, command_of(part), env=env).wall

    began = time.monotonic()
    with ThreadPoolExecutor(len(machines)) as pool:
        job_times = list(pool.map(run_job, range(len(machines))))
    return Times(wall=time.monotonic() - began, machine=sum(job_times))


def part_command(bench: Bench, project: Path, part: int, part_count: int) -> list[str]:
    return [str(bench.binary), f"--parts={part_count}", f"--part={part}", f"--out={project}.out/{part}"]


def store_flags(project: Path) -> list[str]:
    return [f"--store={project}.store", "--run-id=bench"]


def require_merged_passes(bench: Bench, project: Path, files: list[SleepingFile]) -> None:
    timed(project, [str(bench.binary), "merge", *store_flags(project), f"--out={bench.out}"])
    bench.require_passed(sum(len(file.test_seconds) for file in files))


def run_round(bench: Bench, seed: int) -> Round:
    rng = random.Random(seed)
    files = random_files(rng)
    machines = rng.sample(MACHINES, len(MACHINES))
    count = len(machines)
    shared = write_project(bench.scratch / f"shared{seed}", files)
    static = write_project(bench.scratch / f"static{seed}", files)
    split = write_project(bench.scratch / f"split{seed}", files)

    def shared_command(part: int) -> list[str]:
        return [*part_command(bench, shared, part, count), *store_flags(shared)]

    def static_command(part: int) -> list[str]:
        return part_command(bench, static, part, count)

    def split_command(part: int) -> list[str]:
        return [*PYTEST, f"--splits={count}", f"--group={part + 1}", "--splitting-algorithm=duration_based_chunks"]

    with ThreadPoolExecutor(3) as pool:
        split_times = pool.submit(run_jobs, split, machines, split_command)
        time.sleep(CONTENDER_GAP_S)
        static_times = pool.submit(run_jobs, static, machines, static_command)
        time.sleep(CONTENDER_GAP_S)
        shared_times = pool.submit(run_jobs, shared, machines, shared_command)
    result = Round(shared_times.result(), static_times.result(), split_times.result())
    require_merged_passes(bench, shared, files)
    return result


def describe_times(times: list[Times]) -> str:
    wall = geometric_mean(entry.wall for entry in times)
    machine = geometric_mean(entry.machine for entry in times)
    return f"{wall:.1f} s, {machine:.0f} s of machines"


def describe_ratios(ratios: list[float]) -> str:
    each_round = ", ".join(f"{ratio:.3f}" for ratio in ratios)
    return f"{geometric_mean(ratios):.3f} ({each_round})"


def shared(bench: Bench) -> Row:
    rounds = [run_round(bench, seed) for seed in range(bench.rounds)]
    of_static = [result.shared.wall / result.static.wall for result in rounds]
    of_split = [result.shared.wall / result.pytest_split.wall for result in rounds]
    of_machine_time = [result.shared.machine / result.static.machine for result in rounds]
    is_fast = max(geometric_mean(of_static), geometric_mean(of_split)) <= MAX_TIME_RATIO
    return Row(
        work="8 separate jobs, two of them slow and two late",
        target=f"at most {MAX_TIME_RATIO} of the others' time, and {MAX_MACHINE_TIME_RATIO} of static machine time",
        result=(
            f"{describe_times([result.shared for result in rounds])}: {describe_ratios(of_static)} of static parts, "
            f"{describe_ratios(of_split)} of pytest-split, {describe_ratios(of_machine_time)} of static machine time"
        ),
        comparison=(
            f"static parts: {describe_times([result.static for result in rounds])}; "
            f"pytest-split: {describe_times([result.pytest_split for result in rounds])}"
        ),
        holds=is_fast and geometric_mean(of_machine_time) <= MAX_MACHINE_TIME_RATIO,
    )
