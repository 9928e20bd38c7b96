"""The file in which a worker leaves all that the controller must hear. It travels with the part, for `merge`."""

from __future__ import annotations

import builtins
import os
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from . import plain_data
from .channel import out_of_the_way
from .masking import Mask

FILE_NAME = "results.pickle"
LOG_FILE_NAME = "pytest.log"


class Recorder:
    """Writes one entry as the worker starts, one after each test, and one as the worker ends."""

    def __init__(self, config: pytest.Config, folder: str, mask: Mask) -> None:
        self._config = config
        self._mask = mask
        self.folder = folder
        self._fd: int | None = None
        self._reports: list[dict[str, Any]] = []
        self._warnings: list[dict[str, Any]] = []
        # Held, since tests mock `os`.
        self._write = os.write

    def open(self, **about_worker: object) -> None:
        os.makedirs(self.folder, exist_ok=True)
        with open(os.path.join(self.folder, FILE_NAME), "wb") as file:
            self._fd = out_of_the_way(file.fileno())
        self.save("start", **about_worker)

    def save(self, kind: str, **fields: object) -> None:
        """The entry takes the reports and warnings since the last one."""
        if self._fd is not None:
            reports = [self._mask.record(report) for report in self._reports]
            warned = [self._mask.record(warning) for warning in self._warnings]
            fields = self._mask.record(fields)
            entry = plain_data.encode({"kind": kind, "reports": reports, "warnings": warned, **fields})
            while entry:
                entry = entry[self._write(self._fd, entry) :]
        self._reports = []
        self._warnings = []

    def _add(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self._reports.append(self._config.hook.pytest_report_to_serializable(config=self._config, report=report))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._fd is not None:
            self._add(report)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        # ci-run itself tells the controller which imports failed.
        if report.skipped:
            self._add(report)

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str, nodeid: str) -> None:
        category = warning_message.category
        self._warnings.append(
            {
                "text": str(warning_message.message),
                "category": (category.__module__, category.__name__),
                "filename": warning_message.filename,
                "lineno": warning_message.lineno,
                "when": when,
                "nodeid": nodeid,
            }
        )


@dataclass
class WorkerResults:
    folder: Path
    start: dict[str, Any]
    attempts: list[dict[str, Any]] = field(default_factory=list)
    # None if the worker died.
    end: dict[str, Any] | None = None


def read(folder: Path) -> WorkerResults:
    with open(folder / FILE_NAME, "rb") as file:
        start, *rest = plain_data.read_all(file)
    attempts = [entry for entry in rest if entry["kind"] == "test"]
    end = next((entry for entry in rest if entry["kind"] == "end"), None)
    return WorkerResults(folder, start, attempts, end)


def warning_of(saved: dict[str, Any]) -> warnings.WarningMessage:
    """The controller imports no module for a warning's class, and makes one of that name where it has none."""
    module, name = saved["category"]
    category = vars(sys.modules.get(module, builtins)).get(name)
    if not (isinstance(category, type) and issubclass(category, Warning)):
        category = type(name, (Warning,), {"__module__": module})
    return warnings.WarningMessage(saved["text"], category, saved["filename"], saved["lineno"])
