"""How a worker becomes a share of the controller's session, with the identity that xdist would give it."""

from __future__ import annotations

import os
import socket
import sys
from typing import Any

import pytest

from . import hooks, plain_data

WORKER_VARIABLE = "PYTEST_XDIST_WORKER"


class Membership:
    def __init__(self, start: dict[str, Any]) -> None:
        role = start["role"]
        # A process that only lists tests has no controller, and stands in for the first worker.
        self._address: str | None = role.get("controller")
        self._part_count: int = start["part_count"]
        self._welcome: dict[str, Any] | None = None
        self.project_root: str = start["project_root"]
        # When the first process of this session started.
        self.began: float = start["began"]
        self.name = f"gw{role.get('part', 0)}"
        os.environ[WORKER_VARIABLE] = self.name
        os.environ["PYTEST_XDIST_WORKER_COUNT"] = str(self._part_count)
        os.environ["PYTEST_XDIST_TESTRUNUID"] = start["run_id"]

    @property
    def has_controller(self) -> bool:
        return self._welcome is not None

    @property
    def controller_listens(self) -> bool:
        return self._welcome is not None and bool(self._welcome["listens"])

    def meet_controller(self) -> bool:
        """Waits until the controller has started its session. Says whether that gave this process new variables."""
        address, self._address = self._address, None
        if address is None:
            return False
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(None)
                connection.connect(address)
                connection.sendall(plain_data.encode(self.name))
                with connection.makefile("rb") as answer:
                    welcome = plain_data.read(answer)
        except (OSError, EOFError):
            # The controller has died, which ci-run reports. Alone, this process may meet the cause and name it.
            return False
        self._welcome = welcome
        self.began = min(self.began, welcome["began"])
        # Under xdist a worker inherits what the controller set. What is the worker's own stays.
        inherited = {
            name: value for name, (before, value) in welcome["variables"].items() if os.environ.get(name) == before
        }
        os.environ.update(inherited)
        return bool(inherited)

    def join(self, config: Any) -> None:
        self.meet_controller()
        if self._welcome is not None:
            config.workerinput = self._welcome["workerinput"]
            config.workeroutput = {}
            config.option.basetemp = self._welcome["basetemp"]

    def hide_from_worker_only_plugins(self, config: pytest.Config) -> None:
        """Lets those plugins configure themselves as in a session with no workers."""
        for hook in hooks.implementations(config, "pytest_configure"):
            package = hooks.package_of(hook)
            # inline-snapshot rewrites test files, which several parts must not do at once.
            if package in hooks.WORKER_ONLY_PLUGINS and (package != "inline_snapshot" or self._part_count == 1):
                hook.function = self._without_identity(config, hook.function)

    def _without_identity(self, config: Any, function: Any) -> Any:
        def configure(*arguments: object) -> object:
            del os.environ[WORKER_VARIABLE]
            workerinput = vars(config).pop("workerinput", None)
            try:
                return function(*arguments)
            finally:
                os.environ[WORKER_VARIABLE] = self.name
                if workerinput is not None:
                    config.workerinput = workerinput

        return configure


def keep_reruns_local() -> None:
    """pytest-rerunfailures would call the controller over TCP, which a part with its own network cannot reach."""
    plugin: Any = sys.modules.get("pytest_rerunfailures")
    if plugin:
        plugin.HAS_PYTEST_HANDLECRASHITEM = False
