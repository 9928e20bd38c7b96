"""Runs tests that need one, two or four simulated GPUs, and checks that the GPUs are kept busy."""

from __future__ import annotations

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .project import TEST_FILE, Project

GPUS = 8
GPU_NEEDS = (1, 2, 4)
SEEDS = (1, 2, 3)
PART_COUNTS = (8, 12, 32)
# A run that kept every GPU busy would take about this long.
IDEAL_LENGTH_S = 300
MIN_BUSY_SHARE = 0.9
SLEEPING_TESTS = """
import time, pytest
SECONDS = {seconds}
@pytest.mark.parametrize("name", SECONDS)
def test_sleep(name): time.sleep(SECONDS[name])
"""


@dataclass
class Test:
    # The name ends in `-onN`, by which the project file's `needs` give the test N GPUs.
    name: str
    gpus: int
    seconds: float


def random_tests(seed: int) -> list[Test]:
    """Returns enough tests to fill all GPUs for the ideal length, sorted by their need."""
    rng = random.Random(seed)
    weights = [rng.uniform(1, 3) / gpus for gpus in GPU_NEEDS]
    tests: list[Test] = []
    gpu_seconds = 0.0
    while gpu_seconds < GPUS * IDEAL_LENGTH_S:
        (gpus,) = rng.choices(GPU_NEEDS, weights)
        # Durations are log-uniform, from 1/200 to 1/20 of the ideal length.
        seconds = round(IDEAL_LENGTH_S / 200 * 10 ** rng.random(), 3)
        tests.append(Test(f"{len(tests)}-on{gpus}", gpus, seconds))
        gpu_seconds += gpus * seconds
    return sorted(tests, key=lambda test: test.gpus)


def write_project(folder: Path, name: str, tests: list[Test]) -> Project:
    project = Project(
        folder / name,
        folder / f"{name}.locks",
        SLEEPING_TESTS.format(seconds={test.name: test.seconds for test in tests}),
        stages={"S": {"gpu": "B200"}},
        needs=[{"tests": [f"*-on{gpus}]"], "gpus": gpus} for gpus in GPU_NEEDS if gpus > 1],
        durations="durations.json",
    )
    durations = {f"{TEST_FILE}::test_sleep[{test.name}]": test.seconds for test in tests}
    (project.root / "durations.json").write_text(json.dumps(durations))
    return project


def busy_share(folder: Path, seed: int, parts: int) -> float:
    """Runs one case, and returns how busy the GPUs were between the run's first and last lease events."""
    tests = random_tests(seed)
    project = write_project(folder, f"packing{seed}-{parts}", tests)
    run = project.run("--parts", str(parts), "--simulate-gpus", f"B200:{GPUS}")
    if run.exit_code != 0:
        raise SystemExit(f"packing: seed {seed} in {parts} parts ended with {run.exit_code}")

    lease_times = [float(line["at"]) for line in run.journal if line["event"] == "gpus"]
    length_s = max(lease_times) - min(lease_times)
    gpu_seconds = sum(test.gpus * test.seconds for test in tests)
    share = gpu_seconds / GPUS / length_s
    print(f"packing (simulated): seed {seed}, {len(tests)} tests, {parts} parts: {length_s:.1f} s, {share:.1%} busy")
    return share


def check(folder: Path) -> bool:
    cases = []
    with ThreadPoolExecutor(len(SEEDS) * len(PART_COUNTS)) as pool:
        for seed in SEEDS:
            for parts in PART_COUNTS:
                cases.append(pool.submit(busy_share, folder, seed, parts))
                # The tests only sleep, so the runs can share the CPU as long as they do not all start at once.
                time.sleep(3)
    return min(case.result() for case in cases) >= MIN_BUSY_SHARE
