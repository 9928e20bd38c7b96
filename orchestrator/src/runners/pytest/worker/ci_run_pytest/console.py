"""Standard streams that behave as under pytest's capture but hold nothing back, and a quiet terminal plugin."""

from __future__ import annotations

import copy
import io
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest
from _pytest._io import TerminalWriter
from _pytest.capture import DontReadFromInput, EncodedFile, MultiCapture

from .capture import Capture, NotedErrors
from .channel import out_of_the_way

# The terminal plugin's hooks that print progress, or print again what was shown when it happened.
SILENCED = (
    "pytest_collection",
    "pytest_collectreport",
    "pytest_collection_finish",
    "pytest_runtest_logstart",
    "pytest_runtest_logreport",
    "pytest_runtest_logfinish",
    "pytest_runtestloop",
    "pytest_terminal_summary",
)


def _as_text(raw: io.FileIO) -> EncodedFile:
    return EncodedFile(raw, encoding="utf-8", errors="replace", newline="", write_through=True)


class Console:
    def __init__(self) -> None:
        self._fds = {1: out_of_the_way(1), 2: out_of_the_way(2)}
        self.capture = Capture(self._fds[1])
        self._streams = {number: self._open(number) for number in self._fds}
        self._own = self._open(1)
        self._dup2 = os.dup2
        self._reporter: Any = None
        self._sections = "all"
        self.shows_warnings = True
        self.restore()

    def _open(self, number: int) -> EncodedFile:
        fd = self._fds[number]
        return _as_text(NotedErrors(fd, self.capture) if number == 2 else io.FileIO(fd, "w", closefd=False))

    def restore(self) -> None:
        """Undoes what a test did to standard output and error, as pytest's capture does before each phase."""
        for number, fd in self._fds.items():
            self._dup2(fd, number)
            try:
                self._streams[number].flush()
            except ValueError:  # closed or detached
                self._streams[number] = self._open(number)
        sys.stdout, sys.stderr = self._streams[1], self._streams[2]

    def _resume(self) -> None:
        self.restore()
        self.capture.begin_phase()

    def descriptors(self) -> list[int]:
        return list(self._fds.values())

    def refuse_input(self) -> None:
        sys.stdin = DontReadFromInput()

    def take_over(self, config: pytest.Config) -> None:
        plugins = config.pluginmanager
        self._sections = getattr(config.option, "showcapture", "all")
        capture: Any = plugins.get_plugin("capturemanager")
        if capture:
            capture._global_capturing = passing_through = MultiCapture(None, None, None)
            vars(passing_through)["resume_capturing"] = self._resume
            vars(passing_through)["readouterr"] = self.capture.read
            vars(passing_through)["pop_outerr_to_orig"] = lambda: ("", "")
            passing_through.start_capturing()
        # Conftests and plugins look it up by name and write through it, so it stays registered.
        self._reporter = plugins.get_plugin("terminalreporter")
        if self._reporter:
            plugins.unregister(self._reporter)
            vars(self._reporter).update(dict.fromkeys(SILENCED))
            plugins.register(self._reporter, "terminalreporter")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self) -> Generator[None, Any, None]:
        if self._reporter:
            self._reporter._tw._file = io.StringIO()  # takes the header
        yield
        if self._reporter:
            self._reporter._tw._file = self._own

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.shows_warnings:
            terminalreporter.summary_warnings()

    def hide_totals(self) -> None:
        """Drops pytest's last line, where ci-run's own follows."""
        if self._reporter:
            self._reporter.summary_stats = lambda: None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._reporter and not report.passed:
            self._reporter.stats.setdefault("error" if report.failed else "skipped", []).append(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Keeps the statistics that other plugins' summaries read."""
        if not self._reporter:
            return
        config = self._reporter.config
        category = config.hook.pytest_report_teststatus(report=report, config=config)[0]
        # What thousands of passed tests printed would fill the memory.
        if report.passed and report.sections:
            report = copy.copy(report)
            report.sections = []
        self._reporter.stats.setdefault(category, []).append(report)

    def write(self, text: str) -> None:
        self._own.write(text)

    def show_failure(self, title: str, report: pytest.TestReport | pytest.CollectReport) -> None:
        writer = TerminalWriter(self._own)
        writer.line()
        writer.sep("_", title)
        report.toterminal(writer)
        for name, content in report.sections:
            if name.startswith(("Captured stdout", "Captured stderr")):
                continue  # it stands in the log already
            wanted = self._sections == "all" or self._sections in name.split()
            if wanted and (report.when != "teardown" or "teardown" in name):
                writer.sep("-", name)
                writer.line(content.rstrip("\n"))
