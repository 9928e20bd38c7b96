"""From the command line to a session: the hooks that must be in place before any conftest is imported."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import cov, options
from .channel import Channel
from .collection import Collection
from .conftests import Imports
from .console import Console
from .logs import BoundedLogs
from .metrics import Metrics
from .outcome import one_line
from .timing import SharedClock
from .worker import Worker


def serve(channel: Channel, start: dict[str, Any], settings: dict[str, Any]) -> int:
    # One missing path would make pytest refuse them all. Here it yields no test, and ci-run names its entry.
    paths = [os.path.join(".", path) if path[:1] in "-@" else path for path in start["paths"] if os.path.exists(path)]
    if start["paths"] and not paths:
        start = {**start, "exclude": [""]}
    sys.argv += paths
    return int(pytest.main(plugins=[Startup(channel, start, settings)]))


class Startup:
    def __init__(self, channel: Channel, start: dict[str, Any], settings: dict[str, Any]) -> None:
        self._channel, self._start, self._settings = channel, start, settings
        self._console = Console()
        self._imports = Imports(channel, self._console, Path.cwd(), start["exclude"])
        self._collected = False

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            self._refuse(outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, None]:
        early = early_config.known_args_namespace
        if not self._start["interactive"] and getattr(early, "capture", "no") != "no":
            self._console.refuse_input()
        options.neutralise(early)
        self._imports.guard_conftests(early_config.pluginmanager)
        cov.measure_apart(early, self._settings["coverage"])
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        options.neutralise(config.option)
        options.separate_files(config, self._settings["folder"])
        outcome = yield
        if outcome.excinfo and isinstance(outcome.excinfo[1], pytest.UsageError):
            self._refuse(outcome.excinfo[1])

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if config.option.collectonly:
            raise pytest.UsageError("--collect-only would run no test; `ci-run plan --json` lists the tests")
        options.forget_last_run(config)
        self._console.take_over(config)
        clock = SharedClock()
        collection = Collection(self._imports, self._console, self._start)
        worker = Worker(self._channel, self._console, collection, clock)
        for plugin in (self._console, clock, collection, worker, BoundedLogs(config), Metrics()):
            config.pluginmanager.register(plugin, f"ci-run-{type(plugin).__name__.lower()}")

    def pytest_collection_finish(self) -> None:
        self._collected = True

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if not self._collected:
            self._imports.give_up("", one_line(f"{excinfo.typename}: {excinfo.value}"), skipped=False)

    def _refuse(self, error: BaseException) -> None:
        text = "; ".join(map(str, error.args)) or repr(error)
        # argparse puts its usage line before the cause.
        self._channel.send("misconfigured", reason="pytest: " + text.split(": error: ", 1)[-1].split("\n  inifile:")[0])
