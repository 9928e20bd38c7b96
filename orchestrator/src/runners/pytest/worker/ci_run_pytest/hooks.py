"""Sorts the hooks that act on a whole session by who wrote them, and for which kind of session."""

from __future__ import annotations

import inspect
import re
import sys
import traceback
from functools import lru_cache
from pathlib import Path
from typing import Any

import pytest

SESSION_END = ("pytest_sessionfinish", "pytest_terminal_summary")
EACH_RESULT = (
    "pytest_runtest_logstart",
    "pytest_runtest_logreport",
    "pytest_runtest_logfinish",
    "pytest_collectreport",
    "pytest_warning_recorded",
)

# These plugins keep all their results in the process that runs the tests. In what they took for an xdist worker, the
# first two would turn themselves off, and the last would call a server of its own in the controller.
WORKER_ONLY_PLUGINS = ("pytest_benchmark", "inline_snapshot", "pytest_retry")

KNOWS_OF_WORKERS = re.compile(r"xdist|workerinput|workeroutput|worker_id", re.IGNORECASE)


def package_of(hook: Any) -> str:
    return str(getattr(hook.function, "__module__", "")).partition(".")[0]


def _caller(config: pytest.Config, name: str) -> Any:
    """In older versions of pytest, `config.hook` gives plain functions for some hooks."""
    return getattr(config.pluginmanager.hook, name)


def implementations(config: pytest.Config, name: str) -> list[Any]:
    return list(_caller(config, name).get_hookimpls())


def detach(config: pytest.Config, name: str, hook: Any) -> None:
    """pytest no longer calls this one implementation."""
    _caller(config, name)._hookimpls.remove(hook)


def call(config: pytest.Config, name: str, hooks: list[Any], **arguments: object) -> None:
    """Calls only these implementations."""
    _caller(config, name)._hookexec(name, hooks, arguments, False)


def project_file(hook: Any) -> str | None:
    """The file of a hook that the project wrote; None for one of pytest, ci-run or an installed plugin."""
    if package_of(hook) in ("_pytest", __package__):
        return None
    code = getattr(inspect.unwrap(hook.function), "__code__", None)
    return code.co_filename if code and _is_of_project(code.co_filename) else None


def _is_of_project(file: str) -> bool:
    path = Path(file)
    if path.name == "conftest.py":
        return path.is_file()
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not is_installed and Path.cwd() in path.parents and path.is_file()


@lru_cache(maxsize=None)
def text_of(file: str) -> str:
    return Path(file).read_text(encoding="utf-8", errors="replace")


def knows_of_workers(file: str) -> bool:
    return bool(KNOWS_OF_WORKERS.search(text_of(file)))


def is_for_one_process(hook: Any) -> bool:
    """Whether the project wrote this hook for a session that has no workers."""
    file = project_file(hook)
    return file is not None and not knows_of_workers(file) and not _asks_about_workers(hook.function, set())


def _asks_about_workers(function: Any, seen: set[object]) -> bool:
    """Follows a function into the project's helpers that it calls, such as an `is_main_process` in another file."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not inspect.isfunction(function) or function in seen or not _is_of_project(function.__code__.co_filename):
        return False
    seen.add(function)
    code = function.__code__
    if KNOWS_OF_WORKERS.search(" ".join(map(str, (*code.co_names, *code.co_consts)))):
        return True
    named = [function.__globals__.get(name) for name in code.co_names]
    named += [vars(module).get(name) for module in named if inspect.ismodule(module) for name in code.co_names]
    return any(_asks_about_workers(helper, seen) for helper in named if inspect.isfunction(helper))


def files_for_one_process(config: pytest.Config) -> set[str]:
    """Those whose hooks end a session and take it for the whole one."""
    ending = [hook for name in (*SESSION_END, "pytest_unconfigure") for hook in implementations(config, name)]
    return {str(project_file(hook)) for hook in ending if is_for_one_process(hook)}


def other_loops(config: pytest.Config) -> list[str]:
    """The plugins, apart from pytest's and ours, that have a say in the loop over all tests."""
    packages = map(package_of, implementations(config, "pytest_runtestloop"))
    return sorted(set(packages) - {"_pytest", "pytest_cov", __package__})


def conftests(config: pytest.Config) -> list[str]:
    return sorted(str(module.__file__) for module in config.pluginmanager._conftest_plugins if module.__file__)


def files_with_session_end(config: pytest.Config) -> set[str]:
    found = {project_file(hook) for name in SESSION_END for hook in implementations(config, name)}
    return {file for file in found if file}


def has_listeners(config: pytest.Config) -> bool:
    """Whether any plugin would do something with the reports of all workers."""
    for name in (*SESSION_END, *EACH_RESULT, "pytest_testnodedown"):
        for hook in implementations(config, name):
            if hook.function.__module__ == "_pytest.junitxml":
                return True
            if package_of(hook) in ("_pytest", "xdist", __package__, *WORKER_ONLY_PLUGINS):
                continue
            # A hook for one process has heard each result in a worker already.
            if name not in EACH_RESULT or not is_for_one_process(hook):
                return True
    return False


class Detached:
    """Hooks that the controller calls itself, or not at all, because they may need what only a worker has."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._hooks: dict[str, list[Any]] = {}
        # Why they cannot work in this process, once that is known.
        self.failure: str | None = None

    def take(self, name: str, hook: Any) -> None:
        detach(self._config, name, hook)
        self._hooks.setdefault(name, []).append(hook)

    def files(self) -> set[str]:
        return {str(project_file(hook)) for hooks in self._hooks.values() for hook in hooks}

    def drop_all(self) -> None:
        self._hooks.clear()

    def keep_listeners(self) -> None:
        """A file with no hook for the session's end has no use for hearing each result a second time."""
        ending = {project_file(hook) for name in SESSION_END for hook in self._hooks.get(name, [])}
        for name in EACH_RESULT:
            self._hooks[name] = [hook for hook in self._hooks.get(name, []) if project_file(hook) in ending]

    def call(self, name: str, **arguments: object) -> None:
        """Lets a deliberate verdict through, such as `assert` or `pytest.exit`."""
        hooks = self._hooks.get(name)
        if not hooks or self.failure:
            return
        try:
            call(self._config, name, hooks, **arguments)
        except (AssertionError, pytest.exit.Exception):
            raise
        except Exception as error:
            traceback.print_exc(file=sys.stdout)
            self.failure = f"the project's {name} raised {type(error).__name__}: {error}"
