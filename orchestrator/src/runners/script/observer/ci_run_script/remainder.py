"""Decides, from a script's source and the lines at which it exited, whether it left tests undone."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .syntax import EXITS, FUNCTIONS, IDLE, RUNNERS, callees, dotted, tests_in

LOOPS = (ast.For, ast.AsyncFor, ast.While)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)


class Step(NamedTuple):
    """A statement that was running, the block that it is in, and the node that has that block."""

    owner: ast.AST
    block: list[ast.stmt]
    statement: ast.stmt

    def before(self) -> list[ast.stmt]:
        return self.block[: self.block.index(self.statement)]

    def after(self) -> list[ast.stmt]:
        return self.block[self.block.index(self.statement) + 1 :]


class Remainder:
    def __init__(self, module: ast.Module, runners: set[str]) -> None:
        """`runners` are those of unittest and pytest that have run. The tests that they find count as done."""
        self._module = module
        nodes = list(ast.walk(module))
        self._tests = tests_in(nodes)
        pending = self._tests
        if "pytest" in runners:
            pending = []
        elif "unittest" in runners:
            pending = tests_in(list(module.body))
        # A script that runs no framework may do its checking with bare assertions.
        self._counts_asserts = not runners
        self._testing = {test.name for test in pending}
        helpers = [node for node in nodes if isinstance(node, FUNCTIONS) and node not in self._tests]
        while more := {one.name for one in helpers if one.name not in self._testing and self._runs_tests(one.body)}:
            self._testing |= more

    def test_at(self, line: int) -> str | None:
        """The test function that holds a line."""
        return next((test.name for test in self._tests if test.body[0].lineno <= line <= last_line(test)), None)

    def left_undone(self, lines: list[int]) -> str | None:
        """Where the script was, if it was not done. `lines` are those of its own frames, innermost first."""
        for line in lines:
            steps = self._steps_to(line)
            if not steps:
                continue
            function = steps[-1].owner
            if isinstance(function, FUNCTIONS) and function in self._tests and not ends_its_function(steps):
                return f"in the middle of {function.name}"
            if self._tests_follow(steps):
                return f"at line {line}, between its tests"
        return None

    def calls_test_at(self, line: int) -> str | None:
        """The test that a line calls, if an exit that came out of that line must have cut the test short."""
        steps = self._steps_to(line)
        if not steps or is_exit(steps[0].statement):
            return None
        called = {name.rpartition(".")[2] for name in callees(list(running([steps[0].statement])))}
        return next((test.name for test in self._tests if test.name in called and not self._exits_last(test)), None)

    def _exits_last(self, test: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
        exits = [node for node in running(test.body) if isinstance(node, ast.Raise) and is_exit(node)]
        return bool(exits) and all(ends_its_function(self._steps_to(one.lineno)) for one in exits)

    def _steps_to(self, line: int) -> list[Step]:
        """From the statement at a line outwards, as far as its function."""
        steps: list[Step] = []
        owner: ast.AST = self._module
        while step := step_within(owner, line):
            if isinstance(owner, FUNCTIONS):
                steps.clear()
            steps.insert(0, step)
            owner = step.statement
        return steps

    def _tests_follow(self, steps: list[Step]) -> bool:
        is_retry = False
        for step in steps:
            if self._runs_tests(step.after()):
                return True
            if isinstance(step.owner, ast.If) and self._is_alternative([*step.before(), step.statement]):
                return False
            # `for ...: try: test(); exit(0)` leaves out only further tries.
            if isinstance(step.owner, ast.Try) and step.block in (step.owner.body, step.owner.orelse):
                is_retry = bool(step.owner.handlers) and is_exit(steps[0].statement)
            is_in_loop = isinstance(step.owner, LOOPS) and step.block is step.owner.body
            if is_in_loop and not is_retry and self._loops_over_tests(step.owner):
                return True
        return False

    def _is_alternative(self, branch: list[ast.stmt]) -> bool:
        """A branch that has tests of its own and then exits is an if-else: what follows it is for the other case."""
        return self._runs_tests(branch) if self._tests else does_work(branch)

    def _loops_over_tests(self, loop: ast.AST) -> bool:
        # A loop over a list of tests, or over `globals()`, names none of them.
        return self._runs_tests([loop]) or (bool(self._tests) and does_work([loop]))

    def _runs_tests(self, statements: Iterable[ast.AST]) -> bool:
        for node in running(statements):
            if isinstance(node, ast.Assert) and self._counts_asserts:
                return True
            if dotted(node) in RUNNERS or dotted(node).rpartition(".")[2] in self._testing:
                return True
        return False


def last_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def step_within(owner: ast.AST, line: int) -> Step | None:
    clauses = [*getattr(owner, "handlers", []), *getattr(owner, "cases", [])]
    blocks = [getattr(owner, name, []) for name in ("body", "orelse", "finalbody")]
    for block in blocks + [clause.body for clause in clauses]:
        on_line = [statement for statement in block if statement.lineno <= line <= last_line(statement)]
        if on_line:
            # Of several statements on one line, an exit is the likeliest to have been running.
            return Step(owner, block, next(filter(is_exit, on_line), on_line[0]))
    return None


def running(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of these statements, without the bodies of what they only define."""
    for node in statements:
        if not isinstance(node, DEFINITIONS):
            yield node
            yield from running(ast.iter_child_nodes(node))


def is_exit(statement: ast.stmt) -> bool:
    value = statement.exc if isinstance(statement, ast.Raise) else getattr(statement, "value", None)
    return value is not None and dotted(value.func if isinstance(value, ast.Call) else value) in EXITS


def does_work(statements: Iterable[ast.AST]) -> bool:
    return any(name not in EXITS and not IDLE.match(name) for name in callees(list(running(statements))))


def ends_its_function(steps: list[Step]) -> bool:
    """Whether a test had done its work, and had nothing left but to exit and say so."""
    if not is_exit(steps[0].statement) or any(isinstance(step.owner, LOOPS) for step in steps):
        return False

    def has_substance(statements: list[ast.stmt]) -> bool:
        return does_work(statements) or any(isinstance(node, ast.Assert) for node in running(statements))

    done = [steps[0].statement] + [statement for step in steps for statement in step.before()]
    return has_substance(done) and not any(has_substance(step.after()) for step in steps)
