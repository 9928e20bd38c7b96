"""Measures the time that a test spends on fixtures which other tests share."""

from __future__ import annotations

import time
from collections.abc import Generator
from functools import partial
from typing import Any

import pytest

# Wrapped, since freezegun replaces the clock functions that it finds among a module's names.
now = partial(time.perf_counter)

GROUPS = {"class": "class", "module": "file", "package": "worker", "session": "worker"}


class SharedClock:
    """Each moment counts for the innermost fixture that is being set up or torn down, and so only once."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}
        self._open: list[str] = []
        self._since = 0.0

    def take(self) -> dict[str, float]:
        seconds, self._seconds, self._open = self._seconds, {}, []
        return seconds

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: pytest.FixtureRequest) -> Generator[None, Any, None]:
        # Outside a class, a class fixture belongs to the test itself.
        if request.scope not in GROUPS or isinstance(request.node, pytest.Item):
            yield
            return
        enter = partial(self._enter, GROUPS[request.scope])
        # Finalizers run in reverse, so these two surround the fixture's own.
        fixturedef.addfinalizer(self._leave)
        enter()
        yield
        self._leave()
        fixturedef.addfinalizer(enter)

    def _enter(self, group: str) -> None:
        self._charge()
        self._open.append(group)

    def _leave(self) -> None:
        self._charge()
        del self._open[-1:]

    def _charge(self) -> None:
        since, self._since = self._since, now()
        if self._open:
            self._seconds[self._open[-1]] = self._seconds.get(self._open[-1], 0.0) + self._since - since
