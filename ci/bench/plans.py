"""How good plans are, and what planning costs. No test runs here."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean
from subprocess import run
from typing import NamedTuple

from measure import Bench, Failed, Row, peak_mib, timed, write

PARTS = (2, 4, 8, 16, 32)


class Item(NamedTuple):
    """All that pytest-split asks of a test."""

    nodeid: str


@dataclass
class Times:
    tests: dict[str, float]
    setup: dict[str, float]

    @staticmethod
    def read(path: Path) -> Times:
        try:
            data = json.loads(path.read_text(encoding="utf-8-sig"))
            return Times(data["tests"], data.get("setup", {})) if "version" in data else Times(dict(data), {})
        except (ValueError, TypeError, KeyError) as error:
            raise Failed(f"{path} is not a durations file: {error}") from error

    def save(self, path: Path) -> Path:
        return write(path, json.dumps({"version": 1, "tests": self.tests, "setup": self.setup}))

    def length(self, part: list[str]) -> float:
        entered = {group for test in part for group in groups(test)}
        return sum(self.tests[test] for test in part) + sum(self.setup.get(group, 0) for group in entered)

    def lower_bound(self, parts: int) -> float:
        return max(self.length(list(self.tests)) / parts, *(self.length([test]) for test in self.tests))

    def as_pytest_split_records(self) -> dict[str, float]:
        """It charges a set-up to the first test that needs it."""
        unpaid = dict(self.setup)
        return {test: own + sum(unpaid.pop(group, 0) for group in groups(test)) for test, own in self.tests.items()}


def groups(test: str) -> list[str]:
    names = test.partition("[")[0].split("::")
    return [names[0], "::".join(names[:2])] if len(names) > 2 else names[:1]


def synthetic(seed: int, tests: int, with_setup: bool) -> Times:
    """Log-normal times in files of uneven size and pace. Set-up, if any, is 30% of all time."""
    dice, times, weights = random.Random(seed), dict[str, float](), dict[str, float]()
    while len(times) < tests:
        file, pace = f"tests/area_{len(weights) // 20}/test_{len(weights)}.py", dice.gauss(-1, 1)
        weights[file] = dice.lognormvariate(0, 1)
        for number in range(min(1 + int(dice.lognormvariate(3, 1)), tests - len(times))):
            times[f"{file}::test_case[{number}]"] = round(dice.lognormvariate(pace, 1), 4)
    unit = sum(times.values()) * 0.3 / 0.7 / sum(weights.values())
    return Times(times, {file: round(weight * unit, 4) for file, weight in weights.items() if with_setup})


def cases(bench: Bench, with_setup: bool) -> Iterator[tuple[Path, Times, dict[int, float]]]:
    """Each file, with the length to compare with for each number of parts."""
    paths = bench.durations or [
        synthetic(seed, tests, with_setup).save(bench.scratch / f"{seed}.json")
        for seed, tests in enumerate((100, 300, 1000, 3000, 10_000))
    ]
    for path in paths:
        times = Times.read(path)
        if not any(times.tests.values()) or bool(times.setup) != with_setup:
            continue
        if bench.best_known:
            yield path, times, best_known(bench.best_known, path)
        else:
            yield path, times, {parts: times.lower_bound(parts) for parts in PARTS}


def best_known(table: Path, path: Path) -> dict[int, float]:
    try:
        lengths = json.loads(table.read_text(encoding="utf-8-sig"))[str(path)]
        return {int(parts): float(seconds) for parts, seconds in lengths.items()}
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise Failed(f'{table} must hold {{"{path}": {{"PARTS": SECONDS}}}}: {error!r}') from error


def our_plan(bench: Bench, path: Path, parts: int) -> list[list[str]]:
    split = run(split_command(bench, path, parts), capture_output=True, text=True)
    if split.returncode:
        raise Failed(split.stderr)
    return [part["tests"] for part in json.loads(split.stdout)["parts"]]


def split_command(bench: Bench, path: Path, parts: int) -> list[str]:
    return [str(bench.binary), "split", "--durations", str(path), "--parts", str(parts), "--json"]


def peer_plans(times: Times, parts: int) -> Iterator[list[list[str]]]:
    """pytest-split's own code: both algorithms over tests, and longest first over whole files."""
    algorithms = import_module("pytest_split.algorithms").Algorithms

    def split(algorithm: str, seconds: dict[str, float]) -> list[list[str]]:
        shares = algorithms[algorithm].value(parts, [Item(name) for name in seconds], seconds)
        return [[item.nodeid for item in share.selected] for share in shares]

    yield split("least_duration", times.as_pytest_split_records())
    yield split("duration_based_chunks", times.as_pytest_split_records())
    files: dict[str, list[str]] = {}
    for test in times.tests:
        files.setdefault(groups(test)[0], []).append(test)
    by_file = split("least_duration", {file: times.length(tests) for file, tests in files.items()})
    yield [[test for file in part for test in files[file]] for part in by_file]


def longest(times: Times, plan: list[list[str]]) -> float:
    if sorted(test for part in plan for test in part) != sorted(times.tests):
        raise Failed("a plan does not hold each test once")
    return max(map(times.length, plan))


def quality(bench: Bench, with_setup: bool, mean: float, worst: float) -> Row:
    ours, peers = [], []
    for path, times, lengths in cases(bench, with_setup):
        for parts, reference in lengths.items():
            ours.append(longest(times, our_plan(bench, path, parts)) / reference)
            peers.append(min(longest(times, plan) for plan in peer_plans(times, parts)) / reference)
    work = (
        f"{len(ours)} plans of {'given' if bench.durations else 'synthetic'} durations"
        f"{' with shared set-up' if with_setup else ''}, "
        f"longest part / {'best known' if bench.best_known else 'lower bound'}"
    )
    target = f"{mean} mean, {worst} worst"
    if not ours:
        return Row(work, target, "no such files", "", None)
    # No plan may reach the lower bound, so a miss against it proves nothing.
    holds = (geometric_mean(ours) <= mean and max(ours) <= worst) or (False if bench.best_known else None)
    return Row(work, target, spread(ours), f"best peer of each case: {spread(peers)}", holds)


def spread(ratios: list[float]) -> str:
    return f"{geometric_mean(ratios):.5f} mean, {max(ratios):.5f} worst"


def balance(bench: Bench) -> Row:
    return quality(bench, with_setup=False, mean=1.0005, worst=1.005)


def setup(bench: Bench) -> Row:
    return quality(bench, with_setup=True, mean=1.005, worst=1.02)


def scale(bench: Bench) -> Row:
    commands = {
        name: split_command(bench, synthetic(0, tests, with_setup=True).save(bench.scratch / f"{name}.json"), 64)
        for name, tests in (("small", 10_000), ("large", 100_000))
    }
    best = bench.best_in_turns({name: partial(timed, bench.scratch, command) for name, command in commands.items()})
    peak, growth = peak_mib(bench.scratch, commands["large"]), best["large"].cpu / best["small"].cpu
    return Row(
        "Planning 100,000 tests with set-up into 64 parts",
        "under 2 s and 200 MiB; at most 15 times the cost of 10,000",
        f"{best['large']}, {peak:.0f} MiB; {growth:.1f} times",
        f"10,000 tests: {best['small']}",
        best["large"].wall < 2 and peak < 200 and growth <= 15,
    )
