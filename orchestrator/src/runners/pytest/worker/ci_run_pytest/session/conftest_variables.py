"""Detects what a conftest has gathered in its variables while the tests ran, such as a list of results.

Each worker saves these changes, and the controller merges them (see `controller/variable_merge.py`), so that the
conftest's hooks for the session's end can judge the whole session. Only values of built-in types are carried over.
"""

from __future__ import annotations

import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pytest

from . import project_hooks

SCALAR_TYPES = (type(None), bool, int, float, str, bytes)
COLLECTION_TYPES = (list, tuple, set, frozenset)
MAPPING_TYPES = (dict, defaultdict, OrderedDict, Counter)
# Matches an assignment such as `config.results = []`.
ATTRIBUTE_ASSIGNMENT = re.compile(r"\b(session|config)\.(\w+)\s*=[^=]")
# A conftest may set these attributes too, but they belong to pytest.
PYTEST_ATTRIBUTES = ("exitstatus", "testsfailed", "testscollected", "shouldstop", "shouldfail")


class Variable(NamedTuple):
    """A global of a conftest, or an attribute that the conftest sets on pytest's session or config."""

    file: str
    # "module", "session" or "config".
    owner: str
    name: str


class Change(NamedTuple):
    """A variable's values before and after the tests, in one process."""

    variable: Variable
    before: Any
    after: Any

    def to_saved(self) -> tuple[Any, ...]:
        return tuple(self.variable), self.before, self.after

    @classmethod
    def from_saved(cls, saved: tuple[Any, ...]) -> Change:
        variable, before, after = saved
        return cls(Variable(*variable), before, after)


class VariableSnapshot:
    """Copies the variables of some conftests when it is created, in order to find their changes later."""

    def __init__(self, session: pytest.Session, files: set[str]) -> None:
        self._session = session
        self._files = files
        self._initial_values = self._copy_values()

    def variables(self) -> Iterator[tuple[Variable, dict[str, Any]]]:
        """Yields each variable with its namespace, which is the `__dict__` of its owner."""
        config = self._session.config
        owners = {"session": self._session, "config": config}
        modules = {getattr(plugin, "__file__", None): plugin for plugin in config.pluginmanager.get_plugins()}
        for file in sorted(self._files.intersection(modules)):
            source = project_hooks.source_of(file)
            # A conftest that uses xdist's `workeroutput` sends its results to the controller by itself.
            if "workeroutput" in source:
                continue
            module_globals = vars(modules[file])
            for name in list(module_globals):
                if not name.startswith("__"):
                    yield Variable(file, "module", name), module_globals
            for owner, name in sorted(set(ATTRIBUTE_ASSIGNMENT.findall(source))):
                if name not in PYTEST_ATTRIBUTES:
                    yield Variable(file, owner, name), vars(owners[owner])

    def _copy_values(self) -> dict[Variable, Any]:
        values = {}
        for variable, namespace in self.variables():
            try:
                values[variable] = _plain_copy(namespace[variable.name])
            except (NotPlainData, KeyError, RecursionError):
                continue
        return values

    def changes(self) -> list[Change]:
        changes = []
        for variable, value in self._copy_values().items():
            if variable in self._initial_values and self._initial_values[variable] != value:
                changes.append(Change(variable, self._initial_values[variable], value))
        return changes


class NotPlainData(Exception):
    """A value holds an object that is not of a built-in type."""


def _plain_copy(value: Any) -> Any:
    """Returns a deep copy that consists of built-in types only."""
    if type(value) in SCALAR_TYPES:
        return value
    if type(value) in COLLECTION_TYPES:
        return type(value)(map(_plain_copy, value))
    if type(value) in MAPPING_TYPES:
        return {_plain_copy(key): _plain_copy(item) for key, item in value.items()}
    raise NotPlainData
