"""Tells ci-run what pytest collected, and deselects the tests that the run does not want."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Generator
from typing import Any

import pytest

from . import filters, hooks, ties
from .channel import Channel
from .collection import Collection, names_of
from .masking import Mask

EDITS_ITEMS = re.compile(r"\.items(\[.*\])?\s*\+?=[^=]|\.items\.(sort|reverse|remove|append|extend|insert|pop|clear)")


class Selection:
    def __init__(
        self, channel: Channel, start: dict[str, Any], collection: Collection, dist: str, gates: list[str]
    ) -> None:
        self._channel = channel
        self._filters = start["filters"]
        self._mask = Mask(start["secrets"])
        self._collection = collection
        self._dist = dist
        # What judges all results together, in the user's words.
        self.gates = gates
        # The selected tests by ci-run's names for them, each with its place in the collection.
        self.tests: dict[str, tuple[int, pytest.Item]] = {}
        # ci-run wants no test of this process, and has said its last word.
        self.is_dismissed = False
        self._late_editors: list[Any] = []
        self._has_all_files = start["files"] is None
        self._collected_count = 0

    def is_whole_with(self, tests_run: int) -> bool:
        """Whether a process that has run so many different tests has run all that pytest would."""
        return self._has_all_files and tests_run == self._collected_count

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, Any, None]:
        # pytest calls this hook on its way out of a failed collection too.
        if sys.exc_info()[1] is None:
            self._select(session)
        yield

    def pytest_collection_modifyitems(self, config: pytest.Config) -> None:
        """Sets aside the project's hooks that edit the items as late as `pytest_collection_finish`."""
        name = "pytest_collection_finish"
        self._late_editors = [hook for hook in hooks.implementations(config, name) if _edits_items(hook)]
        for hook in self._late_editors:
            hooks.detach(config, name, hook)

    def _select(self, session: pytest.Session) -> None:
        config = session.config
        hooks.call(config, "pytest_collection_finish", self._late_editors, session=session)
        items, deselected = self._collection.finish(session.items)
        self._collected_count = len(items)
        names = names_of(items, self._mask)
        if "syrupy" in sys.modules and any("snapshot" in getattr(item, "fixturenames", ()) for item in items):
            self.gates.append("check for unused snapshots")
        self._channel.send(
            "collected",
            tests=names,
            kept=filters.evaluate(self._filters, items),
            deselected=[self._mask.test_id(name) for name in deselected],
            imports=self._collection.import_seconds,
            ties=ties.find(config, items, self._dist),
        )
        order = self._channel.receive()
        self.is_dismissed = order["order"] != "select"
        if not self.is_dismissed:
            for place, name in order["renamed"]:
                names[place] = name
            unwanted = set(order["unwanted"])
            self.tests = {names[place]: (place, item) for place, item in enumerate(items) if place not in unwanted}

        wanted = {id(item) for _, item in self.tests.values()}
        left_out = [item for item in session.items if id(item) not in wanted]
        if left_out:
            session.items[:] = [item for item in session.items if id(item) in wanted]
            config.hook.pytest_deselected(items=left_out)


def _edits_items(hook: Any) -> bool:
    return hooks.project_file(hook) is not None and bool(EDITS_ITEMS.search(inspect.getsource(hook.function)))
