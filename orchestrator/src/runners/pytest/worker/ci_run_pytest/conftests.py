"""Tells ci-run what is being imported and what cannot be, and confines a broken conftest to its folder."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from .channel import Channel
from .console import Console
from .outcome import one_line


def lineage(node: str) -> list[str]:
    """A file or folder, and the folders above it, up to "" for the whole suite."""
    names = node.split("/")
    return ["/".join(names[:count]) for count in range(len(names) + 1)]


class Imports:
    def __init__(self, channel: Channel, console: Console, root: Path, excluded: list[str]) -> None:
        self._channel, self._console, self._root = channel, console, root
        self._unusable = {node.rstrip("/") for node in excluded}
        self._current: str | None = None
        self.first_failure: str | None = None

    def folder(self, path: Path) -> str:
        """The name of a folder or file; one outside the root counts as the whole suite."""
        return path.relative_to(self._root).as_posix() if self._root in path.parents else ""

    def is_unusable(self, node: str) -> bool:
        return bool(self._unusable) and not self._unusable.isdisjoint(lineage(node))

    def announce(self, node: str | None) -> None:
        if node != self._current:
            self._current = node
            self._channel.send("importing", node=node)

    def give_up(self, node: str, reason: str, skipped: bool) -> None:
        if not self.is_unusable(node):
            self._unusable.add(node)
            self._channel.send("unusable", node=node, skipped=skipped, reason=reason)

    def note_skip(self, file: str, reason: str) -> None:
        """Unlike `give_up`, leaves the file's other tests runnable."""
        if not self.is_unusable(file):
            self._channel.send("unusable", node=file, skipped=True, reason=reason)

    def guard_conftests(self, manager: Any, may_work_now: Callable[[], bool]) -> None:
        """No hook surrounds a conftest's import, and pytest gives up on the whole suite if an early one fails."""
        import_conftest = manager._importconftest
        loaded: dict[Path, ModuleType] = {}

        def load(*args: object, **kwargs: object) -> Any:
            try:
                return import_conftest(*args, **kwargs)
            except Exception:
                if not may_work_now():
                    raise
            return import_conftest(*args, **kwargs)

        def guarded(path: Path, *args: object, **kwargs: object) -> ModuleType:
            if path not in loaded:
                loaded[path] = ModuleType("conftest")
                folder, outer = self.folder(path.parent), self._current
                if not self.is_unusable(folder):
                    self.announce(folder)
                    try:
                        loaded[path] = load(path, *args, **kwargs)
                    except (Exception, SystemExit, pytest.skip.Exception, pytest.fail.Exception) as error:
                        self._conftest_failed(path, folder, error)
                    self.announce(outer)
            return loaded[path]

        manager._importconftest = guarded

    def _conftest_failed(self, path: Path, folder: str, error: BaseException) -> None:
        if type(error).__name__ == "ConftestImportFailure":
            error = error.__cause__ or error
        if isinstance(error, (pytest.skip.Exception, getattr(sys.modules.get("unittest"), "SkipTest", ()))):
            self.give_up(folder, one_line(str(error)), skipped=True)
            return
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(path):
            frames = frames.tb_next
        self._console.write(f"cannot import {path}\n" + "".join(traceback.format_exception(type(error), error, frames)))
        reason = one_line(f"{type(error).__name__}: {error}")
        self.first_failure = self.first_failure or f"cannot import {path}: {reason}"
        self.give_up(folder, reason, skipped=False)
