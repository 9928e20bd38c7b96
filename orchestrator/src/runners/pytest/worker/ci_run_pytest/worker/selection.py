"""Tells ci-run what pytest collected, and deselects the tests that the run does not want."""

from __future__ import annotations

import inspect
import re
import sys
from collections import Counter
from collections.abc import Generator
from typing import Any, NamedTuple

import pytest

from ..base.channel import Channel, as_received
from ..base.masking import Mask
from ..compat.ties import find_ties
from ..session import hooks, project_hooks
from . import filters
from .collection import Collection

# Matches code that changes `session.items`, by an assignment or by one of a list's methods.
EDITS_ITEMS = re.compile(r"\.items(\[.*\])?\s*\+?=[^=]|\.items\.(sort|reverse|remove|append|extend|insert|pop|clear)")


class SelectedTest(NamedTuple):
    """A test that ci-run may order this worker to run."""

    collection_index: int
    item: pytest.Item


class Selection:
    """The plugin that sends the `collected` reply and obeys the `select` order."""

    def __init__(
        self,
        *,
        channel: Channel,
        start: dict[str, Any],
        collection: Collection,
        mask: Mask,
        dist: str,
        session_checks: list[str],
    ) -> None:
        self._channel = channel
        self._filters = start["filters"]
        self._collection = collection
        self._mask = mask
        self._dist = dist
        # The project's checks that need the results of all tests, such as "coverage floor", worded for the user.
        self.session_checks = session_checks
        # The selected tests, by ci-run's ids for them.
        self.tests: dict[str, SelectedTest] = {}
        # True if ci-run wants no test from this process, and will send no further order.
        self.is_dismissed = False
        self._item_editing_hooks: list[Any] = []
        self._has_all_files = start["files"] is None
        self._collected_count = 0

    def is_whole_suite(self, distinct_test_count: int) -> bool:
        """Whether a process that has run this many different tests has run all that plain pytest would run."""
        return self._has_all_files and distinct_test_count == self._collected_count

    def pytest_collection_modifyitems(self, config: pytest.Config) -> None:
        """Detaches the project's `pytest_collection_finish` hooks that edit the items, so `_select` can call them."""
        hook_name = "pytest_collection_finish"
        self._item_editing_hooks = [hook for hook in hooks.implementations(config, hook_name) if _edits_items(hook)]
        for hook in self._item_editing_hooks:
            hooks.detach(config, hook_name, hook)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, Any, None]:
        # pytest also calls this hook while an exception from a failed collection propagates.
        if sys.exc_info()[1] is None:
            self._select(session)
        yield

    def _select(self, session: pytest.Session) -> None:
        # These edits must come first, so that ci-run receives the final list of tests.
        hooks.call(session.config, "pytest_collection_finish", self._item_editing_hooks, session=session)
        self._collection.finish()
        items = self._collection.runnable(session.items)
        self._collected_count = len(items)
        test_ids = _unique_test_ids(items, self._mask)
        if _uses_syrupy(items):
            self.session_checks.append("check for unused snapshots")
        self._channel.send(
            "collected",
            tests=test_ids,
            kept=filters.evaluate(self._filters, items),
            deselected=[self._mask.test_id(nodeid) for nodeid in self._collection.deselected_ids(session.items)],
            imports=self._collection.import_seconds,
            ties=find_ties(session.config, items, self._dist),
        )

        order = self._channel.receive()
        self.is_dismissed = order["order"] != "select"
        if not self.is_dismissed:
            self._apply_order(order, items, test_ids)
        self._deselect_other_items(session)

    def _apply_order(self, order: dict[str, Any], items: list[pytest.Item], test_ids: list[str]) -> None:
        # A test whose id differs at each import gets the id that the plan has for it.
        planned_ids = dict(order["renamed"])
        unwanted_indexes = set(order["unwanted"])
        for index, item in enumerate(items):
            if index not in unwanted_indexes:
                test_id = planned_ids.get(index, test_ids[index])
                self.tests[test_id] = SelectedTest(index, item)

    def _deselect_other_items(self, session: pytest.Session) -> None:
        selected = {id(test.item) for test in self.tests.values()}
        deselected_items = [item for item in session.items if id(item) not in selected]
        if deselected_items:
            session.items[:] = [item for item in session.items if id(item) in selected]
            session.config.hook.pytest_deselected(items=deselected_items)


def _unique_test_ids(items: list[pytest.Item], mask: Mask) -> list[str]:
    """pytest allows two tests with the same id, but ci-run must tell them apart. The second becomes `ID[#2]`."""
    counts: Counter[str] = Counter()
    test_ids = []
    for item in items:
        test_id = mask.test_id(as_received(item.nodeid))
        counts[test_id] += 1
        count = counts[test_id]
        test_ids.append(test_id if count == 1 else f"{test_id}[#{count}]")
    return test_ids


def _uses_syrupy(items: list[pytest.Item]) -> bool:
    return "syrupy" in sys.modules and any("snapshot" in getattr(item, "fixturenames", ()) for item in items)


def _edits_items(hook: Any) -> bool:
    if project_hooks.project_file(hook) is None:
        return False
    return bool(EDITS_ITEMS.search(inspect.getsource(hook.function)))
