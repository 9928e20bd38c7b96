"""Tells the project's code from installed code."""

from __future__ import annotations

import os
from os.path import abspath, dirname, join, realpath
from sys import _getframe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

with open(join(dirname(__file__), "settings.txt"), encoding="utf-8") as _settings:
    NOTE_DESCRIPTOR = int(_settings.readline())
    _ROOT = join(_settings.read(), "")

_STANDARD_LIBRARY = join(dirname(os.__file__), "")
_paths: dict[str, str | None] = {}


def is_installed(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or "/site-packages" in path or "/dist-packages" in path


def is_third_party(path: str) -> bool:
    """For a file that is not the project's."""
    return "-packages/" in path or not path.startswith(("<", _STANDARD_LIBRARY))


def path_of(name: str) -> str | None:
    """The absolute path of a file or folder of the project, or None for anything else."""
    try:
        return _paths[name]
    except KeyError:
        path = _paths[name] = _find_path(name)
        return path


def _find_path(name: str) -> str | None:
    if name.startswith("<") or is_installed(name):
        return None
    try:
        path = abspath(name)
        if not join(path, "").startswith(_ROOT):
            path = realpath(path)
    except Exception:  # A test may have replaced a function of `os` with one that raises anything.
        return None
    return path if join(path, "").startswith(_ROOT) and not is_installed(path) else None


def source_of(filename: str) -> str | None:
    """Like `path_of`, but only for Python source. Templates are compiled under the names of their files too."""
    return path_of(filename) if filename.endswith(".py") else None


def caller(depth: int) -> FrameType | None:
    """The frame that many levels above the caller's, or None if C code is there."""
    try:
        return _getframe(depth + 1)
    except ValueError:
        return None


def module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
