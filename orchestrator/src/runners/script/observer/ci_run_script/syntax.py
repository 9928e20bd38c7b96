"""Small questions about a script's syntax tree."""

from __future__ import annotations

import ast
import re

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
EXITS = ("sys.exit", "exit", "quit", "os._exit", "SystemExit")
RUNNERS = {"unittest.main", "pytest.main"}
# Calls that are no sign of work.
IDLE = re.compile(r"print$|sys\.|os\.environ|logg|warnings\.|torch\.manual|register_\w+_ci$")


def tests_in(nodes: list[ast.AST]) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    return [node for node in nodes if isinstance(node, FUNCTIONS) and node.name.startswith("test")]


def action(node: ast.AST) -> str:
    """What a statement calls, looking through `sys.exit(...)`."""
    value = node.exc if isinstance(node, ast.Raise) else node.value if isinstance(node, ast.Expr) else None
    while isinstance(value, ast.Call) and dotted(value.func) in EXITS:
        value = value.args[0] if value.args else None
    return dotted(value.func) if isinstance(value, ast.Call) else ""


def callees(nodes: list[ast.AST]) -> set[str]:
    return {dotted(node.func) for node in nodes if isinstance(node, ast.Call)}


def dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
