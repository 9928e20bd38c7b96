"""Tells the recorder of `--affected` which file, fixture or test the worker is busy with."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pytest

from ..base import recorder
from .collection import FOLDER_COLLECTOR
from .fixture_timer import is_shared

# A test cannot leave anything for later tests in a value of these types.
IMMUTABLE_TYPES = (type(None), str, bytes, int, float, os.PathLike)
# The names of the fixtures in which pytest wraps `setup_class`, `setUpClass` and their kin.
XUNIT_FIXTURES = ("_xunit_", "_unittest_", "xunit_", "unittest_")


class RecordedScopes:
    """The plugin that surrounds collection, shared fixtures and tests with scopes."""

    def __init__(self) -> None:
        # The scopes of the shared fixtures that are set up, by the fixture's name. An override has the same name.
        self._live_fixtures: dict[str, list[str]] = {}
        self._fixture_numbers = itertools.count()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        is_folder = isinstance(collector, (pytest.Session, FOLDER_COLLECTOR))
        with recorder.scope("search", "") if is_folder else recorder.scope("file", str(collector.path)):
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        if not is_shared(request):
            yield
            return
        scope = f"{fixturedef.argname} {os.getpid()}.{next(self._fixture_numbers)}"
        self._live_fixtures.setdefault(fixturedef.argname, []).append(scope)
        requested_before = set(request._fixture_defs)

        # Finalizers run in reverse order, so the two that are added here surround the fixture's own teardown.
        fixturedef.addfinalizer(partial(self._end_fixture, fixturedef.argname, scope))
        with recorder.scope("fixture", scope):
            outcome = yield
            self._link_fixtures({*fixturedef.argnames, *request._fixture_defs.keys() - requested_before})
            if not outcome.excinfo and _can_hold_state(fixturedef, outcome.get_result()):
                recorder.note("mutable")
        fixturedef.addfinalizer(partial(recorder.enter, "fixture", scope))

    def _end_fixture(self, name: str, scope: str) -> None:
        recorder.leave("fixture", scope)
        self._live_fixtures[name].remove(scope)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: Any) -> Generator[None, Any, None]:
        """By now the test has asked for all its fixtures, and none of them has been torn down."""
        requested = getattr(getattr(item, "_request", None), "_fixture_defs", ())
        self._link_fixtures({*getattr(item, "fixturenames", ()), *requested})
        yield

    def _link_fixtures(self, names: set[str]) -> None:
        for name in names:
            for scope in self._live_fixtures.get(name, ()):
                recorder.note("link", "fixture", scope)

    @contextmanager
    def test(self, test_id: str, item: pytest.Item) -> Iterator[None]:
        if not recorder.is_recording():
            yield
            return
        with recorder.scope("test", test_id):
            recorder.note("link", "file", str(item.path))
            # A test's function may be inherited, or never be entered, so nothing else need lead to its own name.
            for node in item.listchain():
                if isinstance(node.parent, pytest.File):
                    recorder.note("defined", str(item.path), getattr(node, "originalname", node.name))
            yield


def _can_hold_state(fixturedef: Any, value: object) -> bool:
    if fixturedef.scope == "class" or fixturedef.argname.startswith(XUNIT_FIXTURES):
        return True
    module = sys.modules.get(getattr(fixturedef.func, "__module__", ""))
    is_installed = "-packages/" in (getattr(module, "__file__", None) or "")
    return not is_installed and not isinstance(value, IMMUTABLE_TYPES)
