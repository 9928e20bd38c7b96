"""Combines the reports of a test's phases and subtests into one outcome."""

from __future__ import annotations

import linecache
import re
import traceback
from types import FrameType

import pytest

from ..session.reasons import one_line, reason_of_report

REASON_PREFIX_BY_PHASE = {"setup": "in set-up: ", "teardown": "in teardown: "}
MAX_MESSAGE_LENGTH = 20_000
MAX_FURTHER_REASONS = 10
# Of a deep stack, this many frames are kept at each end.
FRAMES_AT_EACH_END = 100


class Outcome:
    """How one attempt has ended, according to the reports so far."""

    def __init__(self) -> None:
        self.ending = "not_run"
        self.reason: str | None = "a plugin or conftest ran the test without reporting a result"
        # The whole message and the stack of the first failure.
        self._first_message: str | None = None
        self.frames: list[dict[str, object]] = []
        # The reasons of later failures, as of subtests or of the teardown.
        self._further_reasons: list[str] = []

    @property
    def message(self) -> str | None:
        """All that the failures say beyond `reason`."""
        further = self._further_reasons
        lines = [f"{len(further)} further failures", *further[:MAX_FURTHER_REASONS]] if further else []
        return "\n".join([*lines, self._first_message or ""]).strip() or None

    def fail(self, reason: str) -> None:
        """Only the first failure's reason is kept."""
        if self.ending != "failed":
            self.ending = "failed"
            self.reason = reason

    def add(self, report: pytest.TestReport) -> None:
        if report.failed:
            reason = REASON_PREFIX_BY_PHASE.get(report.when, "") + reason_of_report(report)
            if self.ending == "failed":
                self._further_reasons.append(reason)
            else:
                self._first_message = _message_of_several_lines(report)
            self.fail(reason)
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

    def add_stack(self, error: BaseException) -> None:
        if self.frames:
            return
        stack = [(frame, line or 0) for frame, line in traceback.walk_tb(error.__traceback__)]
        if stack and type(error) is AssertionError and not error.args:
            self._first_message = _numbers_on_line(*stack[-1])
        self.frames = [
            {"file": frame.f_code.co_filename, "line": line, "function": frame.f_code.co_name}
            for frame, line in stack
            if not _is_hidden(frame)
        ]
        del self.frames[FRAMES_AT_EACH_END:-FRAMES_AT_EACH_END]


def _numbers_on_line(frame: FrameType, line: int) -> str | None:
    """pytest explains only the assertions of test files. Without this, any two failures of another one read alike."""
    variables = {**frame.f_globals, **frame.f_locals}
    try:
        names = re.findall(r"[A-Za-z_]\w*", linecache.getline(frame.f_code.co_filename, line))
        return ", ".join(f"{name} = {variables[name]}" for name in names if type(variables.get(name)) in (int, float))
    except Exception:  # The test's mocks may still be in place.
        return None


def _is_hidden(frame: FrameType) -> bool:
    """An assertion helper hides itself in this way, so that a failure is shown at its caller."""
    return "__tracebackhide__" in frame.f_code.co_varnames or frame.f_globals.get("__tracebackhide__") is True


def _message_of_several_lines(report: pytest.TestReport) -> str | None:
    crash = getattr(report.longrepr, "reprcrash", None)
    message = str(crash.message).strip() if crash else ""
    return message[:MAX_MESSAGE_LENGTH] if "\n" in message else None


def _shorten(xfail_reason: str | None) -> str | None:
    """Returns None for a reason that is missing or empty."""
    return one_line(xfail_reason or "") or None
