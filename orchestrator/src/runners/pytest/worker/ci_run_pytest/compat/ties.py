"""Finds the ties: groups of tests that must share a process, according to the project's markers and plugins.

A tie is a list of indexes into the collected items. Ties may overlap, and ci-run joins those that do.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

DOCUMENT_SUFFIXES = (".ipynb", ".md", ".rst")
# The collector that bounds each `scope` of pytest-dependency. Any other scope means the whole session.
DEPENDENCY_SCOPES: dict[str, Any] = {"package": pytest.Package, "module": pytest.Module, "class": pytest.Class}
ORDER_MARKERS = ("order", "run")


def find_ties(config: pytest.Config, items: list[pytest.Item], dist: str) -> list[list[int]]:
    """`dist` is the value of xdist's --dist that the project asked for."""
    ties = _ties_by_key(items, dist)
    if "pytest_dependency" in sys.modules:
        ties.extend(_pytest_dependency_ties(items))
    if "pytest_depends" in sys.modules:
        ties.extend(_pytest_depends_ties(items))
    if "pytest_order" in sys.modules or "pytest_ordering" in sys.modules:
        ties.extend(_relative_order_ties(items))
        ties.extend(_numbered_order_ties(config, items))
    return [tie for tie in ties if len(tie) > 1]


def _ties_by_key(items: list[pytest.Item], dist: str) -> list[list[int]]:
    indexes_by_key: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        for key in _tie_keys(item, dist):
            indexes_by_key[key].append(index)
    return list(indexes_by_key.values())


def _tie_keys(item: pytest.Item, dist: str) -> Iterator[Hashable]:
    """Tests that have a key in common are tied."""
    for mark in item.iter_markers():
        if mark.name == "xdist_group":
            group_name = mark.args[0] if mark.args else mark.kwargs.get("name", "default")
            yield "group", str(group_name)
        elif mark.name == "incremental":
            # pytest's documentation has a recipe with this marker, for a class whose tests build on each other.
            yield "scope", _parent_id(item)
    if dist == "loadscope":
        yield "scope", _parent_id(item)
    if dist == "loadfile" or _is_document_example(item):
        yield "file", item.path
    # pytest-steps turns the steps of one test into the cases of its function.
    if "pytest_steps" in sys.modules and _imports_pytest_steps(getattr(item, "module", None)):
        yield "function", _function_id(item)


def _function_id(item: pytest.Item) -> str:
    """Returns the id without its parameters, which may contain any text, even "::"."""
    file, separator, rest = item.nodeid.partition("::")
    return file + separator + rest.partition("[")[0]


def _parent_id(item: pytest.Item) -> str:
    """Returns the id of the test's class, or of its file if it has no class."""
    return _function_id(item).rpartition("::")[0]


def _is_document_example(item: pytest.Item) -> bool:
    """The cells of a notebook share their variables, and so do the examples in a document."""
    return item.path.suffix in DOCUMENT_SUFFIXES or type(item).__module__.startswith("sybil.")


@lru_cache(maxsize=None)
def _imports_pytest_steps(module: ModuleType | None) -> bool:
    plugin: Any = sys.modules["pytest_steps"]
    return module is not None and _imports(module, plugin, "test_steps")


def _imports(module: ModuleType, plugin: ModuleType, function_name: str) -> bool:
    """Whether the module has imported the plugin, or one particular function from it."""
    function = getattr(plugin, function_name)
    return any(value is function or value is plugin for value in vars(module).values())


def _as_list(marker_argument: Any) -> list[str]:
    """A marker's argument may be one name, several names or None."""
    if isinstance(marker_argument, str):
        return [marker_argument]
    return [str(name) for name in marker_argument or ()]


def _pytest_depends_ties(items: list[pytest.Item]) -> Iterator[list[int]]:
    """By this time, pytest-depends has already resolved each name to the tests that it stands for."""
    plugin: Any = sys.modules["pytest_depends"]
    if not plugin.managers:
        return
    index_by_id = {plugin.clean_nodeid(item.nodeid): index for index, item in enumerate(items)}
    for test_id, resolved in plugin.managers[-1].dependencies.items():
        tied_ids = [test_id, *sorted(resolved.dependencies)]
        yield [index_by_id[tied_id] for tied_id in tied_ids if tied_id in index_by_id]


