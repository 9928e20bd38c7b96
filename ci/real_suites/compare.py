"""Finds the differences between two results of one suite."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from .runners import Result, Test
from .suite import Suite

MAX_EXAMPLES = 3


def differences(suite: Suite, reference: Result, candidate: Result) -> list[str]:
    """Returns a line for each kind of difference, in the form `reference → candidate`."""
    lines = []
    if (reference.exit_code == 0) != (candidate.exit_code == 0):
        lines.append(f"Exit code: {reference.exit_code} → {candidate.exit_code}")
    lines += test_differences(suite, reference.tests, candidate.tests)
    lines += grouped_differences(reference.changed_files, candidate.changed_files, noun="File", missing="untouched")
    return lines


def test_differences(suite: Suite, reference: list[Test], candidate: list[Test]) -> list[str]:
    shared_ids = {test.id for test in reference} & {test.id for test in candidate}
    reference_outcomes = outcomes_by_id(reference, suite.changing_ids, shared_ids)
    candidate_outcomes = outcomes_by_id(candidate, suite.changing_ids, shared_ids)
    return grouped_differences(reference_outcomes, candidate_outcomes, noun="Test", missing="absent")


def outcomes_by_id(tests: list[Test], changing_ids: Sequence[str], shared_ids: set[str]) -> dict[str, str]:
    """Returns each id's outcome. Tests that share an id have their outcomes joined.

    An id that changed between the runs is replaced by its function and its position among such ids.
    """
    positions: Counter[str] = Counter()
    outcomes = defaultdict(list)
    for test_id, outcome in tests:
        function = test_id.partition("[")[0]
        if function in changing_ids and test_id not in shared_ids:
            positions[function] += 1
            test_id = f"{function}[changing id {positions[function]}]"
        outcomes[test_id].append(outcome)
    return {test_id: " and ".join(sorted(outcomes[test_id])) for test_id in outcomes}


def grouped_differences(reference: dict[str, str], candidate: dict[str, str], noun: str, missing: str) -> list[str]:
    """Puts names that differ in the same way on one line, since one cause often shows in hundreds of names.

    `missing` is shown for a name that only the other side has.
    """
    names_by_change = defaultdict(list)
    for name in sorted(reference.keys() | candidate.keys()):
        if reference.get(name) != candidate.get(name):
            change = f"{reference.get(name, missing)} → {candidate.get(name, missing)}"
            names_by_change[change].append(name)
    return [f"{noun} {examples(names)}: {change}" for change, names in names_by_change.items()]


def examples(names: list[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:MAX_EXAMPLES])
    if len(names) <= MAX_EXAMPLES:
        return shown
    return f"{shown} and {len(names) - MAX_EXAMPLES} more"
