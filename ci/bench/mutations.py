"""Makes small random edits to source files, which are likely to break something."""

from __future__ import annotations

import ast
import random
import re
from dataclasses import dataclass
from pathlib import Path

OTHER_COMPARISON = {"==": "!=", "!=": "==", "<=": "<", ">=": ">", " is not ": " is ", " not in ": " in "}
OTHER_RUST_OPERATOR = {" + ": " - ", " == ": " != ", " < ": " >= ", " > ": " <= ", " && ": " || "}


@dataclass
class Mutation:
    file: Path
    # The range of bytes to replace.
    start: int
    end: int
    replacement: str
    is_in_function: bool

    def applied_to(self, source: bytes) -> bytes:
        return source[: self.start] + self.replacement.encode() + source[self.end :]

    def __str__(self) -> str:
        source = self.file.read_bytes()
        line = source.count(b"\n", 0, self.start) + 1
        return f"{self.file.name}:{line}: {source[self.start : self.end][:40]!r} to {self.replacement[:40]!r}"


def choose_in_python(files: list[Path], count: int, choice: random.Random) -> list[Mutation]:
    """Half of the mutations are outside the bodies of functions, where following names is what counts."""
    mutations = [mutation for file in files for mutation in _python_mutations(file)]
    inside = [mutation for mutation in mutations if mutation.is_in_function]
    outside = [mutation for mutation in mutations if not mutation.is_in_function]
    return choice.sample(inside, count // 2) + choice.sample(outside, count - count // 2)


def choose_in_rust(files: list[Path], count: int, choice: random.Random) -> list[Mutation]:
    mutations = []
    for file in files:
        code = file.read_bytes().partition(b"#[cfg(test)]")[0]
        for line in re.finditer(rb"^ +(?:if|let) [^\n]*", code, re.MULTILINE):
            for operator, other in OTHER_RUST_OPERATOR.items():
                column = line[0].find(operator.encode())
                if column >= 0:
                    start = line.start() + column
                    mutations.append(Mutation(file, start, start + len(operator), other, is_in_function=True))
    return choice.sample(mutations, count)


def _python_mutations(file: Path) -> list[Mutation]:
    source = file.read_bytes()
    line_starts = [0, *(newline.end() for newline in re.finditer(b"\n", source))]
    mutations = []

    def visit(node: ast.AST, is_in_function: bool) -> None:
        if isinstance(node, (ast.expr, ast.stmt)) and node.end_lineno and node.end_col_offset is not None:
            start = line_starts[node.lineno - 1] + node.col_offset
            end = line_starts[node.end_lineno - 1] + node.end_col_offset
            replacement = _replacement(node, source[start:end].decode())
            if replacement is not None:
                mutations.append(Mutation(file, start, end, replacement, is_in_function))
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_docstring or isinstance(node, ast.JoinedStr):
            return
        body = node.body if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) else []
        for child in ast.iter_child_nodes(node):
            visit(child, is_in_function or child in body)

    visit(ast.parse(source), is_in_function=False)
    return mutations


def _replacement(node: ast.AST, text: str) -> str | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, bool):
        return str(not node.value)
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
        return str(node.value + 1)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return repr(node.value + "x")
    if isinstance(node, ast.Compare):
        operator = next((operator for operator in OTHER_COMPARISON if operator in text), None)
        return text.replace(operator, OTHER_COMPARISON[operator], 1) if operator else None
    if isinstance(node, ast.Return) and node.value:
        return "return None"
    if isinstance(node, ast.Assign) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
        return "pass"
    # A method under another name no longer overrides its base's.
    if isinstance(node, ast.FunctionDef):
        return text.replace(f"def {node.name}", f"def {node.name}_renamed", 1)
    return None
