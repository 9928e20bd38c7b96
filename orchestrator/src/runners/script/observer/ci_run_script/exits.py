"""Notes that a script exited with status 0 while it had tests left to run.

Tracing a whole script would slow it down. So the ways to exit are wrapped instead, and look at the stack.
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

from .remainder import Remainder
from .syntax import tests_in


class Exits:
    def __init__(self, file: str, module: ast.Module, note: Callable[..., None]) -> None:
        self._file = file
        self._module = module
        self._note = note
        self._pid = os.getpid()
        self._main_thread = threading.get_ident()
        self._runners: set[str] = set()
        # The script's frames that led to its first test, outermost first, and their lines. `None` until then.
        self._callers: list[tuple[FrameType, int]] | None = None
        self._is_judged = False
        self._is_open = False

    def watch(self) -> None:
        # Before the script starts, as it may import these by name.
        sys.exit = self._raising(sys.exit)
        builtins.exit = self._raising(builtins.exit)
        builtins.quit = self._raising(builtins.quit)
        os._exit = self._immediate(os._exit)
        atexit.register(self._at_exit)

    def tests_began(self, runner: str | None = None) -> None:
        if runner:
            self._runners.add(runner)
        if self._callers is not None:
            return
        own = [(frame, line) for frame, line in self._main_stack() if self._is_own(frame)]
        # A test's own frame would keep its variables alive, and their GPU memory.
        self._callers = [(frame, line) for frame, line in reversed(own) if not frame.f_code.co_name.startswith("test")]
        if not runner and self._is_own_process() and tests_in(list(ast.walk(self._module))):
            # An end that nothing here can see, such as C's `exit` or an `exec`, leaves this without its "closed".
            self._is_open = True
            self._note("opened")

    def _is_own_process(self) -> bool:
        return os.getpid() == self._pid

    def _is_own(self, frame: FrameType) -> bool:
        return os.path.realpath(frame.f_code.co_filename) == self._file

    def _main_stack(self) -> Iterable[tuple[FrameType, int]]:
        return traceback.walk_stack(sys._current_frames()[self._main_thread])

    def _own_lines(self, stack: Iterable[tuple[FrameType, int]]) -> list[int]:
        return [line for frame, line in stack if self._is_own(frame)]

    def _raising(self, usual: Any) -> Any:
        @functools.wraps(usual)
        def leave(*args: Any, **keys: Any) -> None:
            try:
                usual(*args, **keys)
            except SystemExit as error:
                if self._is_own_process() and threading.get_ident() == self._main_thread:
                    verdict = self._judge(error.__context__) if is_success(error.code) else None
                    vars(error)["ci_run_witness"] = Witness(lambda: self._conclude(verdict))
                raise

        return leave

    def _immediate(self, usual: Any) -> Any:
        @functools.wraps(usual)
        def leave(status: int) -> None:
            try:
                if self._is_own_process():
                    # `last_value` is an exception that ended the script, if this is called by an exit handler.
                    pending = sys.exc_info()[1] or getattr(sys, "last_value", None)
                    self._conclude(self._judge(pending) if is_success(status) else None)
                    self._close()
            finally:
                usual(status)

        # pickle looks a function up by its module and name, as when a test sends this one to a pool.
        leave.__module__ = "os"
        return leave

    def _judge(self, pending: BaseException | None) -> tuple[str, str] | None:
        """What to note if the script ends here with status 0. `pending` is an exception that it is handling."""
        if self._callers is None:
            return None
        remainder = Remainder(self._module, self._runners)
        lines = self._own_lines(self._main_stack())
        if pending is not None:
            raised_at = self._own_lines(traceback.walk_tb(pending.__traceback__))[::-1]
            test = next(filter(None, map(remainder.test_at, raised_at)), None)
            if isinstance(pending, SystemExit) and is_success(pending.code):
                lines = raised_at + lines
            elif test:
                return "failed", f"exited with status 0 after {test} raised {type(pending).__name__}: {pending}"
        place = remainder.left_undone(lines)
        return ("cut", place) if place else None

    def _conclude(self, verdict: tuple[str, str] | None) -> None:
        self._is_judged = True
        if verdict:
            self._note(*verdict)

    def _close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._note("closed")

    def _at_exit(self) -> None:
        if not self._is_own_process():
            return
        self._close()
        if self._is_judged:
            return
        # A `raise SystemExit` calls no wrapper, but the frames that it unwound still have their last lines.
        lines: list[int] = []
        for frame, line_of_call in self._callers or []:
            if has_returned(frame):
                break
            lines.insert(0, frame.f_lineno)
            if frame.f_lineno != line_of_call:
                break
        if not lines:
            return
        remainder = Remainder(self._module, self._runners)
        test = remainder.calls_test_at(lines[0])
        place = f"in the middle of {test}" if test else remainder.left_undone(lines)
        self._conclude(("cut", place) if place else None)


class Witness:
    """Travels with a `SystemExit`, and reports if nothing catches it: Python then drops it with no code running."""

    def __init__(self, report: Callable[[], None]) -> None:
        self._report = report

    def __del__(self) -> None:
        if sys._getframe().f_back is None and not sys.is_finalizing():
            self._report()

    def __reduce__(self) -> tuple[Any, ...]:
        # A pool of processes may pickle the exception.
        return tuple, ()


def is_success(code: object) -> bool:
    """Only the lowest byte of a status reaches the parent."""
    return code is None or (isinstance(code, int) and code % 256 == 0)


def has_returned(frame: FrameType) -> bool:
    return opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")
