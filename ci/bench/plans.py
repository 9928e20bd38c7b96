"""Measures how well balanced plans are, and the cost of planning. No test runs here."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from durations import Durations, setup_groups, synthetic
from measure import Bench, Failed, Row, peak_mib, timed

PART_COUNTS = (2, 4, 8, 16, 32)
SYNTHETIC_TEST_COUNTS = (100, 300, 1000, 3000, 10_000)

# The tests of each part.
Plan = list[list[str]]


class Item(NamedTuple):
    """Stands in for a pytest item. pytest-split reads nothing else of one."""

    nodeid: str


@dataclass
class Case:
    """One durations file, to be split into one number of parts."""

    path: Path
    durations: Durations
    parts: int
    # Plans are measured against this length: the best known one, or else a lower bound.
    reference_length: float


def duration_files(bench: Bench, *, with_setup: bool) -> list[Path]:
    """Returns the files given on the command line, or else writes synthetic ones."""
    if bench.durations:
        return bench.durations
    paths = []
    for seed, test_count in enumerate(SYNTHETIC_TEST_COUNTS):
        durations = synthetic(seed, test_count, with_setup=with_setup)
        paths.append(durations.save(bench.scratch / f"{seed}.json"))
    return paths


def cases(bench: Bench, *, with_setup: bool) -> Iterator[Case]:
    for path in duration_files(bench, with_setup=with_setup):
        durations = Durations.read(path)
        if not any(durations.tests.values()) or bool(durations.setup) != with_setup:
            continue
        if bench.best_known:
            lengths = best_known_lengths(bench.best_known, path)
        else:
            lengths = {parts: durations.lower_bound(parts) for parts in PART_COUNTS}
        for parts, length in lengths.items():
            yield Case(path, durations, parts, length)


def best_known_lengths(table: Path, path: Path) -> dict[int, float]:
    """Returns the table's lengths for one durations file, by number of parts."""
    try:
        lengths = json.loads(table.read_text(encoding="utf-8-sig"))[str(path)]
        return {int(parts): float(seconds) for parts, seconds in lengths.items()}
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise Failed(f'{table} must hold {{"{path}": {{"PARTS": SECONDS}}}}: {error!r}') from error


def split_command(bench: Bench, path: Path, parts: int) -> list[str]:
    return [str(bench.binary), "split", "--durations", str(path), "--parts", str(parts), "--json"]


def our_plan(bench: Bench, case: Case) -> Plan:
    split = subprocess.run(split_command(bench, case.path, case.parts), capture_output=True, text=True)
    if split.returncode != 0:
        raise Failed(split.stderr)
    return [part["tests"] for part in json.loads(split.stdout)["parts"]]


def pytest_split_plan(algorithm: str, seconds: dict[str, float], parts: int) -> Plan:
    """Splits the keys of `seconds` with pytest-split's own code."""
    split = import_module("pytest_split.algorithms").Algorithms[algorithm].value
    groups = split(parts, [Item(name) for name in seconds], seconds)
    return [[item.nodeid for item in group.selected] for group in groups]


def whole_files_plan(durations: Durations, parts: int) -> Plan:
    """Assigns whole files, longest first."""
    tests_by_file: dict[str, list[str]] = {}
    for test in durations.tests:
        file = setup_groups(test)[0]
        tests_by_file.setdefault(file, []).append(test)
    file_seconds = {file: durations.length(tests) for file, tests in tests_by_file.items()}
    plan = []
    for files in pytest_split_plan("least_duration", file_seconds, parts):
        plan.append([test for file in files for test in tests_by_file[file]])
    return plan


def peer_plans(case: Case) -> list[Plan]:
    records = case.durations.as_pytest_split_records()
    return [
        pytest_split_plan("least_duration", records, case.parts),
        pytest_split_plan("duration_based_chunks", records, case.parts),
        whole_files_plan(case.durations, case.parts),
    ]


def length_ratio(case: Case, plan: Plan) -> float:
    """Returns the length of the plan's longest part, divided by the case's reference length."""
    planned_tests = [test for part in plan for test in part]
    if sorted(planned_tests) != sorted(case.durations.tests):
        raise Failed("a plan does not hold each test once")
    longest_part = max(case.durations.length(part) for part in plan)
    return longest_part / case.reference_length


def quality(bench: Bench, *, with_setup: bool, max_mean: float, max_worst: float) -> Row:
    our_ratios = []
    peer_ratios = []
    for case in cases(bench, with_setup=with_setup):
        our_ratios.append(length_ratio(case, our_plan(bench, case)))
        peer_ratios.append(min(length_ratio(case, plan) for plan in peer_plans(case)))

    source = "given" if bench.durations else "synthetic"
    setup_note = " with shared set-up" if with_setup else ""
    reference = "best known" if bench.best_known else "lower bound"
    work = f"{len(our_ratios)} plans of {source} durations{setup_note}, longest part / {reference}"
    target = f"{max_mean} mean, {max_worst} worst"
    if not our_ratios:
        return Row(work, target, result="no such files", comparison="", holds=None)

    holds: bool | None = geometric_mean(our_ratios) <= max_mean and max(our_ratios) <= max_worst
    if not holds and not bench.best_known:
        # The lower bound may be unreachable, so missing it proves nothing.
        holds = None
    return Row(
        work,
        target,
        result=mean_and_worst(our_ratios),
        comparison=f"best peer of each case: {mean_and_worst(peer_ratios)}",
        holds=holds,
    )


def mean_and_worst(ratios: list[float]) -> str:
    return f"{geometric_mean(ratios):.5f} mean, {max(ratios):.5f} worst"


def balance(bench: Bench) -> Row:
    return quality(bench, with_setup=False, max_mean=1.0005, max_worst=1.005)


def setup(bench: Bench) -> Row:
    return quality(bench, with_setup=True, max_mean=1.005, max_worst=1.02)


def scale(bench: Bench) -> Row:
    small_file = synthetic(0, 10_000, with_setup=True).save(bench.scratch / "small.json")
    large_file = synthetic(0, 100_000, with_setup=True).save(bench.scratch / "large.json")
    small_command = split_command(bench, small_file, parts=64)
    large_command = split_command(bench, large_file, parts=64)
    best = bench.best_in_turns(
        {
            "small": partial(timed, bench.scratch, small_command),
            "large": partial(timed, bench.scratch, large_command),
        }
    )
    peak = peak_mib(bench.scratch, large_command)
    growth = best["large"].cpu / best["small"].cpu
    return Row(
        work="Planning 100,000 tests with set-up into 64 parts",
        target="under 2 s and 200 MiB; at most 15 times the cost of 10,000",
        result=f"{best['large']}, {peak:.0f} MiB; {growth:.1f} times",
        comparison=f"10,000 tests: {best['small']}",
        holds=best["large"].wall < 2 and peak < 200 and growth <= 15,
    )
