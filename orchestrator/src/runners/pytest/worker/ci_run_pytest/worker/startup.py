"""Starts a worker's pytest session: adjusts the options before any conftest is imported, then registers our plugins."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..base import recorder
from ..base.channel import Channel
from ..base.masking import Mask
from ..compat import coverage, rerunfailures, worker_only, xdist_stand_in
from ..session import options, results_file
from ..session.console import Console
from ..session.imports import Imports
from ..session.reasons import reason_of_exception
from ..session.usage_errors import report_usage_error
from .collection import Collection
from .controller_link import ControllerLink
from .fixture_timer import SharedFixtureTimer
from .junit_properties import JunitProperties
from .log_limit import LogLimit
from .metrics import Metrics
from .recorded_scopes import RecordedScopes
from .run_loop import RunLoop
from .selection import Selection
from .session_end import SessionEnd


def run_worker(channel: Channel, start: dict[str, Any]) -> int:
    """Returns the process's exit code. `start` is the first order from ci-run."""
    try:
        return int(pytest.main(plugins=[Startup(channel, start)]))
    finally:
        recorder.stop_driving()


class Startup:
    """The one plugin that a worker passes to `pytest.main`. Its hooks are in the order in which pytest calls them."""

    def __init__(self, channel: Channel, start: dict[str, Any]) -> None:
        self._channel = channel
        self._start = start
        self._console = Console()
        self._imports = Imports(channel, self._console, Path.cwd(), start["exclude"])
        self._controller = ControllerLink(start)
        self._project_options = options.ProjectOptions()
        self._session_checks: list[str] = []
        self._project_writes_junit = False
        self._has_collected = False

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            report_usage_error(self._channel, outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, None]:
        early_options = early_config.known_args_namespace
        self._project_options = options.ProjectOptions.read(early_options)
        if self._project_options.captures_output and not self._start["interactive"]:
            self._console.emulate_capture()
        options.apply_common_overrides(early_options)
        coverage.redirect_data_file(early_options, self._start["folder"])
        # Under xdist, a conftest may rely on environment variables that the controller has set, so wait for those.
        # Otherwise both processes import their conftests in parallel, and a worker waits only if an import fails.
        if self._project_options.uses_xdist:
            self._controller.connect()
        self._imports.guard_conftests(early_config.pluginmanager, should_retry=self._controller.connect)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        recorder.leave("search", "")
        self._project_options = options.ProjectOptions.read(config.option)
        self._project_writes_junit = bool(getattr(config.option, "xmlpath", None))
        self._disable_once_per_session_work(config)
        xdist_stand_in.install(config)
        self._controller.configure_as_xdist_worker(config)
        worker_only.hide_worker_identity(config, self._controller.worker_id, self._start["part_count"])
        if self._start["role"].get("own_network"):
            rerunfailures.keep_reruns_local()
        outcome = yield
        if outcome.excinfo and isinstance(outcome.excinfo[1], pytest.UsageError):
            report_usage_error(self._channel, outcome.excinfo[1])

    def _disable_once_per_session_work(self, config: pytest.Config) -> None:
        """Turns off the checks and the output that the controller handles for the whole session."""
        if coverage.floor(config):
            self._session_checks.append("coverage floor")
        if options.has_warning_limit(config):
            self._session_checks.append("warning limit")
        options.apply_common_overrides(config.option)
        options.override(config.option, options.KEEP_FOLDERS)
        options.override(config.option, options.NO_WARNING_LIMIT)
        options.redirect_log_file(config, os.path.join(self._start["folder"], results_file.LOG_FILE_NAME))
        coverage.measure_only(config)

    @pytest.hookimpl(tryfirst=True, specname="pytest_configure")
    def pytest_configure_early(self, config: pytest.Config) -> None:
        # Plugins write no report files in an xdist worker. But a process without a controller has no `workerinput`,
        # so they would mistake it for a whole run.
        if not self._controller.is_connected:
            options.override(config.option, options.NO_REPORT_FILES)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if config.option.collectonly:
            raise pytest.UsageError("--collect-only would run no test; `ci-run plan --json` lists the tests")
        options.disable_last_run_cache(config)
        self._console.attach(config)
        for name, plugin in self._create_plugins(config).items():
            config.pluginmanager.register(plugin, f"ci-run-{name}")

    def _create_plugins(self, config: pytest.Config) -> dict[str, object]:
        """Returns the plugins by name. Their order here decides the order in which pytest calls their hooks."""
        mask = Mask(self._start["secrets"])
        fixture_timer = SharedFixtureTimer()
        collection = Collection(self._imports, self._console, self._start)
        results = results_file.Recorder(config, self._start["folder"], mask)
        junit_properties = JunitProperties(config, project_writes_junit=self._project_writes_junit)
        selection = Selection(
            channel=self._channel,
            start=self._start,
            collection=collection,
            mask=mask,
            dist=self._project_options.dist,
            session_checks=self._session_checks,
        )
        session_end = SessionEnd(
            channel=self._channel,
            console=self._console,
            selection=selection,
            recorder=results,
            junit_properties=junit_properties,
            controller=self._controller,
            uses_xdist=self._project_options.uses_xdist,
        )
        recorded_scopes = RecordedScopes()
        run_loop = RunLoop(
            config=config,
            channel=self._channel,
            console=self._console,
            selection=selection,
            fixture_timer=fixture_timer,
            recorder=results,
            junit_properties=junit_properties,
            session_end=session_end,
            recorded_scopes=recorded_scopes,
            is_rank=self._start["rank"] is not None,
        )
        plugins = {
            "console": self._console,
            "fixture-timer": fixture_timer,
            "collection": collection,
            "selection": selection,
            "recorder": results,
            "junit-properties": junit_properties,
            "run-loop": run_loop,
            "session-end": session_end,
            "log-limit": LogLimit(config),
            "metrics": Metrics(),
        }
        if recorder.is_recording():
            plugins["recorded-scopes"] = recorded_scopes
        return plugins

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, None]:
        self._has_collected = True
        yield

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """An internal error before the end of collection counts as a failed import of the whole suite."""
        if not self._has_collected:
            self._imports.mark_failed("", reason_of_exception(excinfo.value))
