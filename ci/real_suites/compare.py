"""Finds the differences between two results of one suite."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from .runners import Result, Test
from .suite import Suite

EXAMPLES = 3


def differences(suite: Suite, own: Result, other: Result) -> list[str]:
    """Each line gives the side of the suite's own runner first."""
    found = []
    if (own.exit_code == 0) != (other.exit_code == 0):
        found.append(f"Exit code: {own.exit_code} → {other.exit_code}")
    found += test_differences(suite, own.tests, other.tests)
    found += file_differences(own.changed_files, other.changed_files)
    return found


def test_differences(suite: Suite, own: list[Test], other: list[Test]) -> list[str]:
    own_ids = {test.id for test in own}
    shared_ids = {test.id for test in other if test.id in own_ids}
    own_outcomes = outcomes_by_id(own, suite.changing_ids, shared_ids)
    other_outcomes = outcomes_by_id(other, suite.changing_ids, shared_ids)
    return grouped(own_outcomes, other_outcomes, "absent", "Test")


def file_differences(own: dict[str, str], other: dict[str, str]) -> list[str]:
    return grouped(own, other, "untouched", "File")


def outcomes_by_id(tests: list[Test], changing_ids: Sequence[str], shared_ids: set[str]) -> dict[str, str]:
    """An id that changed between the runs is replaced by its function and its position among such ids."""
    positions: Counter[str] = Counter()
    outcomes = defaultdict(list)
    for name, outcome in tests:
        function = name.partition("[")[0]
        if function in changing_ids and name not in shared_ids:
            positions[function] += 1
            name = f"{function}[changing id {positions[function]}]"
        outcomes[name].append(outcome)
    return {name: " and ".join(sorted(each)) for name, each in outcomes.items()}


def grouped(own: dict[str, str], other: dict[str, str], missing: str, noun: str) -> list[str]:
    """One line for each kind of difference, since one cause often shows in hundreds of names."""
    names_by_change = defaultdict(list)
    for name in sorted(own.keys() | other.keys()):
        if own.get(name) != other.get(name):
            names_by_change[f"{own.get(name, missing)} → {other.get(name, missing)}"].append(name)
    return [f"{noun} {examples(names)}: {change}" for change, names in names_by_change.items()]


def examples(names: list[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:EXAMPLES])
    return shown if len(names) <= EXAMPLES else f"{shown} and {len(names) - EXAMPLES} more"
