"""Keeps a hook that has seen only a share of the tests from deleting or rewriting the project's files.

For example, a hook that prunes unused golden files would also delete those that other workers' tests use.
"""

from __future__ import annotations

import inspect
import os
import subprocess
import sys
from pathlib import Path
from typing import Any


class ProtectedFileError(AssertionError):
    """Stops a hook before it touches a protected file."""


class FileGuard:
    """Intercepts file operations through a Python audit hook."""

    def __init__(self, project_root: str, session_start_time: float) -> None:
        self._root = Path(project_root)
        self._session_start_time = session_start_time
        self._watched_files: set[str] = set()
        # The check itself causes audit events, which must not be checked in turn.
        self._is_checking = False
        # Why a hook was stopped, if one was.
        self.violation: str | None = None

    def watch(self, hook_files: set[str]) -> None:
        """From now on, checks everything that the code in these files does, directly or through other code."""
        if hook_files and not self._watched_files:
            sys.addaudithook(self._on_audit_event)
        self._watched_files |= hook_files

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_checking:
            return
        if event == "os.remove":  # The arguments are (path, dir_fd).
            self._check("delete", arguments[0], dir_fd=arguments[1])
        elif event == "os.rename":  # The arguments are (src, dst, src_dir_fd, dst_dir_fd).
            self._check("replace", arguments[1], dir_fd=arguments[3])
        elif event == "open":  # The arguments are (path or descriptor, mode, flags).
            truncates = arguments[2] & os.O_TRUNC
            if truncates and not isinstance(arguments[0], int):
                self._check("replace", arguments[0], dir_fd=None)

    def _check(self, action: str, file_name: Any, dir_fd: int | None) -> None:
        self._is_checking = True
        try:
            folder = os.getcwd() if dir_fd in (None, -1) else f"/proc/self/fd/{dir_fd}"
            path = Path(folder, os.fsdecode(file_name)).resolve()
            is_forbidden = self._is_called_by_watched_file() and self._is_protected(path, action)
        finally:
            self._is_checking = False
        if is_forbidden:
            self.violation = (
                f"a hook would {action} {path.relative_to(self._root)}, but no one process has run all tests: "
                "run them all with `--parts 1` and no retries, or have the hook check `workerinput` as under xdist"
            )
            raise ProtectedFileError(self.violation)

    def _is_called_by_watched_file(self) -> bool:
        frame = inspect.currentframe()
        while frame and frame.f_code.co_filename not in self._watched_files:
            frame = frame.f_back
        return frame is not None

    def _is_protected(self, path: Path, action: str) -> bool:
        """A hook may still clear away what this run has written, and the output of an earlier run."""
        if self._root not in path.parents or not path.is_file():
            return False
        if path.stat().st_mtime >= self._session_start_time:
            return False
        if any((folder / ".git").exists() for folder in path.parents):
            return not _is_untracked(path)
        # Without git, earlier output looks like any other file. Allow rewriting, and the deletion of caches.
        is_hidden_or_cache = any(name.startswith((".", "__pycache__")) for name in path.parts[-2:])
        return action == "delete" and not is_hidden_or_cache


def _is_untracked(path: Path) -> bool:
    """Returns False if git itself fails, so that the file stays protected."""
    command = ["git", "--literal-pathspecs", "ls-files", "--error-unmatch", "--", path.name]
    return subprocess.run(command, cwd=path.parent, capture_output=True, check=False).returncode == 1
