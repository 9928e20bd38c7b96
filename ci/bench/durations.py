"""Reads, writes and generates duration files, and computes the length of a part from them."""

from __future__ import annotations

import json
import random
from dataclasses import dataclass
from pathlib import Path

from measure import Failed, write


@dataclass
class Durations:
    """The contents of a durations file, in seconds."""

    tests: dict[str, float]
    # The set-up time of each file or class. A part pays it once if it runs any test of that group.
    setup: dict[str, float]

    @staticmethod
    def read(path: Path) -> Durations:
        """Reads ci-run's format, which has a version, or pytest-split's plain mapping."""
        try:
            data = json.loads(path.read_text(encoding="utf-8-sig"))
            if "version" in data:
                return Durations(data["tests"], data.get("setup", {}))
            return Durations(dict(data), {})
        except (ValueError, TypeError, KeyError) as error:
            raise Failed(f"{path} is not a durations file: {error}") from error

    def save(self, path: Path) -> Path:
        return write(path, json.dumps({"version": 1, "tests": self.tests, "setup": self.setup}))

    def length(self, part: list[str]) -> float:
        groups = {group for test in part for group in setup_groups(test)}
        test_seconds = sum(self.tests[test] for test in part)
        setup_seconds = sum(self.setup.get(group, 0) for group in groups)
        return test_seconds + setup_seconds

    def lower_bound(self, parts: int) -> float:
        """No plan's longest part is shorter than an even share of all work, or than the longest single test."""
        even_share = self.length(list(self.tests)) / parts
        longest_test = max(self.length([test]) for test in self.tests)
        return max(even_share, longest_test)

    def as_pytest_split_records(self) -> dict[str, float]:
        """Returns the times that pytest-split would record. It charges a set-up to the first test that needs it."""
        unpaid = dict(self.setup)
        records = {}
        for test, seconds in self.tests.items():
            setup_seconds = 0.0
            for group in setup_groups(test):
                setup_seconds += unpaid.pop(group, 0)
            records[test] = seconds + setup_seconds
        return records


def setup_groups(test: str) -> list[str]:
    """Returns the test's file, and then its class if it has one."""
    names = test.partition("[")[0].split("::")
    if len(names) > 2:
        return [names[0], "::".join(names[:2])]
    return [names[0]]


def synthetic(seed: int, test_count: int, *, with_setup: bool) -> Durations:
    """Generates log-normal times, in files that differ in size and speed. Set-up, if any, is 30% of all time."""
    rng = random.Random(seed)
    tests: dict[str, float] = {}
    setup_weights: dict[str, float] = {}
    while len(tests) < test_count:
        file_number = len(setup_weights)
        file = f"tests/area_{file_number // 20}/test_{file_number}.py"
        log_median = rng.gauss(-1, 1)
        setup_weights[file] = rng.lognormvariate(0, 1)
        file_size = 1 + int(rng.lognormvariate(3, 1))
        for number in range(min(file_size, test_count - len(tests))):
            tests[f"{file}::test_case[{number}]"] = round(rng.lognormvariate(log_median, 1), 4)
    if not with_setup:
        return Durations(tests, {})

    seconds_per_weight = sum(tests.values()) * 0.3 / 0.7 / sum(setup_weights.values())
    setup = {file: round(weight * seconds_per_weight, 4) for file, weight in setup_weights.items()}
    return Durations(tests, setup)
