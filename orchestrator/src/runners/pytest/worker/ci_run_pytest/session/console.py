"""Owns this process's output.

Tests get standard streams that behave as under pytest's capture, but that write everything out at once. pytest's
terminal reporter is silenced, because ci-run prints the progress and the totals itself.
"""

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

from ..base.descriptors import private_copy
from .capture import Capture, CapturedStderr

STDOUT = 1
STDERR = 2

# The terminal reporter's hooks that print progress, or that repeat what we have already shown when it happened.
SILENCED_HOOKS = (
    "pytest_collection",
    "pytest_collectreport",
    "pytest_collection_finish",
    "pytest_runtest_logstart",
    "pytest_runtest_logreport",
    "pytest_runtest_logfinish",
    "pytest_runtestloop",
    "pytest_terminal_summary",
)


class Console:
    """Replaces the standard streams as soon as it is created, and later becomes a pytest plugin."""

    def __init__(self) -> None:
        # Copies of stdout and stderr that tests cannot close or redirect, by the standard descriptor's number.
        self._saved_fds = {STDOUT: private_copy(STDOUT), STDERR: private_copy(STDERR)}
        self._capture = Capture(self._saved_fds[STDOUT])
        self._test_streams = {standard_fd: self._open_stream(standard_fd) for standard_fd in self._saved_fds}
        # Our own messages use a stream that tests never see.
        self._private_stream = self._open_stream(STDOUT)
        # Tests mock `os`, so bind this function now.
        self._dup2 = os.dup2
        self._reporter: Any = None
        # The value of pytest's --show-capture.
        self._show_capture = "all"
        self.shows_warnings = True
        self._restore_streams()

    def _open_stream(self, standard_fd: int) -> EncodedFile:
        fd = self._saved_fds[standard_fd]
        raw: io.FileIO
        if standard_fd == STDERR:
            raw = CapturedStderr(fd, self._capture)
        else:
            raw = io.FileIO(fd, "w", closefd=False)
        return EncodedFile(raw, encoding="utf-8", errors="replace", newline="", write_through=True)

    def _restore_streams(self) -> None:
        """Undoes whatever a test did to stdout and stderr, as pytest's capture does before each phase."""
        for standard_fd, saved_fd in self._saved_fds.items():
            self._dup2(saved_fd, standard_fd)
            try:
                self._test_streams[standard_fd].flush()
            except ValueError:  # The test has closed or detached the stream.
                self._test_streams[standard_fd] = self._open_stream(standard_fd)
        sys.stdout = self._test_streams[STDOUT]
        sys.stderr = self._test_streams[STDERR]

    def _begin_phase(self) -> None:
        self._restore_streams()
        self._capture.begin_phase()

    def saved_descriptors(self) -> list[int]:
        return list(self._saved_fds.values())

    def emulate_capture(self) -> None:
        """Makes stdin refuse reads and puts output into reports, as pytest does unless it is given `-s`."""
        sys.stdin = DontReadFromInput()
        self._capture.enable()

    def attach(self, config: pytest.Config) -> None:
        """Replaces pytest's capture and silences its terminal reporter. Either plugin may be disabled."""
        self._show_capture = getattr(config.option, "showcapture", "all")
        plugins = config.pluginmanager
        capture_manager = plugins.get_plugin("capturemanager")
        if capture_manager:
            self._replace_global_capture(capture_manager)

        # The reporter stays registered, because conftests and plugins look it up by name and write through it.
        # Registering it again makes pytest forget the hooks that are now None.
        self._reporter = plugins.get_plugin("terminalreporter")
        if self._reporter:
            plugins.unregister(self._reporter)
            for hook_name in SILENCED_HOOKS:
                setattr(self._reporter, hook_name, None)
            plugins.register(self._reporter, "terminalreporter")

    def _replace_global_capture(self, capture_manager: Any) -> None:
        pass_through: Any = MultiCapture(None, None, None)
        pass_through.resume_capturing = self._begin_phase
        pass_through.readouterr = self._capture.read
        pass_through.pop_outerr_to_orig = lambda: ("", "")
        capture_manager._global_capturing = pass_through
        pass_through.start_capturing()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self) -> Generator[None, Any, None]:
        """Discards pytest's header."""
        if self._reporter:
            self._reporter._tw._file = io.StringIO()
        yield
        if self._reporter:
            self._reporter._tw._file = self._private_stream

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.shows_warnings:
            terminalreporter.summary_warnings()

    def hide_totals(self) -> None:
        """Drops pytest's last line, for a process whose output is followed by ci-run's own totals."""
        if self._reporter:
            self._reporter.summary_stats = lambda: None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._reporter and not report.passed:
            self._add_to_statistics("error" if report.failed else "skipped", report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self._reporter:
            return
        config = self._reporter.config
        category = config.hook.pytest_report_teststatus(report=report, config=config)[0]
        # Keeping the output of thousands of passed tests would use too much memory.
        if report.passed and report.sections:
            report = copy.copy(report)
            report.sections = []
        self._add_to_statistics(category, report)

    def _add_to_statistics(self, category: str, report: pytest.TestReport | pytest.CollectReport) -> None:
        """The silenced reporter no longer updates its statistics, but other plugins' summaries still read them."""
        self._reporter.stats.setdefault(category, []).append(report)

    def write(self, text: str) -> None:
        self._private_stream.write(text)

    def show_failure(self, title: str, report: pytest.TestReport | pytest.CollectReport) -> None:
        writer = TerminalWriter(self._private_stream)
        writer.line()
        writer.sep("_", title)
        report.toterminal(writer)
        for section_name, content in report.sections:
            if self._shows_section(section_name, report.when):
                writer.sep("-", section_name)
                writer.line(content.rstrip("\n"))

    def _shows_section(self, section_name: str, phase: str | None) -> bool:
        # The log already has this output, from when the test printed it.
        if section_name.startswith(("Captured stdout", "Captured stderr")):
            return False
        if phase == "teardown" and "teardown" not in section_name:
            return False
        return self._show_capture == "all" or self._show_capture in section_name.split()
