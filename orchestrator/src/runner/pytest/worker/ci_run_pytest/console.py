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


def _stream(fd: int) -> EncodedFile:
    raw = io.FileIO(fd, "w", closefd=False)
    return EncodedFile(raw, encoding="utf-8", errors="replace", newline="", write_through=True)


class Console:
    def __init__(self) -> None:
        self._fds = {1: out_of_the_way(1), 2: out_of_the_way(2)}
        self._streams = {number: _stream(fd) for number, fd in self._fds.items()}
        self._own = _stream(self._fds[1])
        self._dup2 = os.dup2
        self._reporter: Any = None
        self._sections = "all"
        self.restore()

    def restore(self) -> None:
        """Undoes what a test did to standard output and error, as pytest's capture does before each phase."""
        for number, fd in self._fds.items():
            self._dup2(fd, number)
            try:
                self._streams[number].flush()
            except ValueError:  # closed or detached
                self._streams[number] = _stream(fd)
        sys.stdout, sys.stderr = self._streams[1], self._streams[2]

    def refuse_input(self) -> None:
        sys.stdin = DontReadFromInput()

    def take_over(self, config: pytest.Config) -> None:
        plugins = config.pluginmanager
        self._sections = getattr(config.option, "showcapture", "all")
        capture: Any = plugins.get_plugin("capturemanager")
        if capture:
            capture._global_capturing = passing_through = MultiCapture(None, None, None)
            vars(passing_through)["resume_capturing"] = self.restore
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
        terminalreporter.summary_warnings()

    def count(self, category: str, report: pytest.TestReport) -> None:
        """Keeps the statistics that other plugins' summaries read, without the logs that each report carries."""
        if self._reporter:
            kept = copy.copy(report) if report.sections else report
            kept.sections = []
            self._reporter.stats.setdefault(category, []).append(kept)

    def write(self, text: str) -> None:
        self._own.write(text)

    def show_failure(self, title: str, report: pytest.TestReport | pytest.CollectReport) -> None:
        writer = TerminalWriter(self._own)
        writer.line()
        writer.sep("_", title)
        report.toterminal(writer)
        for name, content in report.sections:
            wanted = self._sections == "all" or self._sections in name.split()
            if wanted and (report.when != "teardown" or "teardown" in name):
                writer.sep("-", name)
                writer.line(content.rstrip("\n"))
