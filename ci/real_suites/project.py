"""Makes a ci-run project of a real suite."""

from __future__ import annotations

import json
from pathlib import Path

from .install import Installed


def write_project_file(installed: Installed, checkout: Path) -> Path:
    """Returns the project's root: the checkout's parent, so that the checkout stays as it was published."""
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
    # JSON is YAML.
    (checkout.parent / "ci-run.yml").write_text(json.dumps(project, indent=2))
    return checkout.parent


def write_stale_durations(root: Path, seconds: dict[str, float], parts: int) -> None:
    """Forces take-overs: for each part but one, a quick test is recorded as long as all the others together.

    The plan gives each of those tests a part of its own, which is idle at once and takes from the crowded part.
    """
    # A second for each test makes a take-over look worth a new process, even in a quick suite.
    records = {test: 1 + real for test, real in seconds.items()}
    total = sum(records.values())
    quickest_first = sorted(seconds, key=lambda test: seconds[test])
    for test in quickest_first[: parts - 1]:
        records[test] = total
    (root / "durations.json").write_text(json.dumps({"version": 1, "tests": records}, indent=2))
