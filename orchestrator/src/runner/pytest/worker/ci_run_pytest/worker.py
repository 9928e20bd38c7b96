"""Takes the place of pytest's loop over all tests: runs those that ci-run orders."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Generator
from typing import Any

import pytest

from . import garbage
from .channel import Channel
from .collection import Collection
from .console import Console
from .outcome import Outcome
from .timing import SharedClock, now

ABOUT_TESTS = (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Worker:
    def __init__(self, channel: Channel, console: Console, collection: Collection, clock: SharedClock) -> None:
        self._channel, self._console, self._collection, self._clock = channel, console, collection, clock
        self._outcome = Outcome()
        self._promised: pytest.Item | None = None
        self._left_cleanly: bool | None = None
        self._debugging = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._debugging = session.config.getoption("usepdb", False)
        self._channel.send("collected", **self._collection.admit(session, session.items))
        if self._collection.only_lists:
            garbage.search_no_more()
        else:
            garbage.search_as_usual()
        while True:
            order = self._channel.receive()
            if order["order"] == "run":
                self._channel.send("done", **self._run(session, order["test"], order["next"]))
            elif order["order"] == "load":
                items = self._collection.load(session, order["files"])
                self._channel.send("collected", **self._collection.admit(session, items))
            else:
                self._left_cleanly = self._tear_down_for(session, None)
                return True

    def _run(self, session: pytest.Session, test: str, following: str | None) -> dict[str, object]:
        item = self._collection.items.get(test)
        if item is None:
            return {"ending": "not_run", "reason": "pytest did not collect it in this worker", "duration_s": 0.0}
        began, self._outcome = now(), Outcome()
        if self._promised not in (item, None) and not self._tear_down_for(session, item):
            self._outcome.fail("the fixtures of the test before it failed in teardown")
        self._promised = self._collection.items.get(following or "")
        # pytest keeps what a test shares with the next one, which must not include the test's own fixtures.
        nextitem = copy.copy(item) if self._promised is item else self._promised
        names = dict(item.dtest.globs) if hasattr(item, "dtest") else None
        has_quit = self._run_protocol(item, nextitem)
        _make_fresh(item, names)
        return {
            "ending": self._outcome.ending,
            "reason": self._outcome.reason,
            "duration_s": now() - began,
            "shared_s": self._clock.take(),
            "spent": bool(has_quit or session.shouldstop or session.shouldfail),
            "quit": has_quit,
        }

    def _run_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """Says whether the user quit the debugger, which is no crash."""
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        except pytest.exit.Exception as stop:
            if stop.msg != "Quitting debugger":
                raise
            if self._outcome.ending == "not_run":
                self._outcome.reason = "the debugger was quit while it ran"
            self._tear_down_for(item.session, None)
            return True
        return False

    def _tear_down_for(self, session: pytest.Session, item: pytest.Item | None) -> bool:
        """Ends the fixtures that were kept for a test that did not come. Says whether that went well."""
        try:
            session._setupstate.teardown_exact(item)
        except KeyboardInterrupt:
            raise
        except BaseException:
            self._console.write(traceback.format_exc())
            return False
        return True

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._channel.end_if_forked(int(report.failed))
        # pytest-rerunfailures calls a failure that it will retry "rerun". The debugger shows failures itself.
        if report.outcome not in ("passed", "skipped") and not self._debugging:
            phase = "" if report.when == "call" else f"ERROR at {report.when} of "
            self._console.show_failure(phase + (report.head_line or report.nodeid), report)
        category = self._outcome.add(report)
        if category:
            self._console.count(category, report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        self._channel.end_if_forked(1)
        status = session.exitstatus
        yield
        # Outcomes have been reported. A status that a conftest sets on the way out has not, and stays.
        if self._left_cleanly is False:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        elif self._left_cleanly and status in ABOUT_TESTS and session.exitstatus == status:
            session.exitstatus = pytest.ExitCode.OK


def _make_fresh(item: Any, doctest_names: dict[str, object] | None) -> None:
    """Drops what a run left on the item, which may be run again."""
    item._report_sections.clear()
    if doctest_names is not None:
        item.dtest.globs = doctest_names
    elif hasattr(vars(item).get("_obj"), "__self__") and item.cls:
        item._obj = None
        vars(item).pop("_instance", None)
