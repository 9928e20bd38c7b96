"""Notes that a script exited with status 0 while it had tests left to run.

Tracing a whole script would slow it down. Instead, this module wraps the functions that exit, and inspects the stack
when one of them is called. `early_exit.py` then decides from the source whether the script was done.
"""

from __future__ import annotations

import ast
import atexit
import builtins
import functools
import opcode
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from . import rules
from .early_exit import ExitAnalysis
from .notes import Notes
from .syntax import find_test_functions


class BadExit:
    """The note to write for an exit with status 0 that must not count as a pass."""

    def __init__(self, note_kind: str, detail: str) -> None:
        self.note_kind = note_kind
        self.detail = detail


class ExitWatcher:
    """Judges the exit of one process. Until `install` is called, it does nothing."""

    def __init__(self, script: str, module: ast.Module, notes: Notes) -> None:
        self._script = script
        self._module = module
        self._notes = notes
        self._pid = os.getpid()
        self._main_thread_id = threading.get_ident()
        self._is_installed = False
        # Those of "unittest" and "pytest" that have run.
        self._frameworks_run: set[str] = set()
        # The script's frames that led to its first test, outermost first, each with its line at that time.
        # This is None until the tests begin.
        self._first_test_callers: list[tuple[FrameType, int]] | None = None
        self._has_judged_exit = False
        self._owes_closed_note = False

    def install(self) -> None:
        """Call this before the script starts, because the script may import the exit functions by name."""
        self._is_installed = True
        sys.exit = self._wrap_raising_exit(sys.exit)
        builtins.exit = self._wrap_raising_exit(builtins.exit)
        builtins.quit = self._wrap_raising_exit(builtins.quit)
        os._exit = self._wrap_immediate_exit(os._exit)
        atexit.register(self._at_exit)

    def tests_began(self, framework: str | None = None) -> None:
        """`framework` is None if the script has begun its work by itself. Exits before the first call are ignored."""
        if not self._is_installed:
            return
        if framework:
            self._frameworks_run.add(framework)
        if self._first_test_callers is not None:
            return

        callers = []
        for frame, line in self._main_thread_stack():
            # Holding on to a test's own frame would keep its variables alive, and with them their GPU memory.
            if self._is_script_frame(frame) and not rules.TEST_FUNCTION.matches(frame.f_code.co_name):
                callers.append((frame, line))
        self._first_test_callers = callers[::-1]

        if not framework and self._is_original_process() and find_test_functions(ast.walk(self._module)):
            # An exit that Python cannot see, such as C's `exit` or an `exec`, leaves this note without its "closed".
            self._owes_closed_note = True
            self._notes.add("opened")

    def _is_original_process(self) -> bool:
        """False in a forked child, whose exit says nothing about the script."""
        return os.getpid() == self._pid

    def _is_script_frame(self, frame: FrameType) -> bool:
        return os.path.realpath(frame.f_code.co_filename) == self._script

    def _main_thread_stack(self) -> Iterable[tuple[FrameType, int]]:
        """Yields each frame with its current line, innermost first."""
        return traceback.walk_stack(sys._current_frames()[self._main_thread_id])

    def _script_lines(self, stack: Iterable[tuple[FrameType, int]]) -> list[int]:
        return [line for frame, line in stack if self._is_script_frame(frame)]

    def _wrap_raising_exit(self, original_exit: Any) -> Any:
        """Wraps a function that raises `SystemExit`. The script may still catch that, so the note has to wait."""

        @functools.wraps(original_exit)
        def watched_exit(*args: Any, **kwargs: Any) -> None:
            try:
                original_exit(*args, **kwargs)
            except SystemExit as error:
                if self._is_original_process() and threading.get_ident() == self._main_thread_id:
                    bad_exit = self._judge_exit(error.code, error.__context__)
                    vars(error)["ci_run_witness"] = UncaughtExitDetector(lambda: self._record(bad_exit))
                raise

        return watched_exit

    def _wrap_immediate_exit(self, original_exit: Any) -> Any:
        """Wraps `os._exit`, which runs no exit handlers."""

        @functools.wraps(original_exit)
        def watched_exit(status: int) -> None:
            try:
                if self._is_original_process():
                    # If an exit handler makes this call, `last_value` is the exception that ended the script.
                    handled_error = sys.exc_info()[1] or getattr(sys, "last_value", None)
                    self._record(self._judge_exit(status, handled_error))
                    self._note_closed()
            finally:
                original_exit(status)

        # pickle finds a function by its module and name, as when a test sends `os._exit` to a process pool.
        watched_exit.__module__ = "os"
        return watched_exit

    def _judge_exit(self, exit_code: object, handled_error: BaseException | None) -> BadExit | None:
        """Judges an exit at the current point. `handled_error` is the exception that the script is handling, if any."""
        if not _is_success(exit_code) or self._first_test_callers is None:
            return None
        analysis = ExitAnalysis(self._module, self._frameworks_run)
        lines = self._script_lines(self._main_thread_stack())
        if handled_error is not None:
            error_lines = self._script_lines(traceback.walk_tb(handled_error.__traceback__))[::-1]
            failed_test = analysis.innermost_test(error_lines)
            if isinstance(handled_error, SystemExit) and _is_success(handled_error.code):
                # This exit only continues an earlier one, whose position counts too.
                lines = error_lines + lines
            elif failed_test:
                error_text = f"{type(handled_error).__name__}: {handled_error}"
                return BadExit("failed", f"exited with status 0 after {failed_test} raised {error_text}")
        position = analysis.early_position(lines)
        return BadExit("cut", position) if position else None

    def _record(self, bad_exit: BadExit | None) -> None:
        self._has_judged_exit = True
        if bad_exit:
            self._notes.add(bad_exit.note_kind, bad_exit.detail)

    def _note_closed(self) -> None:
        if self._owes_closed_note:
            self._owes_closed_note = False
            self._notes.add("closed")

    def _at_exit(self) -> None:
        """Judges a `raise SystemExit`, which calls none of the wrapped functions."""
        if not self._is_original_process():
            return
        self._note_closed()
        if self._has_judged_exit:
            return
        lines = self._lines_where_unwound()
        if not lines:
            return
        analysis = ExitAnalysis(self._module, self._frameworks_run)
        interrupted_test = analysis.interrupted_test(lines[0])
        position = f"in the middle of {interrupted_test}" if interrupted_test else analysis.early_position(lines)
        if position:
            self._record(BadExit("cut", position))

    def _lines_where_unwound(self) -> list[int]:
        """Returns the last lines, innermost first, of the saved frames that an exception has unwound."""
        lines: list[int] = []
        for frame, line_at_first_test in self._first_test_callers or []:
            if _has_returned(frame):
                break
            lines.insert(0, frame.f_lineno)
            # If this frame has moved on since the first test, the frames inside it had finished before the exit.
            if frame.f_lineno != line_at_first_test:
                break
        return lines


class UncaughtExitDetector:
    """Is attached to a `SystemExit`, and calls back if nothing catches that exception.

    Python drops an uncaught `SystemExit` while no Python code is running, so the finalizer then has no calling frame.
    """

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def __del__(self) -> None:
        if sys._getframe().f_back is None and not sys.is_finalizing():
            self._callback()

    def __reduce__(self) -> tuple[Any, ...]:
        # A process pool may pickle the exception. The copy gets an empty tuple in place of this object.
        return tuple, ()


def _is_success(exit_code: object) -> bool:
    """Only the lowest byte of an exit code reaches the parent process."""
    return exit_code is None or (isinstance(exit_code, int) and exit_code % 256 == 0)


def _has_returned(frame: FrameType) -> bool:
    last_instruction = frame.f_code.co_code[frame.f_lasti]
    return opcode.opname[last_instruction].startswith("RETURN")
