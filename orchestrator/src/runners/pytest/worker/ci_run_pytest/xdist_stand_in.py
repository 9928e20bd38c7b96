"""The hooks, fixtures and functions that plugins and conftests expect of pytest-xdist, where it is not loaded."""

from __future__ import annotations

import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

import pytest


class Hooks:
    @pytest.hookspec
    def pytest_xdist_setupnodes(self, config: Any, specs: Any) -> None: ...

    @pytest.hookspec
    def pytest_xdist_newgateway(self, gateway: Any) -> None: ...

    @pytest.hookspec
    def pytest_configure_node(self, node: Any) -> None: ...

    @pytest.hookspec
    def pytest_testnodeready(self, node: Any) -> None: ...

    @pytest.hookspec
    def pytest_testnodedown(self, node: Any, error: Any) -> None: ...

    @pytest.hookspec
    def pytest_xdist_node_collection_finished(self, node: Any, ids: Any) -> None: ...

    @pytest.hookspec(firstresult=True)
    def pytest_xdist_make_scheduler(self, config: Any, log: Any) -> None: ...

    @pytest.hookspec(firstresult=True)
    def pytest_xdist_auto_num_workers(self, config: Any) -> None: ...

    @pytest.hookspec(firstresult=True)
    def pytest_handlecrashitem(self, crashitem: Any, report: Any, sched: Any) -> None: ...


class StandIn:
    def __init__(self) -> None:
        # Read now, since a test may clear the environment.
        self._worker = os.environ.get("PYTEST_XDIST_WORKER", "master")
        self._run = os.environ.get("PYTEST_XDIST_TESTRUNUID", "")
        self._module: ModuleType | None = None

    @pytest.fixture(scope="session")
    def worker_id(self) -> str:
        return self._worker

    @pytest.fixture(scope="session")
    def testrun_uid(self) -> str:
        return self._run

    def lend_module(self) -> None:
        """A conftest that finds the plugin may go on to import it."""
        module: Any = ModuleType("xdist")
        module.__version__ = "3.0.0"
        module.is_xdist_worker = _is_worker
        module.is_xdist_controller = module.is_xdist_master = lambda holder: not _is_worker(holder)
        module.get_xdist_worker_id = lambda holder: self._worker
        self._module = sys.modules["xdist"] = module

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """Test files must find that xdist is not installed, as they do under plain pytest."""
        if self._module is not None:
            sys.modules.pop("xdist", None)


def _is_worker(request_or_session: Any) -> bool:
    return hasattr(request_or_session.config, "workerinput")


def install(config: pytest.Config) -> None:
    plugins = config.pluginmanager
    if plugins.has_plugin("xdist"):
        return
    known = getattr(config.hook, "pytest_configure_node", None)
    if not (known and known.has_spec()):
        plugins.add_hookspecs(Hooks)
    for name, value in {"dist": "no", "numprocesses": None}.items():
        vars(config.option).setdefault(name, value)
    stand_in = StandIn()
    if "xdist" not in sys.modules and importlib.util.find_spec("xdist") is None:
        stand_in.lend_module()
    # Undoes `-p no:xdist`. Plugins are right to act as under xdist, since several processes share the session.
    plugins._name2plugin.pop("xdist", None)
    plugins.register(stand_in, "xdist")
