"""Decides whether any plugin needs the reports of all workers. If none does, the workers need not save them."""

from __future__ import annotations

from typing import Any

import pytest

from ..session import hooks, project_hooks
from . import worker_only

PACKAGES_THAT_NEED_NO_REPLAY = ("_pytest", "xdist", hooks.OUR_PACKAGE, *worker_only.PACKAGES)


def any_plugin_needs_reports(config: pytest.Config) -> bool:
    for hook_name in (*hooks.SESSION_END_HOOKS, *hooks.PER_RESULT_HOOKS, "pytest_testnodedown"):
        if any(_needs_reports(hook_name, hook) for hook in hooks.implementations(config, hook_name)):
            return True
    return False


def _needs_reports(hook_name: str, hook: Any) -> bool:
    if hook.function.__module__ == "_pytest.junitxml":
        return True
    if hooks.package_of(hook) in PACKAGES_THAT_NEED_NO_REPLAY:
        return False
    # A single-process hook has already received each result in a worker.
    is_done_in_worker = hook_name in hooks.PER_RESULT_HOOKS and project_hooks.is_single_process(hook)
    return not is_done_in_worker
