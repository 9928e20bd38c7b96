"""Shortens exceptions and pytest's reports to the one-line reasons that ci-run shows."""

from __future__ import annotations

import pytest

MAX_LENGTH = 1000


def one_line(text: str) -> str:
    first_line, _, rest = text.strip().partition("\n")
    line = first_line.strip()
    # If an exception's message begins with a newline, the first line holds only the type, so add the next line.
    if line.endswith(":"):
        next_line = rest.strip().partition("\n")[0]
        line = f"{line} {next_line}".strip()
    return line[:MAX_LENGTH]


def reason_of_exception(error: BaseException) -> str:
    return one_line(f"{type(error).__name__}: {error}")


def reason_of_report(report: pytest.TestReport | pytest.CollectReport) -> str:
    """Returns why a test or a collector failed or was skipped."""
    details = report.longrepr
    if isinstance(details, tuple):  # pytest describes a skip as (file, line, message).
        return one_line(details[2].replace("Skipped: ", "", 1))
    crash = getattr(details, "reprcrash", None)
    if crash:
        return one_line(crash.message)
    if hasattr(details, "errorstring"):  # A fixture is missing.
        return one_line(getattr(details, "errorstring", ""))

    lines = report.longreprtext.splitlines() or [""]
    error_lines = [line[1:] for line in lines if line.startswith("E ")]
    if error_lines:
        return one_line(error_lines[-1])
    # A plain message begins with its cause, and a traceback ends with it.
    return one_line(lines[0] if isinstance(details, str) else lines[-1])
