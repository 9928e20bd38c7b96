"""Combines the reports of a test's phases and subtests into one outcome."""

from __future__ import annotations

import pytest

from ..session.reasons import one_line, reason_of_report

REASON_PREFIX_BY_PHASE = {"setup": "in set-up: ", "teardown": "in teardown: "}


class Outcome:
    """How one attempt has ended, according to the reports so far."""

    def __init__(self) -> None:
        self.ending = "not_run"
        self.reason: str | None = "a plugin or conftest ran the test without reporting a result"

    def fail(self, reason: str) -> None:
        """Only the first failure's reason is kept."""
        if self.ending != "failed":
            self.ending = "failed"
            self.reason = reason

    def add(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.fail(REASON_PREFIX_BY_PHASE.get(report.when, "") + reason_of_report(report))
            return
        # A subtest matters only if it fails. pytest and pytest-subtests capitalise the name of its class differently.
        is_subtest = type(report).__name__.lower() == "subtestreport"
        if self.ending == "failed" or is_subtest:
            return

        xfail_reason: str | None = getattr(report, "wasxfail", None)
        if report.skipped and xfail_reason is None:
            self.ending = "skipped"
            self.reason = reason_of_report(report)
        elif report.skipped:
            self.ending = "xfailed"
            self.reason = _shorten(xfail_reason)
        elif report.passed and report.when == "call":
            self.ending = "passed" if xfail_reason is None else "xpassed"
            self.reason = _shorten(xfail_reason)


def _shorten(xfail_reason: str | None) -> str | None:
    """Returns None for a reason that is missing or empty."""
    return one_line(xfail_reason or "") or None
