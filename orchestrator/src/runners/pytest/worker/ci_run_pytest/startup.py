"""From the command line to a worker's session: the hooks that must be in place before any conftest is imported."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import cov, joining, options, results, xdist_stand_in
from .channel import Channel
from .collection import Collection
from .conftests import Imports
from .console import Console
from .logs import BoundedLogs
from .masking import Mask
from .metrics import Metrics
from .outcome import one_line
from .properties import Properties
from .selection import Selection
from .timing import SharedClock
from .worker import Worker


def serve(channel: Channel, start: dict[str, Any]) -> int:
    return int(pytest.main(plugins=[Startup(channel, start)]))


def refuse(channel: Channel, error: BaseException) -> None:
    text = "; ".join(map(str, error.args)) or repr(error)
    if error.__cause__ and str(error.__cause__) not in text:
        text += f": {error.__cause__}"
    # argparse puts its usage line before the cause.
    channel.send("misconfigured", reason="pytest: " + text.split(": error: ", 1)[-1].split("\n  inifile:")[0])


class Startup:
    def __init__(self, channel: Channel, start: dict[str, Any]) -> None:
        self._channel = channel
        self._start = start
        self._console = Console()
        self._imports = Imports(channel, self._console, Path.cwd(), start["exclude"])
        self._membership = joining.Membership(start)
        self._declared = options.Declared()
        self._gates: list[str] = []
        self._writes_junit = False
        self._collected = False

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            refuse(self._channel, outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, None]:
        early = early_config.known_args_namespace
        self._declared = options.Declared.read(early)
        if self._declared.captures_output and not self._start["interactive"]:
            self._console.refuse_input()
            self._console.capture.turn_on()
        options.neutralise(early)
        cov.measure_into(early, self._start["folder"])
        # Under xdist a conftest can rely on variables that the controller set. Otherwise the two import side by side.
        if self._declared.uses_xdist:
            self._membership.meet_controller()
        self._imports.guard_conftests(early_config.pluginmanager, may_work_now=self._membership.meet_controller)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        self._declared = options.Declared.read(config.option)
        self._writes_junit = bool(getattr(config.option, "xmlpath", None))
        self._leave_to_controller(config)
        xdist_stand_in.install(config)
        self._membership.join(config)
        self._membership.hide_from_worker_only_plugins(config)
        if self._start["role"].get("own_network"):
            joining.keep_reruns_local()
        outcome = yield
        if outcome.excinfo and isinstance(outcome.excinfo[1], pytest.UsageError):
            refuse(self._channel, outcome.excinfo[1])

    def _leave_to_controller(self, config: pytest.Config) -> None:
        """Turns off what must happen once for the whole session."""
        if cov.floor(config):
            self._gates.append("coverage floor")
        if options.has_warning_limit(config):
            self._gates.append("warning limit")
        options.neutralise(config.option)
        options.override(config.option, {**options.KEEP_FOLDERS, **options.NO_WARNING_LIMIT})
        options.redirect_log_file(config, os.path.join(self._start["folder"], results.LOG_FILE_NAME))
        cov.only_measure(config)

    @pytest.hookimpl(tryfirst=True, specname="pytest_configure")
    def pytest_configure_early(self, config: pytest.Config) -> None:
        # Plugins leave these files alone in a worker, but cannot tell a process with no controller from a whole run.
        if not self._membership.has_controller:
            options.override(config.option, options.NO_REPORT_FILES)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if config.option.collectonly:
            raise pytest.UsageError("--collect-only would run no test; `ci-run plan --json` lists the tests")
        options.forget_last_run(config)
        self._console.take_over(config)
        clock = SharedClock()
        collection = Collection(self._imports, self._console, self._start)
        recorder = results.Recorder(config, self._start["folder"], Mask(self._start["secrets"]))
        selection = Selection(self._channel, self._start, collection, self._declared.dist, self._gates)
        properties = Properties(config, self._writes_junit)
        worker = Worker(
            config,
            self._channel,
            self._console,
            selection,
            clock,
            recorder,
            properties,
            self._membership,
            self._declared.uses_xdist,
        )
        for plugin in (self._console, clock, collection, selection, recorder, properties, worker):
            config.pluginmanager.register(plugin, f"ci-run-{type(plugin).__name__.lower()}")
        config.pluginmanager.register(BoundedLogs(config), "ci-run-logs")
        config.pluginmanager.register(Metrics(), "ci-run-metrics")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, None]:
        self._collected = True
        yield

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if not self._collected:
            self._imports.give_up("", one_line(f"{excinfo.typename}: {excinfo.value}"), skipped=False)
