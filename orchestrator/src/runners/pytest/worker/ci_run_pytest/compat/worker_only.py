"""Plugins that keep all their results in the process that runs the tests, and so must not notice xdist's contract."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import pytest

from ..session import hooks
from .xdist_stand_in import WORKER_ID_VARIABLE

# In an xdist worker, pytest-benchmark and inline-snapshot would turn themselves off, and pytest-retry would connect to
# a server of its own in the controller.
PACKAGES = ("pytest_benchmark", "inline_snapshot", "pytest_retry")


def unregister_in_controller(config: pytest.Config) -> None:
    for plugin in config.pluginmanager.get_plugins():
        package = getattr(plugin, "__name__", "").partition(".")[0]
        if package in PACKAGES:
            config.pluginmanager.unregister(plugin)


def hide_worker_identity(config: pytest.Config, worker_id: str, part_count: int) -> None:
    """Lets these plugins configure themselves as in a session that has no workers."""
    for hook in hooks.implementations(config, "pytest_configure"):
        package = hooks.package_of(hook)
        # inline-snapshot rewrites test files, which several parts must not do at once.
        if package == "inline_snapshot" and part_count != 1:
            continue
        if package in PACKAGES:
            hook.function = _without_identity(hook.function, config, worker_id)


def _without_identity(function: Callable[..., object], config: Any, worker_id: str) -> Callable[..., object]:
    def configure(*arguments: object) -> object:
        del os.environ[WORKER_ID_VARIABLE]
        workerinput = vars(config).pop("workerinput", None)
        try:
            return function(*arguments)
        finally:
            os.environ[WORKER_ID_VARIABLE] = worker_id
            if workerinput is not None:
                config.workerinput = workerinput

    return configure
