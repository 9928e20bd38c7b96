"""Finds the hooks that the project itself wrote, and decides whether they expect workers.

A hook whose code mentions xdist or its workers is "xdist-aware", and is called as xdist would call it. Any other is a
"single-process" hook: it assumes that its own process runs every test.
"""

from __future__ import annotations

import inspect
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import pytest

from . import hooks

MENTIONS_XDIST = re.compile(r"xdist|workerinput|workeroutput|worker_id", re.IGNORECASE)


def project_file(hook: Any) -> str | None:
    """Returns the file that defines the hook, or None for a hook of pytest, ci-run or an installed plugin."""
    if hooks.package_of(hook) in ("_pytest", hooks.OUR_PACKAGE):
        return None
    code = getattr(inspect.unwrap(hook.function), "__code__", None)
    if code is None or not _belongs_to_project(code.co_filename):
        return None
    return str(code.co_filename)


def _belongs_to_project(file: str) -> bool:
    path = Path(file)
    if path.name == "conftest.py":
        return path.is_file()
    is_installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return not is_installed and Path.cwd() in path.parents and path.is_file()


@lru_cache(maxsize=None)
def source_of(file: str) -> str:
    return Path(file).read_text(encoding="utf-8", errors="replace")


def is_xdist_aware(file: str) -> bool:
    return bool(MENTIONS_XDIST.search(source_of(file)))


def is_single_process(hook: Any) -> bool:
    """Whether the project wrote this hook for a session that has no workers."""
    file = project_file(hook)
    if file is None or is_xdist_aware(file):
        return False
    return not _function_mentions_xdist(hook.function, visited=set())


def _function_mentions_xdist(function: Any, visited: set[object]) -> bool:
    """Also searches the project's helpers that the function calls, such as an `is_main_process` in another file."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not inspect.isfunction(function) or function in visited:
        return False
    code = function.__code__
    if not _belongs_to_project(code.co_filename):
        return False
    visited.add(function)

    names_and_constants = " ".join(map(str, (*code.co_names, *code.co_consts)))
    if MENTIONS_XDIST.search(names_and_constants):
        return True
    return any(_function_mentions_xdist(helper, visited) for helper in _helpers_of(function))


def _helpers_of(function: Any) -> list[Any]:
    """Returns the functions that this one may call, as `helper()` or as `module.helper()`."""
    names = function.__code__.co_names
    global_values = [function.__globals__.get(name) for name in names]
    modules = filter(inspect.ismodule, global_values)
    module_members = [vars(module).get(name) for module in modules for name in names]
    return [value for value in global_values + module_members if inspect.isfunction(value)]


def loaded_conftests(config: pytest.Config) -> list[str]:
    return sorted(str(module.__file__) for module in config.pluginmanager._conftest_plugins if module.__file__)


def files_with_session_end_hooks(config: pytest.Config) -> set[str]:
    files = map(project_file, hooks.implementations(config, *hooks.SESSION_END_HOOKS))
    return {file for file in files if file}


def files_with_single_process_cleanup(config: pytest.Config) -> set[str]:
    """Returns the files whose hooks run after the tests and assume that this process has run them all."""
    final_hooks = hooks.implementations(config, *hooks.SESSION_END_HOOKS, "pytest_unconfigure")
    return {str(project_file(hook)) for hook in final_hooks if is_single_process(hook)}
