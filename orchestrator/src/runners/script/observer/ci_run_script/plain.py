"""Notes that a script did its work without unittest or pytest. Tracing ends at the first sign of that."""

from __future__ import annotations

import ast
import os
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from .syntax import EXITS, FUNCTIONS, IDLE, RUNNERS, action, callees, dotted, tests_in


class Tracer:
    def __init__(self, file: str, note: Callable[..., None], on_sign: Callable[[], None]) -> None:
        self._file = file
        self._note = note
        self._on_sign = on_sign
        self._is_own: dict[str, bool] = {}
        self._functions: set[str] = set()
        self._lines: set[int] = set()
        self._word = ""

    def start(self, module: ast.Module) -> None:
        self._word, self._functions, self._lines = signs(module)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)
            # Before Python 3.10, a frame that keeps its trace function stays at the line that was last traced.
            for frame, _ in traceback.walk_stack(sys._getframe()):
                frame.f_trace = None

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        name = frame.f_code.co_filename
        if name not in self._is_own:
            self._is_own[name] = os.path.realpath(name) == self._file
        if not self._is_own[name]:
            return None
        return self._worked() if frame.f_code.co_name in self._functions else self._on_line

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        return self._worked() if event == "line" and frame.f_lineno in self._lines else self._on_line

    def _worked(self) -> Any:
        self._functions, self._lines = set(), set()
        self._note(self._word)
        self.stop()
        self._on_sign()


def signs(module: ast.Module) -> tuple[str, set[str], set[int]]:
    """What to note, and the functions and the lines of which one must run for that."""
    nodes = list(ast.walk(module))
    guards = [one for one in module.body if isinstance(one, ast.If) and "'__main__'" in ast.dump(one.test)]
    main = [node for guard in guards for node in ast.walk(guard)]
    own = {one.name for one in module.body if isinstance(one, FUNCTIONS)}
    tests = tests_in(nodes)
    has_cases = any(isinstance(node, ast.ClassDef) and "TestCase" in "".join(map(dotted, node.bases)) for node in nodes)
    has_runner = bool(callees(nodes) & RUNNERS)
    if not (tests or has_cases or has_runner):
        calls = [node for node in main if (name := action(node)) and not IDLE.match(name)]
        calls += [node for node in module.body if action(node) in own]
        exits = [node for node in main if isinstance(node, ast.Call) and dotted(node.func) in EXITS]
        verdicts = {one.lineno for one in exits if one.args and not isinstance(one.args[0], ast.Constant)}
        if not exits:
            calls += [node for node in main if isinstance(node, ast.Assign) and callees([node.value]) & own]
        return (
            "worked",
            set(),
            verdicts | {node.lineno for node in calls if isinstance(node, ast.stmt)} | asserts(nodes),
        )
    names = {test.name for test in tests}
    if has_runner:
        return "passed", names, set()
    if not any(dotted(node).rpartition(".")[2] in names for node in nodes):
        # The tests only wrap what `__main__` calls, as `def test_it(): main()` does.
        names |= own & callees(main) & callees([node for test in tests for node in ast.walk(test)])
    return "passed", names, asserts(main)


def asserts(nodes: list[ast.AST]) -> set[int]:
    return {line for one in nodes if isinstance(one, ast.Assert) for line in (one.lineno, one.test.lineno)}
