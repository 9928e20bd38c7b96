"""Takes some of the project's hooks away from pytest, so that the controller can call them later or not at all.

Such a hook may need something that only a worker has, or may do harm if it runs twice.
"""

from __future__ import annotations

import re
import sys
import traceback
from typing import Any

import pytest

from ..session import hooks, project_hooks

SESSION_START_HOOKS = ("pytest_sessionstart", "pytest_report_header")
# Matches an assignment such as `config.option.htmlpath = ...`.
OPTION_ASSIGNMENT = re.compile(r"option\.\w+\s*=[^=]")


class DetachedHooks:
    """The hooks that pytest no longer calls in this process."""

    def __init__(self, config: pytest.Config, *, live_parts: int, uses_xdist: bool) -> None:
        """`live_parts` is the number of parts that run under this controller. It is 0 if they have run already."""
        self._config = config
        self._live_parts = live_parts
        self._uses_xdist = uses_xdist
        self._hooks_by_name: dict[str, list[Any]] = {}
        # The first unexpected exception from these hooks. It shows that they cannot work in this process.
        self.error: str | None = None

    def _is_single_process(self, hook: Any) -> bool:
        return not self._uses_xdist and project_hooks.is_single_process(hook)

    def _detach(self, hook_name: str, hook: Any) -> None:
        hooks.detach(self._config, hook_name, hook)
        self._hooks_by_name.setdefault(hook_name, []).append(hook)

    def detach_configure_hooks(self) -> None:
        """With only one part, single-process hooks run in its worker alone. They may bind a fixed port, for example."""
        if self._live_parts != 1:
            return
        for hook_name in ("pytest_configure", "pytest_unconfigure"):
            for hook in hooks.implementations(self._config, hook_name):
                # The plugins in this process need the options that a hook sets, such as the path of a report.
                if self._is_single_process(hook) and not _file_sets_options(hook):
                    self._detach(hook_name, hook)

    def detach_session_hooks(self) -> None:
        """Detaches the single-process hooks, or all of the project's hooks if the tests have run already."""
        hook_names = [*hooks.SESSION_END_HOOKS, *hooks.PER_RESULT_HOOKS]
        # The hooks for the session's start run here only if several parts are about to run. After the tests, such a
        # hook could delete what they have left.
        if self._live_parts <= 1:
            hook_names += SESSION_START_HOOKS
        have_tests_run = self._live_parts == 0
        for hook_name in hook_names:
            for hook in hooks.implementations(self._config, hook_name):
                if self._is_single_process(hook) or (have_tests_run and project_hooks.project_file(hook)):
                    self._detach(hook_name, hook)

    def files(self) -> set[str]:
        return {str(project_hooks.project_file(hook)) for detached in self._hooks_by_name.values() for hook in detached}

    def drop_all(self) -> None:
        self._hooks_by_name.clear()

    def drop_unneeded_result_hooks(self) -> None:
        """A file that has no hook for the session's end has no use for receiving each result a second time."""
        files_with_end_hooks = set()
        for hook_name in hooks.SESSION_END_HOOKS:
            for hook in self._hooks_by_name.get(hook_name, []):
                files_with_end_hooks.add(project_hooks.project_file(hook))
        for hook_name in hooks.PER_RESULT_HOOKS:
            detached = self._hooks_by_name.get(hook_name, [])
            needed = [hook for hook in detached if project_hooks.project_file(hook) in files_with_end_hooks]
            self._hooks_by_name[hook_name] = needed

    def call(self, hook_name: str, **arguments: object) -> None:
        """Calls the detached hooks of this name.

        A deliberate failure, such as an `assert` or `pytest.exit`, propagates. Any other exception sets `error`, after
        which no detached hook is called again.
        """
        detached = self._hooks_by_name.get(hook_name)
        if not detached or self.error:
            return
        try:
            hooks.call(self._config, hook_name, detached, **arguments)
        except (AssertionError, pytest.exit.Exception):
            raise
        except Exception as error:
            traceback.print_exc(file=sys.stdout)
            self.error = f"the project's {hook_name} raised {type(error).__name__}: {error}"


def _file_sets_options(hook: Any) -> bool:
    file = project_hooks.project_file(hook)
    return file is not None and bool(OPTION_ASSIGNMENT.search(project_hooks.source_of(file)))
