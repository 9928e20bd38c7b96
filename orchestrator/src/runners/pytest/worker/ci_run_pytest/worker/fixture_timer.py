"""Measures the time that a test spends on fixtures which other tests share."""

from __future__ import annotations

import time
from collections.abc import Generator
from functools import partial
from typing import Any

import pytest

# freezegun replaces every clock function that it finds among a module's globals. The wrapper hides this one from it.
now = partial(time.perf_counter)

# For each of pytest's fixture scopes, the key under which the worker protocol's `shared_s` holds its time.
CATEGORY_BY_SCOPE = {"class": "class", "module": "file", "package": "worker", "session": "worker"}


def is_shared(request: pytest.FixtureRequest) -> bool:
    """For a test outside a class, a class-scoped fixture belongs to that test alone."""
    return request.scope in CATEGORY_BY_SCOPE and not isinstance(request.node, pytest.Item)


class SharedFixtureTimer:
    """The plugin that times set-up and teardown. Where fixtures nest, time counts only for the innermost one."""

    def __init__(self) -> None:
        self._seconds_by_category: dict[str, float] = {}
        # The categories of the fixtures that are being set up or torn down, innermost last.
        self._stack: list[str] = []
        self._last_switch_time = 0.0

    def take(self) -> dict[str, float]:
        """Returns the seconds in each category since the last call."""
        seconds_by_category = self._seconds_by_category
        self._seconds_by_category = {}
        self._stack = []
        return seconds_by_category

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: pytest.FixtureRequest) -> Generator[None, Any, None]:
        if not is_shared(request):
            yield
            return
        enter = partial(self._enter, CATEGORY_BY_SCOPE[request.scope])
        # Finalizers run in reverse order, so the two that are added here surround the fixture's own teardown.
        fixturedef.addfinalizer(self._leave)
        enter()
        yield
        self._leave()
        fixturedef.addfinalizer(enter)

    def _enter(self, category: str) -> None:
        self._count_elapsed_time()
        self._stack.append(category)

    def _leave(self) -> None:
        self._count_elapsed_time()
        if self._stack:
            self._stack.pop()

    def _count_elapsed_time(self) -> None:
        current_time = now()
        if self._stack:
            category = self._stack[-1]
            elapsed = current_time - self._last_switch_time
            self._seconds_by_category[category] = self._seconds_by_category.get(category, 0.0) + elapsed
        self._last_switch_time = current_time
