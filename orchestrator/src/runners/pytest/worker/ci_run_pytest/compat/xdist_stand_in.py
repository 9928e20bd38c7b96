"""pytest-xdist: provides the hooks, fixtures and functions that plugins and conftests expect, if it is not loaded."""

from __future__ import annotations

import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

import pytest

# The environment variables by which xdist identifies a worker.
WORKER_ID_VARIABLE = "PYTEST_XDIST_WORKER"
WORKER_COUNT_VARIABLE = "PYTEST_XDIST_WORKER_COUNT"
RUN_ID_VARIABLE = "PYTEST_XDIST_TESTRUNUID"


class XdistHookSpecs:
    """Declares xdist's hooks, because pytest rejects a plugin that implements an unknown hook."""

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


class XdistStandIn:
    """The plugin that is registered under the name "xdist"."""

    def __init__(self) -> None:
        # A test may clear the environment, so read these now.
        self._worker_id = os.environ.get(WORKER_ID_VARIABLE, "master")
        self._run_id = os.environ.get(RUN_ID_VARIABLE, "")
        self._has_fake_module = False

    @pytest.fixture(scope="session")
    def worker_id(self) -> str:
        return self._worker_id

    @pytest.fixture(scope="session")
    def testrun_uid(self) -> str:
        return self._run_id

    def install_fake_module(self) -> None:
        """Makes `import xdist` work, because a conftest that finds the plugin may go on to import it."""
        module: Any = ModuleType("xdist")
        module.__version__ = "3.0.0"
        module.is_xdist_worker = _is_worker
        module.is_xdist_controller = _is_controller
        module.is_xdist_master = _is_controller
        module.get_xdist_worker_id = lambda request_or_session: self._worker_id
        sys.modules["xdist"] = module
        self._has_fake_module = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """Removes the fake module. Test files must find that xdist is not installed, as they do under plain pytest."""
        if self._has_fake_module:
            sys.modules.pop("xdist", None)


def _is_worker(request_or_session: Any) -> bool:
    return hasattr(request_or_session.config, "workerinput")


def _is_controller(request_or_session: Any) -> bool:
    return not _is_worker(request_or_session)


def install(config: pytest.Config) -> None:
    plugins = config.pluginmanager
    if plugins.has_plugin("xdist"):
        return
    configure_node = getattr(config.hook, "pytest_configure_node", None)
    has_hook_specs = configure_node and configure_node.has_spec()
    if not has_hook_specs:
        plugins.add_hookspecs(XdistHookSpecs)
    vars(config.option).setdefault("dist", "no")
    vars(config.option).setdefault("numprocesses", None)

    stand_in = XdistStandIn()
    if "xdist" not in sys.modules and importlib.util.find_spec("xdist") is None:
        stand_in.install_fake_module()
    # Undo `-p no:xdist`. Plugins should still act as under xdist, because several processes share the session.
    plugins._name2plugin.pop("xdist", None)
    plugins.register(stand_in, "xdist")
