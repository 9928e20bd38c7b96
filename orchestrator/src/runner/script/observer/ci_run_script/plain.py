"""Notes that a script did its work without unittest or pytest. Tracing ends at the first sign of that."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
EXITS = ("sys.exit", "exit", "quit", "os._exit", "SystemExit")
IDLE = re.compile(r"print$|sys\.|os\.environ|logg|warnings\.|torch\.manual|register_\w+_ci$")


class Tracer:
    def __init__(self, file: str, note: Callable[..., None]) -> None:
        self._file, self._note = file, note
        self._is_own: dict[str, bool] = {}
        self._functions: set[str] = set()
        self._lines: set[int] = set()
        self._word = ""

    def start(self) -> None:
        with open(self._file, "rb") as source:
            self._word, self._functions, self._lines = signs(ast.parse(source.read(), self._file))
        sys.settrace(self._on_call)

    def stop(self) -> None:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)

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


def signs(module: ast.Module) -> tuple[str, set[str], set[int]]:
    """What to note, and the functions and the lines of which one must run for that."""
    nodes = list(ast.walk(module))
    guards = [one for one in module.body if isinstance(one, ast.If) and "'__main__'" in ast.dump(one.test)]
    main = [node for guard in guards for node in ast.walk(guard)]
    own = {one.name for one in module.body if isinstance(one, FUNCTIONS)}
    tests = [node for node in nodes if isinstance(node, FUNCTIONS) and node.name.startswith("test")]
    has_cases = any(isinstance(node, ast.ClassDef) and "TestCase" in "".join(map(dotted, node.bases)) for node in nodes)
    has_runner = bool(callees(nodes) & {"unittest.main", "pytest.main"})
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


def action(node: ast.AST) -> str:
    """What a statement calls, looking through `sys.exit(...)`."""
    value = node.exc if isinstance(node, ast.Raise) else node.value if isinstance(node, ast.Expr) else None
    while isinstance(value, ast.Call) and dotted(value.func) in EXITS:
        value = value.args[0] if value.args else None
    return dotted(value.func) if isinstance(value, ast.Call) else ""


def asserts(nodes: list[ast.AST]) -> set[int]:
    return {line for one in nodes if isinstance(one, ast.Assert) for line in (one.lineno, one.test.lineno)}


def callees(nodes: list[ast.AST]) -> set[str]:
    return {dotted(node.func) for node in nodes if isinstance(node, ast.Call)}


def dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
