"""Decides, from a script's source and the lines at which it exited, whether it left tests undone."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from . import rules
from .syntax import FUNCTION_NODES, called_names, dotted_name, find_test_functions, last_part

LOOP_NODES = (ast.For, ast.AsyncFor, ast.While)
DEFINITION_NODES = (*FUNCTION_NODES, ast.ClassDef)


class Level(NamedTuple):
    """One level of nesting around a line: the statement that holds the line, its block, and that block's owner."""

    owner: ast.AST
    block: list[ast.stmt]
    statement: ast.stmt

    def statements_before(self) -> list[ast.stmt]:
        return self.block[: self.block.index(self.statement)]

    def statements_after(self) -> list[ast.stmt]:
        return self.block[self.block.index(self.statement) + 1 :]


class ExitAnalysis:
    """Knows which code in a script runs tests. All lists of lines and of levels are innermost first."""

    def __init__(self, module: ast.Module, frameworks_run: set[str]) -> None:
        """`frameworks_run` holds those of "unittest" and "pytest" that have run. The tests they find count as done."""
        self._module = module
        all_nodes = list(ast.walk(module))
        self._tests = find_test_functions(all_nodes)
        # A script that runs no framework may do its checking with bare assertions.
        self._asserts_count_as_tests = not frameworks_run

        if "pytest" in frameworks_run:
            pending_tests = []
        elif "unittest" in frameworks_run:
            # unittest runs only methods.
            pending_tests = find_test_functions(module.body)
        else:
            pending_tests = self._tests
        # The names of the pending tests, and of the functions that lead to a test.
        self._names_that_run_tests = {test.name for test in pending_tests}
        helpers = [node for node in all_nodes if isinstance(node, FUNCTION_NODES) and node not in self._tests]
        self._add_helpers_that_run_tests(helpers)
        self._launching_helpers = {helper.name for helper in helpers if _has_launcher(helper.body)}
        self._has_run_framework = bool(frameworks_run)

    def _add_helpers_that_run_tests(self, helpers: list[ast.FunctionDef | ast.AsyncFunctionDef]) -> None:
        """Repeats until nothing changes, because one helper may reach a test through another."""
        while True:
            candidates = [helper for helper in helpers if helper.name not in self._names_that_run_tests]
            new_names = {helper.name for helper in candidates if self._runs_tests(helper.body)}
            if not new_names:
                return
            self._names_that_run_tests |= new_names

    def innermost_test(self, lines: list[int]) -> str | None:
        """Returns the name of the test function that holds the first of these lines that is in one."""
        for line in lines:
            for test in self._tests:
                if test.body[0].lineno <= line <= _last_line(test):
                    return test.name
        return None

    def early_position(self, lines: list[int]) -> str | None:
        """Describes where the script exited, or returns None if it was done. `lines` are those of its own frames."""
        for line in lines:
            levels = self._levels_at(line)
            if not levels:
                continue
            function = levels[-1].owner
            if isinstance(function, FUNCTION_NODES) and function in self._tests and not _is_final_exit(levels):
                return f"in the middle of {function.name}"
            if self._do_tests_follow(levels):
                return f"at line {line}, between its tests"
        return None

    def interrupted_test(self, line: int) -> str | None:
        """Returns the test that this line calls, if a `SystemExit` out of the line must have interrupted that test."""
        levels = self._levels_at(line)
        if not levels or _is_exit(levels[0].statement):
            return None
        called = set(map(last_part, called_names(_executed_nodes([levels[0].statement]))))
        for test in self._tests:
            if test.name in called and not self._raises_exit_only_when_done(test):
                return test.name
        return None

    def _raises_exit_only_when_done(self, test: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
        exits = [node for node in _executed_nodes(test.body) if isinstance(node, ast.Raise) and _is_exit(node)]
        return bool(exits) and all(_is_final_exit(self._levels_at(node.lineno)) for node in exits)

    def _levels_at(self, line: int) -> list[Level]:
        """Returns the levels from the statement at this line outwards, up to its function or the module."""
        levels: list[Level] = []
        level = _level_within(self._module, line)
        while level:
            if isinstance(level.owner, FUNCTION_NODES):
                levels.clear()
            levels.insert(0, level)
            level = _level_within(level.statement, line)
        return levels

    def _do_tests_follow(self, levels: list[Level]) -> bool:
        """Whether the function would have gone on to run a test, had it not exited here."""
        is_successful_try = False
        for level in levels:
            skipped = level.statements_after()
            if self._runs_tests(skipped) or self._starts_first_framework(skipped):
                return True
            if isinstance(level.owner, ast.If) and self._is_complete_branch(level):
                return False
            # In a retry loop such as `for ...: try: test(); exit(0)`, the exit skips only further tries.
            if isinstance(level.owner, ast.Try) and level.block in (level.owner.body, level.owner.orelse):
                is_successful_try = bool(level.owner.handlers) and _is_exit(levels[0].statement)
            is_in_loop = isinstance(level.owner, LOOP_NODES) and level.block is level.owner.body
            if is_in_loop and not is_successful_try and self._loops_over_tests(level.owner):
                return True
        return False

    def _starts_first_framework(self, statements: list[ast.stmt]) -> bool:
        """Whether the statements may start unittest or pytest, as `TextTestRunner` does, while neither has run yet."""
        if self._has_run_framework:
            return False
        called = called_names(_executed_nodes(statements))
        return _has_launcher(statements) or not self._launching_helpers.isdisjoint(called)

    def _is_complete_branch(self, level: Level) -> bool:
        """An `if` branch that runs tests and then exits acts as an if-else: the code after it is for the other case."""
        branch = [*level.statements_before(), level.statement]
        if self._tests:
            return self._runs_tests(branch)
        return _does_work(branch)

    def _loops_over_tests(self, loop: ast.AST) -> bool:
        if self._runs_tests([loop]):
            return True
        # A loop over a list of tests, or over `globals()`, names none of them.
        return bool(self._tests) and _does_work([loop])

    def _runs_tests(self, statements: Iterable[ast.AST]) -> bool:
        for node in _executed_nodes(statements):
            if isinstance(node, ast.Assert) and self._asserts_count_as_tests:
                return True
            name = dotted_name(node)
            if rules.RUNNER_MAIN.matches(name) or last_part(name) in self._names_that_run_tests:
                return True
        return False


def _has_launcher(statements: list[ast.stmt]) -> bool:
    called = called_names(_executed_nodes(statements))
    return any(rules.UNITTEST_LAUNCHER.matches(name) or rules.PYTEST_LAUNCHER.matches(name) for name in called)


def _last_line(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno


def _level_within(owner: ast.AST, line: int) -> Level | None:
    """Finds the statement directly inside `owner` that holds the line."""
    blocks = [getattr(owner, field, []) for field in ("body", "orelse", "finalbody")]
    for clause in (*getattr(owner, "handlers", []), *getattr(owner, "cases", [])):
        blocks.append(clause.body)
    for block in blocks:
        on_line = [statement for statement in block if statement.lineno <= line <= _last_line(statement)]
        if on_line:
            # Of several statements on one line, an exit is the most likely to have been running.
            statement = next(filter(_is_exit, on_line), on_line[0])
            return Level(owner, block, statement)
    return None


def _executed_nodes(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walks these statements, but skips the functions and classes that they only define."""
    for node in statements:
        if not isinstance(node, DEFINITION_NODES):
            yield node
            yield from _executed_nodes(ast.iter_child_nodes(node))


def _is_exit(statement: ast.stmt) -> bool:
    expression = statement.exc if isinstance(statement, ast.Raise) else getattr(statement, "value", None)
    if isinstance(expression, ast.Call):
        expression = expression.func
    return expression is not None and rules.EXIT_CALL.matches(dotted_name(expression))


def _does_work(statements: Iterable[ast.AST]) -> bool:
    names = called_names(_executed_nodes(statements))
    return any(not rules.EXIT_CALL.matches(name) and not rules.IDLE_CALL.matches(name) for name in names)


def _does_work_or_asserts(statements: list[ast.stmt]) -> bool:
    return _does_work(statements) or any(isinstance(node, ast.Assert) for node in _executed_nodes(statements))


def _is_final_exit(levels: list[Level]) -> bool:
    """Whether the line is an exit with which a function merely reports its result, after all of its work."""
    statement = levels[0].statement
    if not _is_exit(statement) or any(isinstance(level.owner, LOOP_NODES) for level in levels):
        return False
    done = [statement]
    remaining = []
    for level in levels:
        done += level.statements_before()
        remaining += level.statements_after()
    return _does_work_or_asserts(done) and not _does_work_or_asserts(remaining)
