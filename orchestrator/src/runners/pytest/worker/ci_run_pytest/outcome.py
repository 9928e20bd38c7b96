"""From the reports of a test's phases and subtests to one ending."""

from __future__ import annotations

import pytest

PHASES = {"setup": "in set-up: ", "teardown": "in teardown: "}


def one_line(text: str) -> str:
    first, _, rest = (part.strip() for part in text.strip().partition("\n"))
    # A message that begins with a newline leaves only its type in the first line.
    more = rest.partition("\n")[0] if first.endswith(":") else ""
    return f"{first} {more}".strip()[:1000]


def reason_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    cause = report.longrepr
    if isinstance(cause, tuple):
        return one_line(cause[2].replace("Skipped: ", "", 1))
    crash = getattr(cause, "reprcrash", None)
    if crash:
        return one_line(crash.message)
    if hasattr(cause, "errorstring"):  # a missing fixture
        return one_line(getattr(cause, "errorstring", ""))
    lines = report.longreprtext.splitlines() or [""]
    marked = [line[1:] for line in lines if line.startswith("E ")]
    return one_line(marked[-1] if marked else lines[0] if isinstance(cause, str) else lines[-1])


class Outcome:
    def __init__(self) -> None:
        self.ending = "not_run"
        self.reason: str | None = "a plugin or conftest ran the test without reporting a result"

    def fail(self, reason: str) -> None:
        """The first failure stands."""
        if self.ending != "failed":
            self.ending, self.reason = "failed", reason

    def add(self, report: pytest.TestReport) -> None:
        expected: str | None = getattr(report, "wasxfail", None)
        if report.failed:
            self.fail(PHASES.get(report.when, "") + reason_of(report))
        elif self.ending == "failed" or type(report).__name__.lower() == "subtestreport":
            return
        elif report.skipped and expected is None:
            self.ending, self.reason = "skipped", reason_of(report)
        elif report.skipped:
            self.ending, self.reason = "xfailed", one_line(expected or "") or None
        elif report.passed and report.when == "call":
            self.ending, self.reason = "passed" if expected is None else "xpassed", one_line(expected or "") or None
