"""Drives the controller's pytest session.

While the tests run, the controller only hands each new worker its settings. When ci-run sends `conclude`, it replays
the workers' reports to its own plugins, ends the session, and replies with the problems that it has found.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..base import gc_tuning
from ..base.channel import Channel
from ..compat import benchmark, coverage, worker_only, xdist_stand_in
from ..session import options, project_hooks
from ..session.console import Console
from ..session.file_guard import FileGuard
from ..session.imports import Imports
from ..session.reasons import one_line
from ..session.usage_errors import report_usage_error
from .detached_hooks import DetachedHooks
from .replay import Replay
from .session_failures import SessionFailure, examine_session_failures
from .worker_registry import WorkerRegistry


def run_controller(channel: Channel, start: dict[str, Any]) -> int:
    """Returns the process's exit code. `start` is the first order from ci-run."""
    controller = Controller(channel, start)
    exit_code = int(pytest.main(plugins=[controller]))
    controller.report_problems(exit_code)
    gc_tuning.skip_collection_at_exit()
    return 0


class Controller:
    """The one plugin that the controller passes to `pytest.main`. Its hooks are in the order of pytest's calls."""

    # This is set once pytest has parsed its options.
    _detached_hooks: DetachedHooks

    def __init__(self, channel: Channel, start: dict[str, Any]) -> None:
        self._channel = channel
        self._start = start
        self._role = start["role"]
        self._registry = WorkerRegistry(start)
        self._console = Console()
        self._imports = Imports(channel, self._console, Path.cwd(), start["exclude"])
        self._project_options = options.ProjectOptions()
        self._replay: Replay | None = None
        self._worker_failures: list[SessionFailure] = []
        self._file_guard = FileGuard(start["project_root"], start["began"])
        self._problems: list[dict[str, object]] = []

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            report_usage_error(self._channel, outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, None]:
        early_options = early_config.known_args_namespace
        options.apply_common_overrides(early_options)
        if not self._role["writes_reports"]:
            coverage.redirect_data_file(early_options, self._start["folder"])
        self._imports.guard_conftests(early_config.pluginmanager, should_retry=lambda: False)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_cmdline_main")
    def pytest_before_xdist(self, config: pytest.Config) -> Generator[None, Any, None]:
        self._project_options = options.ProjectOptions.read(config.option)
        self._override_options(config)
        xdist_stand_in.install(config)
        worker_only.unregister_in_controller(config)
        self._detached_hooks = DetachedHooks(
            config, live_parts=self._role["live_parts"], uses_xdist=self._project_options.uses_xdist
        )
        self._detached_hooks.detach_configure_hooks()
        yield

    def _override_options(self, config: pytest.Config) -> None:
        options.apply_common_overrides(config.option)
        if not self._role["clears_folders"]:
            options.override(config.option, options.KEEP_FOLDERS)
        coverage.prepare_controller(config)
        if not self._role["writes_reports"]:
            options.override(config.option, options.NO_REPORT_FILES)
            options.redirect_log_file(config, os.devnull)
            coverage.measure_only(config)

    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        """Sets --dist, by which conftests recognise a controller.

        This runs after xdist's own implementation, which would start workers if it saw the option.
        """
        dist = self._project_options.dist
        config.option.dist = "load" if dist == "no" else dist

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        options.disable_last_run_cache(config)
        self._console.attach(config)
        self._console.hide_totals()
        self._console.shows_warnings = options.has_warning_limit(config)
        config.pluginmanager.register(self._console, "ci-run-console")
        self._detached_hooks.detach_session_hooks()
        if self._start["files"] is not None:
            # syrupy keeps the snapshots of every file that pytest's arguments do not name.
            config.option.file_or_dir = self._start["files"]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, Any, None]:
        """The controller collects nothing."""
        session.perform_collect = lambda *args, **kwargs: []  # type: ignore[method-assign]
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config = session.config
        config.hook.pytest_xdist_setupnodes(config=config, specs=[])
        while not self._channel.wait_for_order_or(self._registry.listener_fd):
            self._registry.accept_worker(config, uses_xdist=self._project_options.uses_xdist)
        order = self._channel.receive()
        if order["order"] != "conclude":
            # The session must still end properly, but with no results, and without judging or deleting anything.
            order = {"folders": [], "red": {}, "excused": [], "is_whole": False, "lacks_results": True}
        self._conclude(session, order)
        # This result keeps pytest's own loop from running.
        return True

    def _conclude(self, session: pytest.Session, order: dict[str, Any]) -> None:
        config = session.config
        project_root = self._start["project_root"]
        replay = Replay(session, self._console, self._detached_hooks, order, project_root)
        self._replay = replay
        if not order["is_whole"]:
            coverage.disable_floor(config)
        if not order["is_whole"] or order["lacks_results"] or not replay.has_all_worker_output:
            options.override(config.option, options.KEEP_SNAPSHOTS)

        self._prepare_project_hooks(config, replay)
        # Under xdist, a worker's exit code and variables have no effect, so only other projects need these steps.
        if not self._project_options.uses_xdist:
            detached_files = self._detached_hooks.files()
            self._file_guard.watch({file for file in detached_files if not project_hooks.is_xdist_aware(file)})
            replay.snapshot_conftest_variables(project_hooks.files_with_session_end_hooks(config) | detached_files)
            self._worker_failures = examine_session_failures(replay, self._console)

        replay.run(self._registry)
        if self._role["writes_reports"]:
            benchmark.join_json(config, replay.workers)
        coverage.add_worker_data(config, replay.workers, project_root)

    def _prepare_project_hooks(self, config: pytest.Config, replay: Replay) -> None:
        """Decides which detached hooks take part in the replay, now that the number of workers is known."""
        has_called_start_hooks = self._role["live_parts"] > 1
        if replay.has_several_workers:
            replay.import_conftests()
            self._detached_hooks.call("pytest_configure", config=config)
            self._detached_hooks.detach_session_hooks()
            self._detached_hooks.drop_unneeded_result_hooks()
        elif not has_called_start_hooks:
            # These hooks have seen the whole session in the only worker. Called here as well, they would overwrite
            # that worker's results with empty ones.
            self._detached_hooks.drop_all()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_runtestloop")
    def pytest_check_coverage_floor(self, session: pytest.Session) -> Generator[None, Any, None]:
        yield
        # pytest-cov signals a total below its floor by counting one more failed test.
        if self._replay and coverage.floor(session.config) and session.testsfailed > self._replay.failed_report_count:
            self._add_problem("coverage", coverage.below_floor_message(session.config))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._replay:
            self._replay.call_detached_sessionfinish(exitstatus)

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int, config: pytest.Config) -> None:
        self._detached_hooks.call(
            "pytest_terminal_summary", terminalreporter=terminalreporter, exitstatus=exitstatus, config=config
        )

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        if self._replay:
            self._detached_hooks.call("pytest_unconfigure", config=config)

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._add_problem("session", one_line(f"a hook raised {excinfo.typename}: {excinfo.value}"))

    def _add_problem(self, fault_code: str, message: str, *, is_warning: bool = False) -> None:
        self._problems.append({"code": fault_code, "message": message, "is_warning": is_warning})

    def report_problems(self, exit_code: int) -> None:
        """Tells ci-run what is wrong with the session, apart from its red tests. `exit_code` is pytest's."""
        if self._replay is None:
            sys.exit(f"pytest ended with status {exit_code} before it heard any result")
        if self._file_guard.violation:
            self._add_problem("session", self._file_guard.violation)
        if not self._problems and not _follows_from_tests(exit_code, self._replay):
            self._add_problem("session", f"pytest ends with exit status {exit_code}: {_cause_of(exit_code)}")

        hook_error = self._detached_hooks.error or self._imports.first_conftest_failure
        if hook_error:
            message = f"its hooks could not judge all results together, so each worker's own stand: {hook_error}"
            self._add_problem("session", message, is_warning=True)
        for failure in self._worker_failures:
            if hook_error or not failure.is_superseded:
                self._add_problem("session", failure.message)
        self._channel.send("concluded", problems=self._problems)


def _follows_from_tests(exit_code: int, replay: Replay) -> bool:
    if exit_code == pytest.ExitCode.TESTS_FAILED:
        return bool(replay.failed_report_count)
    return exit_code in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


def _cause_of(exit_code: int) -> str:
    if exit_code == getattr(pytest.ExitCode, "MAX_WARNINGS_ERROR", None):
        return "there are more warnings than --max-warnings allows"
    return "a plugin or hook failed the session"
