"""Finds the tests that the project says must share a process. Groups may overlap; ci-run joins those that do."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from types import ModuleType
from typing import Any

import pytest

DOCUMENTS = (".ipynb", ".md", ".rst")
DEPENDENCY_SCOPES: dict[str, Any] = {"package": pytest.Package, "module": pytest.Module, "class": pytest.Class}


def find(config: pytest.Config, items: list[pytest.Item], dist: str) -> list[list[int]]:
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        for key in _keys(item, dist):
            groups[key].append(index)
    ties = list(groups.values())
    if "pytest_dependency" in sys.modules:
        ties.extend(_dependencies(items))
    if "pytest_depends" in sys.modules:
        ties.extend(_resolved_dependencies(items))
    if "pytest_order" in sys.modules or "pytest_ordering" in sys.modules:
        ties.extend(_orders(config, items))
    return [tie for tie in ties if len(tie) > 1]


def _function_id(item: pytest.Item) -> str:
    """The id without its parameters, which may hold anything."""
    file, separator, rest = item.nodeid.partition("::")
    return file + separator + rest.partition("[")[0]


def _keys(item: pytest.Item, dist: str) -> Iterator[Hashable]:
    for mark in item.iter_markers():
        if mark.name == "xdist_group":
            yield "group", str(mark.args[0] if mark.args else mark.kwargs.get("name", "default"))
        elif mark.name == "incremental":
            # The marker of pytest's own recipe for a class whose steps build on each other.
            yield "scope", _function_id(item).rpartition("::")[0]
    if dist == "loadscope":
        yield "scope", _function_id(item).rpartition("::")[0]
    if dist == "loadfile" or _is_example(item):
        yield "file", item.path
    if "pytest_steps" in sys.modules and _may_have_steps(getattr(item, "module", None)):
        yield "function", _function_id(item)


def _is_example(item: pytest.Item) -> bool:
    """The cells of a notebook and the examples of a document share their variables."""
    return item.path.suffix in DOCUMENTS or type(item).__module__.startswith("sybil.")


@lru_cache(maxsize=None)
def _may_have_steps(module: ModuleType | None) -> bool:
    """pytest-steps makes the steps of one test the cases of its function."""
    plugin: Any = sys.modules["pytest_steps"]
    return module is not None and any(value is plugin.test_steps or value is plugin for value in vars(module).values())


def _resolved_dependencies(items: list[pytest.Item]) -> Iterator[list[int]]:
    """pytest-depends has worked out by now which tests each name stands for."""
    plugin: Any = sys.modules["pytest_depends"]
    if not plugin.managers:
        return
    places = {plugin.clean_nodeid(item.nodeid): index for index, item in enumerate(items)}
    for test, needs in plugin.managers[-1].dependencies.items():
        yield [places[member] for member in (test, *sorted(needs.dependencies)) if member in places]


def _as_list(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [str(one) for one in value or ()]


def _dependencies(items: list[pytest.Item]) -> Iterator[list[int]]:
    """pytest-dependency skips a test unless the tests that it names have passed in the same process."""
    plugin: Any = sys.modules["pytest_dependency"]
    marks = [item.get_closest_marker("dependency") for item in items]
    known = [index for index, mark in enumerate(marks) if mark or getattr(plugin, "_automark", False)]
    by_name: defaultdict[str, list[int]] = defaultdict(list)
    for index in known:
        mark = marks[index]
        given = mark.kwargs.get("name") if mark else None
        # With no name of its own a test goes by its id, less the file and the class in the narrower scopes.
        parts = items[index].nodeid.split("::", 2)
        for name in [given] if given else ["::".join(parts[start:]) for start in range(len(parts))]:
            by_name[name].append(index)

    for index, mark in enumerate(marks):
        if mark:
            scope = DEPENDENCY_SCOPES.get(mark.kwargs.get("scope", "module"), pytest.Session)
            within = items[index].getparent(scope)
            named = [other for name in _as_list(mark.kwargs.get("depends")) for other in by_name[name]]
            yield [index, *(other for other in named if items[other].getparent(scope) is within)]

    # `depends(request, ...)` names its tests only as it runs, so they may be any that are marked.
    by_module: defaultdict[Any, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        by_module[getattr(item, "module", None)].append(index)
    for module, members in by_module.items():
        if module and any(value is plugin.depends or value is plugin for value in vars(module).values()):
            yield [*members, *known]


def _orders(config: pytest.Config, items: list[pytest.Item]) -> Iterator[list[int]]:
    """pytest-order places a test by a number, or before or after tests that it names."""
    scope = getattr(config.option, "order_scope", None)
    prefix = getattr(config.option, "order_marker_prefix", None)
    by_name: defaultdict[str, list[int]] = defaultdict(list)
    by_file: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        by_file[item.path].append(index)
        for name in _function_id(item).split("::")[1:]:
            by_name[name].append(index)

    numbered_files = set()
    for index, item in enumerate(items):
        for mark in item.iter_markers():
            if prefix and mark.name.startswith(prefix):
                numbered_files.add(item.path)
            if mark.name not in ("order", "run"):
                continue
            if mark.args or "index" in mark.kwargs or "order" in mark.kwargs:
                numbered_files.add(item.path)
            for label in _as_list(mark.kwargs.get("before")) + _as_list(mark.kwargs.get("after")):
                named = by_name[label.partition("[")[0].rpartition("::")[2]]
                # A label with no file is of the test's own.
                is_local = ".py::" not in label
                yield [index, *(other for other in named if not is_local or items[other].path == item.path)]

    # A number also places a test before or after its unmarked neighbours, so whole files are tied.
    files = [members for path, members in by_file.items() if path in numbered_files]
    if scope in ("module", "class"):
        yield from files
    else:
        yield [index for members in files for index in members]
