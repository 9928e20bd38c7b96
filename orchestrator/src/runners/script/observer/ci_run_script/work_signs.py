"""Finds the functions and lines in a script whose execution shows that the script did its job.

`ci-run check` predicts from the same rules whether a script can reach any of them.
Keep `project/python/entry_point/` in step.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable

from . import rules
from .syntax import FUNCTION_NODES, called_names, dotted_name, find_test_functions, last_part


class WorkSigns:
    """If one of these functions or lines runs, the observer writes a note of the kind `note_kind`."""

    def __init__(self, note_kind: str, functions: Iterable[str] = (), lines: Iterable[int] = ()) -> None:
        self.note_kind = note_kind
        self.functions = set(functions)
        self.lines = set(lines)


def find_work_signs(module: ast.Module) -> WorkSigns:
    all_nodes = list(ast.walk(module))
    guards = filter(_is_main_guard, module.body)
    main_nodes = [node for guard in guards for node in ast.walk(guard)]
    own_functions = {statement.name for statement in module.body if isinstance(statement, FUNCTION_NODES)}
    tests = find_test_functions(all_nodes)
    test_names = {test.name for test in tests}

    if any(map(rules.RUNNER_MAIN.matches, called_names(all_nodes))):
        return WorkSigns("passed", functions=test_names)

    if tests or any(map(_is_test_case_class, all_nodes)):
        mentions_a_test = any(last_part(dotted_name(node)) in test_names for node in all_nodes)
        wrapped_functions = set()
        if not mentions_a_test:
            # The tests may only wrap what `__main__` calls, as `def test_it(): main()` does.
            called_by_tests = called_names(node for test in tests for node in ast.walk(test))
            wrapped_functions = own_functions & called_names(main_nodes) & called_by_tests
        return WorkSigns("passed", functions=test_names | wrapped_functions, lines=_assert_lines(main_nodes))

    # The script defines no tests. It may be a benchmark, for example.
    lines = _assert_lines(all_nodes) | _working_lines(main_nodes, own_functions)
    lines |= {statement.lineno for statement in module.body if _called_by(statement) in own_functions}
    return WorkSigns("worked", lines=lines)


def _is_main_guard(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If):
        return False
    for node in ast.walk(statement.test):
        text = node.value if isinstance(node, ast.Constant) else last_part(dotted_name(node))
        if isinstance(text, str) and rules.MAIN_GUARD.matches(text):
            return True
    return False


def _is_test_case_class(node: ast.AST) -> bool:
    return isinstance(node, ast.ClassDef) and any(map(rules.TEST_CASE_BASE.matches, map(dotted_name, node.bases)))


def _assert_lines(nodes: list[ast.AST]) -> set[int]:
    lines = set()
    for node in nodes:
        if isinstance(node, ast.Assert):
            # If the condition begins on a later line, Python may trace only that line.
            lines.add(node.lineno)
            lines.add(node.test.lineno)
    return lines


def _working_lines(main_nodes: list[ast.AST], own_functions: set[str]) -> set[int]:
    """Returns the lines under `__main__` that count as work in a script without tests."""
    statements = [node for node in main_nodes if isinstance(node, ast.stmt)]
    lines = {statement.lineno for statement in statements if _is_work(_called_by(statement))}

    calls = [node for node in main_nodes if isinstance(node, ast.Call)]
    exits = [call for call in calls if rules.EXIT_CALL.matches(dotted_name(call.func))]
    for call in exits:
        has_computed_status = call.args and not isinstance(call.args[0], ast.Constant)
        if has_computed_status:
            lines.add(call.lineno)

    # `result = measure()` counts only if there is no exit. In `count = gpus()` followed by `if not count: exit(0)`,
    # the assignment merely decides whether to give up.
    if not exits:
        for statement in statements:
            if isinstance(statement, ast.Assign) and called_names([statement.value]) & own_functions:
                lines.add(statement.lineno)
    return lines


def _is_work(called_name: str) -> bool:
    return bool(called_name) and not (rules.IDLE_CALL.matches(called_name) or rules.FRAMEWORK_CALL.matches(called_name))


def _called_by(statement: ast.stmt) -> str:
    """Returns "main" for `main()`, `sys.exit(main())` and `raise SystemExit(main())`, and "" if there is no call."""
    expression = None
    if isinstance(statement, ast.Raise):
        expression = statement.exc
    elif isinstance(statement, ast.Expr):
        expression = statement.value
    while isinstance(expression, ast.Call):
        name = dotted_name(expression.func)
        if not rules.EXIT_CALL.matches(name):
            return name
        expression = expression.args[0] if expression.args else None
    return ""