def _pytest_dependency_ties(items: list[pytest.Item]) -> Iterator[list[int]]:
    """pytest-dependency skips a test unless the tests that it names have passed in the same process."""
    plugin: Any = sys.modules["pytest_dependency"]
    marks = [item.get_closest_marker("dependency") for item in items]
    # The plugin tracks the results of marked tests only, unless its `automark_dependency` is on.
    tracks_all = getattr(plugin, "_automark", False)
    tracked = [index for index, mark in enumerate(marks) if mark or tracks_all]
    indexes_by_name: defaultdict[str, list[int]] = defaultdict(list)
    for index in tracked:
        for name in _dependency_names(items[index], marks[index]):
            indexes_by_name[name].append(index)

    for index, mark in enumerate(marks):
        if not mark:
            continue
        scope = DEPENDENCY_SCOPES.get(mark.kwargs.get("scope", "module"), pytest.Session)
        collector = items[index].getparent(scope)
        tie = [index]
        for name in _as_list(mark.kwargs.get("depends")):
            tie.extend(other for other in indexes_by_name[name] if items[other].getparent(scope) is collector)
        yield tie

    # A call of `depends(request, ...)` names its tests only at run time, so they may be any of the tracked ones.
    indexes_by_module: defaultdict[Any, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        indexes_by_module[getattr(item, "module", None)].append(index)
    for module, indexes in indexes_by_module.items():
        if module and _imports(module, plugin, "depends"):
            yield [*indexes, *tracked]


def _dependency_names(item: pytest.Item, mark: pytest.Mark | None) -> list[str]:
    """Returns the names by which other tests can depend on this one."""
    explicit_name = mark.kwargs.get("name") if mark else None
    if explicit_name:
        return [explicit_name]
    # The default name is the id. In module scope it lacks the file, and in class scope also the class.
    id_parts = item.nodeid.split("::", 2)
    return ["::".join(id_parts[first:]) for first in range(len(id_parts))]


def _relative_order_ties(items: list[pytest.Item]) -> Iterator[list[int]]:
    """Ties a test to the tests that the `before` and `after` of its pytest-order marker name."""
    indexes_by_name: defaultdict[str, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        for class_or_function in _function_id(item).split("::")[1:]:
            indexes_by_name[class_or_function].append(index)

    for index, item in enumerate(items):
        for label in _order_labels(item):
            name = label.partition("[")[0].rpartition("::")[2]
            others = indexes_by_name[name]
            # A label without a file refers to the test's own file.
            if ".py::" not in label:
                others = [other for other in others if items[other].path == item.path]
            yield [index, *others]


def _order_labels(item: pytest.Item) -> list[str]:
    labels = []
    for mark in item.iter_markers():
        if mark.name in ORDER_MARKERS:
            labels += _as_list(mark.kwargs.get("before"))
            labels += _as_list(mark.kwargs.get("after"))
    return labels


def _numbered_order_ties(config: pytest.Config, items: list[pytest.Item]) -> list[list[int]]:
    """Ties whole files, because pytest-order's number also moves a test before or after its unmarked neighbours."""
    marker_prefix = getattr(config.option, "order_marker_prefix", None)
    indexes_by_file: defaultdict[Path, list[int]] = defaultdict(list)
    numbered_files = set()
    for index, item in enumerate(items):
        indexes_by_file[item.path].append(index)
        if any(_gives_order_number(mark, marker_prefix) for mark in item.iter_markers()):
            numbered_files.add(item.path)

    file_ties = [indexes for file, indexes in indexes_by_file.items() if file in numbered_files]
    if getattr(config.option, "order_scope", None) in ("module", "class"):
        return file_ties
    # The numbers apply across the whole session, so all these files form one tie.
    return [[index for indexes in file_ties for index in indexes]]


def _gives_order_number(mark: pytest.Mark, marker_prefix: str | None) -> bool:
    if marker_prefix and mark.name.startswith(marker_prefix):
        return True
    return mark.name in ORDER_MARKERS and bool(mark.args or "index" in mark.kwargs or "order" in mark.kwargs)
