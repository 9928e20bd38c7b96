"""Answers small questions about a script's syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from . import rules

FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef)


def dotted_name(node: ast.AST) -> str:
    """Returns a name such as "os.path.join". A part that is not a name is empty, so `make().run` gives ".run"."""
    if isinstance(node, ast.Attribute):
        return f"{dotted_name(node.value)}.{node.attr}"
    if isinstance(node, ast.Name):
        return node.id
    return ""


def last_part(name: str) -> str:
    return name.rpartition(".")[2]


def called_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Looks only at these nodes, and not at their children."""
    return {dotted_name(node.func) for node in nodes if isinstance(node, ast.Call)}


def find_test_functions(nodes: Iterable[ast.AST]) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    """Looks only at these nodes, and not at their children."""
    return [node for node in nodes if isinstance(node, FUNCTION_NODES) and rules.TEST_FUNCTION.matches(node.name)]
