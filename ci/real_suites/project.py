"""Writes the files that turn a real suite into a ci-run project."""

from __future__ import annotations

import json
from pathlib import Path

from .install import Installed


def write_project_file(installed: Installed, checkout: Path) -> Path:
    """Returns the project's root. That is the checkout's parent, so that the checkout stays as it was published."""
    suite = {
        "runner": "pytest",
        "root": checkout.name,
        "python": str(installed.python),
        "args": list(installed.suite.options),
    }
    project = {
        "version": 1,
        "durations": "durations.json",
        "suites": {"all": suite},
    }
    # JSON is valid YAML, so no YAML library is needed.
    (checkout.parent / "ci-run.yml").write_text(json.dumps(project, indent=2))
    return checkout.parent


def write_stale_durations(root: Path, seconds: dict[str, float], parts: int) -> None:
    """Writes misleading durations, to force take-overs.

    For each part but one, a quick test is recorded as taking as long as all tests together. The plan gives each of
    those tests a part of its own, which soon becomes idle and takes over tests from the remaining, crowded part.
    """
    # An extra second for each test makes a take-over look worth a new process, even in a quick suite.
    records = {test: 1 + real_seconds for test, real_seconds in seconds.items()}
    total = sum(records.values())
    quickest_first = sorted(seconds, key=lambda test: seconds[test])
    for test in quickest_first[: parts - 1]:
        records[test] = total
    (root / "durations.json").write_text(json.dumps({"version": 1, "tests": records}, indent=2))
