"""Lists, removes and calls single hook implementations, which takes pluggy's private API.

Throughout this package, `hook_name` is a name such as "pytest_configure", and `hook` is one of its implementations.
"""

from __future__ import annotations

from typing import Any

import pytest

# The top-level package of our own hooks, as `package_of` returns it.
OUR_PACKAGE = __name__.partition(".")[0]

SESSION_END_HOOKS = ("pytest_sessionfinish", "pytest_terminal_summary")
PER_RESULT_HOOKS = (
    "pytest_runtest_logstart",
    "pytest_runtest_logreport",
    "pytest_runtest_logfinish",
    "pytest_collectreport",
    "pytest_warning_recorded",
)


def package_of(hook: Any) -> str:
    """Returns the top-level package that defines the hook."""
    module_name = str(getattr(hook.function, "__module__", ""))
    return module_name.partition(".")[0]


def _hook_caller(config: pytest.Config, hook_name: str) -> Any:
    """Avoids `config.hook`, which in older versions of pytest holds plain functions for some hooks."""
    return getattr(config.pluginmanager.hook, hook_name)


def implementations(config: pytest.Config, *hook_names: str) -> list[Any]:
    return [hook for hook_name in hook_names for hook in _hook_caller(config, hook_name).get_hookimpls()]


def detach(config: pytest.Config, hook_name: str, hook: Any) -> None:
    """Stops pytest from calling this one implementation. The rest of its plugin stays registered."""
    _hook_caller(config, hook_name)._hookimpls.remove(hook)


def call(config: pytest.Config, hook_name: str, hooks: list[Any], **arguments: object) -> None:
    """Calls only the given implementations."""
    stops_at_first_result = False
    _hook_caller(config, hook_name)._hookexec(hook_name, hooks, arguments, stops_at_first_result)
