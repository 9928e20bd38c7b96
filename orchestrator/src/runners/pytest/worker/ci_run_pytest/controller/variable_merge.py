"""Merges the workers' changes to conftest variables (see `session/conftest_variables.py`) into the controller's copies.

A variable is merged only if there is one obvious way to do it: lists are concatenated, sets and dicts are united, and
numbers are added if the conftest uses them as counters. Any other variable keeps the controller's value.
"""

from __future__ import annotations

import copy
import re
from collections import Counter
from typing import Any

from ..session import project_hooks
from ..session.conftest_variables import Change, Variable, VariableSnapshot

NUMBER_TYPES = (int, float)
# Stands for the earlier value of a key that a worker has added to a dict.
MISSING = object()


class MergeConflict(Exception):
    """Two workers have changed a value in ways that cannot be combined."""


def apply_changes(snapshot: VariableSnapshot, changes: list[Change], all_changes: list[Change]) -> None:
    """Sets the variables to the merged `changes`, which may come from only some workers. `all_changes` come from all.

    A variable that has changed here since the snapshot is left alone, because the replay has already filled it.
    """
    filled_by_replay = {change.variable for change in snapshot.changes()}
    for variable, namespace in snapshot.variables():
        variable_changes = _changes_of(variable, changes)
        if variable in filled_by_replay or not variable_changes:
            continue
        current_value = namespace.get(variable.name)
        is_counter = isinstance(current_value, Counter) or _is_incremented(variable)
        try:
            # A variable that cannot be merged over all workers must not be merged over some of them either.
            _merge_changes(_changes_of(variable, all_changes), is_counter=is_counter)
            merged = _merge_changes(variable_changes, is_counter=is_counter)
        except MergeConflict:
            continue
        namespace[variable.name] = _keep_mapping_type(current_value, merged)


def _changes_of(variable: Variable, changes: list[Change]) -> list[Change]:
    return [change for change in changes if change.variable == variable]


def _is_incremented(variable: Variable) -> bool:
    """Whether the conftest applies `+=` or `-=` to the variable, or to an item of it."""
    increment = rf"\b{variable.name}\b[^=\n]*[-+]="
    return bool(re.search(increment, project_hooks.source_of(variable.file)))


def _merge_changes(changes: list[Change], *, is_counter: bool) -> Any:
    total = changes[0].after
    for change in changes[1:]:
        total = _merge(total, change.before, change.after, is_counter=is_counter)
    return total


def _merge(total: Any, before: Any, after: Any, *, is_counter: bool) -> Any:
    """Returns `total` with one more worker's change from `before` to `after` applied."""
    if after == before:
        return total
    if isinstance(total, dict) and isinstance(after, dict):
        return _merge_dicts(total, before if isinstance(before, dict) else {}, after, is_counter=is_counter)
    if isinstance(total, set) and isinstance(after, set):
        return _merge_sets(total, before if isinstance(before, set) else set(), after)
    if isinstance(total, list) and isinstance(after, list):
        return _merge_lists(total, before if isinstance(before, list) else [], after)
    if is_counter and type(total) in NUMBER_TYPES and type(after) in NUMBER_TYPES:
        initial_count = before if type(before) in NUMBER_TYPES else 0
        return total + after - initial_count
    # Any other value can be merged only if the other workers have left it alone, or have made the same change.
    if total in (before, after):
        return after
    raise MergeConflict


def _merge_dicts(total: dict[Any, Any], before: dict[Any, Any], after: dict[Any, Any], *, is_counter: bool) -> Any:
    removed_keys = before.keys() - after.keys()
    merged = {key: value for key, value in total.items() if key not in removed_keys}
    for key, value in after.items():
        if key in total:
            merged[key] = _merge(total[key], before.get(key, MISSING), value, is_counter=is_counter)
        else:
            merged[key] = value
    return merged


def _merge_sets(total: set[Any], before: set[Any], after: set[Any]) -> set[Any]:
    removed = before - after
    added = after - before
    return (total - removed) | added


def _merge_lists(total: list[Any], before: list[Any], after: list[Any]) -> list[Any]:
    has_only_appended = after[: len(before)] == before
    if not has_only_appended:
        raise MergeConflict
    return total + after[len(before) :]


def _keep_mapping_type(current_value: Any, merged: Any) -> Any:
    """Workers send every mapping as a plain dict, but the conftest may rely on its being a defaultdict, for example."""
    if not (isinstance(current_value, dict) and isinstance(merged, dict)):
        return merged
    mapping = copy.copy(current_value)
    mapping.clear()
    mapping.update(merged)
    return mapping
