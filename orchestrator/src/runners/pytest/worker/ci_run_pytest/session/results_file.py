"""The file in which a worker saves everything that the controller needs. It stays with the part, so `merge` has it too.

The file is a sequence of dicts in the format of `plain_data`. Every entry holds the "reports" and "warnings" since the
entry before it. The other keys depend on the entry's "kind":

    "start"  name              the worker's xdist id, such as "gw0"
             root              the project's root in the worker's checkout
             conftests         the conftests that have a hook for the session's end
    "test"   test, place       the test's id, and its index in the collection
             attributes        the attributes that the test recorded for its JUnit element
             suite_properties  the JUnit properties that were recorded for the suite
    "end"    output            xdist's `config.workeroutput`
             tallies           the changes to conftests' variables; see `conftest_variables.py`
             objection         how a hook failed the worker's session, or None
             is_firm           whether that failure counts regardless of what the controller's hooks decide
             is_cut_short      whether a hook for the session's end raised, so that others may not have run
             attributes and suite_properties, as above
"""

from __future__ import annotations

import builtins
import os
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from ..base import plain_data
from ..base.descriptors import private_copy
from ..base.masking import Mask

FILE_NAME = "results.pickle"
# The worker's share of pytest's --log-file, in the same folder.
LOG_FILE_NAME = "pytest.log"


class Recorder:
    """The plugin that writes the file: one entry as the worker starts, one after each test, and one at the end."""

    def __init__(self, config: pytest.Config, folder: str, mask: Mask) -> None:
        self._config = config
        self._mask = mask
        self.folder = folder
        self._fd: int | None = None
        self._unsaved_reports: list[dict[str, Any]] = []
        self._unsaved_warnings: list[dict[str, Any]] = []
        # Tests mock `os`, so bind this function now.
        self._write = os.write

    @property
    def is_recording(self) -> bool:
        return self._fd is not None

    def start(self, **fields: object) -> None:
        """Creates the file. A worker whose results nobody would read never calls this."""
        os.makedirs(self.folder, exist_ok=True)
        with open(os.path.join(self.folder, FILE_NAME), "wb") as file:
            self._fd = private_copy(file.fileno())
        self.save("start", **fields)

    def save(self, kind: str, **fields: object) -> None:
        """Writes an entry with the reports and warnings since the last one, or discards them if there is no file."""
        if self._fd is not None:
            entry = {
                "kind": kind,
                "reports": [self._mask.fields(report) for report in self._unsaved_reports],
                "warnings": [self._mask.fields(warning) for warning in self._unsaved_warnings],
                **self._mask.fields(fields),
            }
            remaining = plain_data.encode(entry)
            while remaining:
                written = self._write(self._fd, remaining)
                remaining = remaining[written:]
        self._unsaved_reports = []
        self._unsaved_warnings = []

    def _add_report(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        serialised = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        self._unsaved_reports.append(serialised)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.is_recording:
            self._add_report(report)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        # Failed imports are left out, because ci-run itself tells the controller about them.
        if report.skipped:
            self._add_report(report)

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str, nodeid: str) -> None:
        category = warning_message.category
        self._unsaved_warnings.append(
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
    """The entries of one worker's file."""

    folder: Path
    start: dict[str, Any]
    attempts: list[dict[str, Any]]
    # None if the worker died before its session ended.
    end: dict[str, Any] | None

    @classmethod
    def read(cls, folder: Path) -> WorkerResults:
        with open(folder / FILE_NAME, "rb") as file:
            start, *entries = plain_data.read_all(file)
        attempts = [entry for entry in entries if entry["kind"] == "test"]
        end = next((entry for entry in entries if entry["kind"] == "end"), None)
        return cls(folder, start, attempts, end)

    @classmethod
    def read_ranks(cls, folder: Path) -> list[WorkerResults]:
        """Reads a worker's file, after those of its further ranks, which have folders inside its own."""
        further_ranks = sorted(file.parent for file in folder.glob(f"rank*/{FILE_NAME}"))
        return [cls.read(rank_folder) for rank_folder in (*further_ranks, folder)]


def restore_warning(saved: dict[str, Any]) -> warnings.WarningMessage:
    """Never imports a module for the warning's class. If the class is not loaded, a new one gets the same name."""
    module_name, class_name = saved["category"]
    module = sys.modules.get(module_name, builtins)
    category = vars(module).get(class_name)
    if not (isinstance(category, type) and issubclass(category, Warning)):
        category = type(class_name, (Warning,), {"__module__": module_name})
    return warnings.WarningMessage(saved["text"], category, saved["filename"], saved["lineno"])
