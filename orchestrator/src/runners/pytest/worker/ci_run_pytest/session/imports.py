"""Tells ci-run what is being imported and what cannot be, and confines a broken conftest to its folder.

As in the worker protocol, a "node" is the path of a file or folder relative to the root, or "" for the whole suite.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from ..base.channel import Channel
from .console import Console
from .reasons import one_line, reason_of_exception


def with_ancestors(node: str) -> list[str]:
    """For "a/b.py", returns ["", "a", "a/b.py"]."""
    names = node.split("/")
    return ["/".join(names[:count]) for count in range(len(names) + 1)]


class Imports:
    """Tracks the node that is being imported, and the nodes that yield no tests."""

    def __init__(self, channel: Channel, console: Console, root: Path, excluded: list[str]) -> None:
        self._channel = channel
        self._console = console
        self._root = root
        self._unusable_nodes = {node.rstrip("/") for node in excluded}
        self._current_node: str | None = None
        self.first_conftest_failure: str | None = None

    def node_of(self, path: Path) -> str:
        """A path outside the root counts as the whole suite."""
        if self._root not in path.parents:
            return ""
        return path.relative_to(self._root).as_posix()

    def is_unusable(self, node: str) -> bool:
        """Whether the node, or a folder above it, is excluded, has failed to import or has skipped itself."""
        if not self._unusable_nodes:
            return False
        return not self._unusable_nodes.isdisjoint(with_ancestors(node))

    def announce(self, node: str | None) -> None:
        """Tells ci-run which node to blame if this process hangs or crashes now. None means that no import runs."""
        if node != self._current_node:
            self._current_node = node
            self._channel.send("importing", node=node)

    def mark_failed(self, node: str, reason: str) -> None:
        self._mark_unusable(node, reason, skipped=False)

    def mark_skipped(self, node: str, reason: str) -> None:
        self._mark_unusable(node, reason, skipped=True)

    def _mark_unusable(self, node: str, reason: str, *, skipped: bool) -> None:
        if not self.is_unusable(node):
            self._unusable_nodes.add(node)
            self._channel.send("unusable", node=node, skipped=skipped, reason=reason)

    def report_skipped_module(self, file: str, reason: str) -> None:
        """Unlike `mark_skipped`, this still lets the tests run that other collectors found in the file."""
        if not self.is_unusable(file):
            self._channel.send("unusable", node=file, skipped=True, reason=reason)

    def guard_conftests(self, plugin_manager: Any, should_retry: Callable[[], bool]) -> None:
        """Replaces each conftest that cannot be imported with an empty module, and marks its folder as unusable.

        pytest itself gives up on the whole suite if an early conftest fails. No hook surrounds a conftest's import,
        so this patches the plugin manager. A failed import is tried once more if `should_retry` returns True.
        """
        original_import = plugin_manager._importconftest
        modules: dict[Path, ModuleType] = {}

        def import_with_retry(*args: object, **kwargs: object) -> Any:
            try:
                return original_import(*args, **kwargs)
            except Exception:
                if not should_retry():
                    raise
            return original_import(*args, **kwargs)

        def guarded_import(path: Path, *args: object, **kwargs: object) -> ModuleType:
            if path in modules:
                return modules[path]
            modules[path] = ModuleType("conftest")
            folder = self.node_of(path.parent)
            if self.is_unusable(folder):
                return modules[path]

            enclosing_node = self._current_node
            self.announce(folder)
            try:
                modules[path] = import_with_retry(path, *args, **kwargs)
            except (Exception, SystemExit, pytest.skip.Exception, pytest.fail.Exception) as error:
                self._handle_conftest_error(path, folder, error)
            self.announce(enclosing_node)
            return modules[path]

        plugin_manager._importconftest = guarded_import

    def _handle_conftest_error(self, path: Path, folder: str, error: BaseException) -> None:
        if type(error).__name__ == "ConftestImportFailure":
            error = error.__cause__ or error
        unittest_skip = getattr(sys.modules.get("unittest"), "SkipTest", ())
        if isinstance(error, (pytest.skip.Exception, unittest_skip)):
            self.mark_skipped(folder, one_line(str(error)))
            return

        self._console.write(f"cannot import {path}\n{_traceback_from(path, error)}")
        reason = reason_of_exception(error)
        if self.first_conftest_failure is None:
            self.first_conftest_failure = f"cannot import {path}: {reason}"
        self.mark_failed(folder, reason)


def _traceback_from(file: Path, error: BaseException) -> str:
    """Formats the error without the frames of pytest and importlib that led to the file."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != str(file):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
