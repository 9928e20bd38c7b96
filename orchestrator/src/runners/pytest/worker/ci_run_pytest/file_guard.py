"""Keeps a hook that has seen only a share of the tests from deleting or rewriting the project's files.

A hook that prunes unused golden files, for example, would take those of all other workers' tests for unused.
"""

from __future__ import annotations

import inspect
import os
import subprocess
import sys
from pathlib import Path
from typing import Any


class WouldDestroy(AssertionError):
    """Stops the hook before it touches the file."""


class FileGuard:
    def __init__(self, root: str, began: float) -> None:
        self._root = Path(root)
        self._began = began
        self._hook_files: set[str] = set()
        self._is_judging = False
        # Why a hook was stopped, if one was.
        self.refusal: str | None = None

    def watch(self, hook_files: set[str]) -> None:
        """From now on, for whatever code in these files does or calls."""
        if hook_files and not self._hook_files:
            sys.addaudithook(self._audit)
        self._hook_files |= hook_files

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_judging:
            return
        if event == "os.remove":
            self._judge("delete", arguments[0], folder_fd=arguments[1])
        elif event == "os.rename":
            self._judge("replace", arguments[1], folder_fd=arguments[3])
        elif event == "open" and arguments[2] & os.O_TRUNC and not isinstance(arguments[0], int):
            self._judge("replace", arguments[0], folder_fd=None)

    def _judge(self, action: str, name: Any, folder_fd: int | None) -> None:
        self._is_judging = True
        try:
            folder = os.getcwd() if folder_fd in (None, -1) else f"/proc/self/fd/{folder_fd}"
            path = Path(folder, os.fsdecode(name)).resolve()
            if not (self._is_called_by_hook() and self._is_kept(path, action)):
                return
        finally:
            self._is_judging = False
        self.refusal = (
            f"a hook would {action} {path.relative_to(self._root)}, but no one process has run all tests: "
            "run them all with `--parts 1` and no retries, or have the hook check `workerinput` as under xdist"
        )
        raise WouldDestroy(self.refusal)

    def _is_called_by_hook(self) -> bool:
        frame = inspect.currentframe()
        while frame and frame.f_code.co_filename not in self._hook_files:
            frame = frame.f_back
        return frame is not None

    def _is_kept(self, path: Path, action: str) -> bool:
        """What the run itself made or changed, and the output of an earlier run, are the hook's to clear away."""
        if self._root not in path.parents or not path.is_file() or path.stat().st_mtime >= self._began:
            return False
        if not any((folder / ".git").exists() for folder in path.parents):
            return action == "delete" and not any(part.startswith((".", "__pycache__")) for part in path.parts[-2:])
        command = ["git", "--literal-pathspecs", "ls-files", "--error-unmatch", "--", path.name]
        is_untracked = subprocess.run(command, cwd=path.parent, capture_output=True, check=False).returncode == 1
        return not is_untracked


def keep_inline_snapshots() -> None:
    """inline-snapshot's `trim` would remove the values that only other workers' tests use."""
    for name, module in list(sys.modules.items()):
        if name.startswith("inline_snapshot.") and name.endswith("._global_state"):
            state = module.state()
            if "trim" in state.flags:
                print("ci-run: inline-snapshot does not trim, since this process ran only a share of the tests")
                state.flags = set(state.flags) - {"trim"}
                state.update_flags.trim = False
