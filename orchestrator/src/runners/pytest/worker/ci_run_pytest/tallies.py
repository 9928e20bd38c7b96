"""Carries what a conftest has gathered while the tests ran, such as a list of results, from workers to the controller.

Its hooks for the session's end then judge the whole session. Only plain data travels, and only where the workers'
changes add up in one way: lists are joined, sets and dicts united, and numbers added if the conftest counts with them.
"""

from __future__ import annotations

import copy
import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from typing import Any

import pytest

from . import hooks

SCALARS = (type(None), bool, int, float, str, bytes)
SEQUENCES = (list, tuple, set, frozenset)
MAPPINGS = (dict, defaultdict, OrderedDict, Counter)
SETS_AN_ATTRIBUTE = re.compile(r"\b(session|config)\.(\w+)\s*=[^=]")
PYTESTS_OWN = ("exitstatus", "testsfailed", "testscollected", "shouldstop", "shouldfail")
ABSENT = object()


class NotPlain(Exception):
    pass


class Conflict(Exception):
    pass


def _plain(value: Any) -> Any:
    """A copy that holds built-in types alone."""
    if type(value) in SCALARS:
        return value
    if type(value) in SEQUENCES:
        return type(value)(map(_plain, value))
    if type(value) in MAPPINGS:
        return {_plain(key): _plain(item) for key, item in value.items()}
    raise NotPlain


def _variables(session: pytest.Session, files: set[str]) -> Iterator[tuple[tuple[str, str, str], dict[str, Any]]]:
    """Each as its file, its holder and its name, with the holder's attributes."""
    holders = {"session": session, "config": session.config}
    modules = {getattr(plugin, "__file__", None): plugin for plugin in session.config.pluginmanager.get_plugins()}
    for file in sorted(files.intersection(modules)):
        text = hooks.text_of(file)
        # Such a conftest carries its results itself.
        if "workeroutput" in text:
            continue
        for name in list(vars(modules[file])):
            if not name.startswith("__"):
                yield (file, "module", name), vars(modules[file])
        for holder, name in sorted(set(SETS_AN_ATTRIBUTE.findall(text))):
            if name not in PYTESTS_OWN:
                yield (file, holder, name), vars(holders[holder])


class Tallies:
    """The variables as they are now, to tell later which have changed."""

    def __init__(self, session: pytest.Session, files: set[str]) -> None:
        self._session = session
        self._files = files
        self._before = self._read()

    def _read(self) -> dict[tuple[str, str, str], Any]:
        values = {}
        for key, attributes in _variables(self._session, self._files):
            try:
                values[key] = _plain(attributes[key[2]])
            except (NotPlain, KeyError, RecursionError):
                continue
        return values

    def changes(self) -> list[tuple[tuple[str, str, str], Any, Any]]:
        """Each variable that has changed, with its value before and now."""
        before = self._before
        return [(key, before[key], now) for key, now in self._read().items() if key in before and before[key] != now]

    def take_over(self, changes: list[Any], all_changes: list[Any]) -> None:
        """Sets the variables to the sum of the workers' changes, unless hearing the reports has filled them here."""
        filled = {key for key, _, _ in self.changes()}
        for key, attributes in _variables(self._session, self._files):
            if key in filled or not any(changed == key for changed, _, _ in changes):
                continue
            current = attributes.get(key[2])
            counting = re.compile(rf"\b{key[2]}\b[^=\n]*[-+]=")
            is_count = isinstance(current, Counter) or bool(counting.search(hooks.text_of(key[0])))
            try:
                # A variable that does not add up over all workers is left out for some of them too.
                _join_all(key, all_changes, is_count)
                attributes[key[2]] = _like(current, _join_all(key, changes, is_count))
            except Conflict:
                continue


def _join_all(key: object, changes: list[Any], is_count: bool) -> Any:
    versions = [(before, after) for changed, before, after in changes if changed == key]
    total = versions[0][1]
    for before, after in versions[1:]:
        total = _join(total, before, after, is_count)
    return total


def _join(total: Any, before: Any, after: Any, is_count: bool) -> Any:
    """Adds to the total what one worker changed."""
    if after == before:
        return total
    if isinstance(total, dict) and isinstance(after, dict):
        known = before if isinstance(before, dict) else {}
        joined = {key: value for key, value in total.items() if key in after or key not in known}
        for key, value in after.items():
            joined[key] = _join(total[key], known.get(key, ABSENT), value, is_count) if key in total else value
        return joined
    if isinstance(total, set) and isinstance(after, set):
        known_members = before if isinstance(before, set) else set()
        return (total - (known_members - after)) | (after - known_members)
    if isinstance(total, list) and isinstance(after, list):
        start = before if isinstance(before, list) else []
        if after[: len(start)] == start:
            return total + after[len(start) :]
    elif is_count and type(total) in (int, float) and type(after) in (int, float):
        return total + after - (before if type(before) in (int, float) else 0)
    elif total in (before, after):
        return after
    raise Conflict


def _like(current: Any, value: Any) -> Any:
    """Keeps the kind of mapping, such as a defaultdict."""
    if not (isinstance(current, dict) and isinstance(value, dict)):
        return value
    mapping = copy.copy(current)
    mapping.clear()
    mapping.update(value)
    return mapping
