"""Ends a worker's session: saves what the controller needs from it, and decides the worker's exit code.

Each test's outcome has been reported by then, so failed tests do not affect the exit code. A hook that fails the
session does. But a hook in a worker has seen only a share of the results, so where possible the controller decides
whether that failure counts (see `controller/session_failures.py`).
"""

from __future__ import annotations

import traceback
from collections.abc import Generator
from typing import Any

import pytest

from ..base.channel import Channel
from ..compat import benchmark, inline_snapshot
from ..compat.report_consumers import any_plugin_needs_reports
from ..session import project_hooks
from ..session.conftest_variables import VariableSnapshot
from ..session.console import Console
from ..session.file_guard import FileGuard
from ..session.reasons import one_line
from ..session.results_file import Recorder
from .controller_link import ControllerLink
from .junit_properties import JunitProperties
from .selection import Selection

# The exit codes that only sum up the tests' outcomes. Any other means that the session itself went wrong.
ORDINARY_EXIT_CODES = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class SessionEnd:
    """The plugin that wraps every other plugin's `pytest_sessionfinish`. `RunLoop` tells it how the tests went."""

    def __init__(
        self,
        *,
        channel: Channel,
        console: Console,
        selection: Selection,
        recorder: Recorder,
        junit_properties: JunitProperties,
        controller: ControllerLink,
        uses_xdist: bool,
    ) -> None:
        self._channel = channel
        self._console = console
        self._selection = selection
        self._recorder = recorder
        self._junit_properties = junit_properties
        self._controller = controller
        self._uses_xdist = uses_xdist
        self._session: Any = None
        self._conftest_variables: VariableSnapshot | None = None
        # How much of `session.testsfailed` is due to reports. Hooks and fixtures can add to that count too.
        self._reported_failures = 0
        self._has_loop_finished = False
        self._teardown_succeeded = False
        # The ids of the tests that this process has run.
        self.tests_run: set[str] = set()

    def start_counting_failures(self, session: pytest.Session) -> None:
        self._session = session
        self._reported_failures = session.testsfailed

    @pytest.hookimpl(hookwrapper=True, specname="pytest_runtest_logreport")
    def pytest_count_reported_failures(self) -> Generator[None, Any, None]:
        count_before = self._session.testsfailed
        yield
        self._reported_failures += self._session.testsfailed - count_before

    def start_recording_if_needed(self, session: pytest.Session) -> None:
        config = session.config
        if not self._controller.is_connected or not self._controller_needs_results(config):
            return
        hook_files = project_hooks.files_with_session_end_hooks(config)
        if not self._uses_xdist:
            self._conftest_variables = VariableSnapshot(session, hook_files)
        self._recorder.start(
            name=self._controller.worker_id,
            root=self._controller.project_root,
            conftests=sorted(hook_files.intersection(project_hooks.loaded_conftests(config))),
        )

    def _controller_needs_results(self, config: pytest.Config) -> bool:
        has_files_to_join = getattr(config.option, "log_file", None) or benchmark.writes_json(config)
        if has_files_to_join or self._controller.needs_reports or self._selection.session_checks:
            return True
        # The controller does not collect, so it has not seen the conftests in sub-folders that this process has.
        return any_plugin_needs_reports(config)

    def loop_finished(self, *, teardown_succeeded: bool) -> None:
        self._has_loop_finished = True
        self._teardown_succeeded = teardown_succeeded

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        self._channel.exit_if_forked(1)
        benchmark.redirect_json(session.config, self._recorder.folder)
        exit_code_before = session.exitstatus
        has_unreported_failures = session.testsfailed > self._reported_failures and not self._uses_xdist
        variable_changes = self._conftest_variables.changes() if self._conftest_variables else []
        self._protect_files(session.config)

        outcome = yield
        if not self._has_loop_finished or exit_code_before not in ORDINARY_EXIT_CODES:
            return
        session_failure = _describe_hook_failure(exit_code_before, session.exitstatus, outcome.excinfo)
        if has_unreported_failures:
            self._console.write("A hook, plugin or fixture has added to pytest's count of failed tests.\n")
            session_failure = "found a failure counted that no test reported"

        if self._recorder.is_recording:
            hook_raised = bool(outcome.excinfo)
            if hook_raised:
                self._print_and_suppress_exception(outcome)
            self._recorder.save(
                "end",
                output=_complete_workeroutput(session.config, exit_code_before),
                tallies=[change.to_saved() for change in variable_changes],
                objection=session_failure,
                is_firm=has_unreported_failures,
                is_cut_short=hook_raised,
                **self._junit_properties.take(),
            )
        elif session_failure:
            # No controller will learn of this failure, so the exit code has to show it.
            return
        session.exitstatus = pytest.ExitCode.OK if self._teardown_succeeded else pytest.ExitCode.TESTS_FAILED

    def _protect_files(self, config: pytest.Config) -> None:
        """Hooks that expect to have seen every test would delete the files that other workers' tests use."""
        if self._selection.is_whole_suite(len(self.tests_run)):
            return
        inline_snapshot.disable_trim()
        if not self._uses_xdist:
            guard = FileGuard(self._controller.project_root, self._controller.session_start_time)
            guard.watch(project_hooks.files_with_single_process_cleanup(config))

    def _print_and_suppress_exception(self, outcome: Any) -> None:
        self._console.write("".join(traceback.format_exception(*outcome.excinfo)))
        outcome.force_result([])


def _describe_hook_failure(exit_code_before: int, exit_code_after: int, excinfo: Any) -> str | None:
    """Returns how a hook for the session's end has failed the session, or None if none has."""
    if excinfo:
        error_type, error, _ = excinfo
        # `pytest.exit(returncode=0)` raises too, but is not a failure.
        if getattr(error, "returncode", None) != 0:
            return one_line(f"raised {error_type.__name__}: {error}")
    if exit_code_after not in (exit_code_before, pytest.ExitCode.OK):
        return f"set exit status {int(exit_code_after)}"
    return None


def _complete_workeroutput(config: Any, exit_code: int) -> Any:
    """Adds the keys that xdist itself puts into `workeroutput`, and returns it."""
    config.workeroutput.update(exitstatus=int(exit_code), shouldfail=False, shouldstop=False)
    return config.workeroutput
