"""Replaces pytest's loop over all tests with one that runs the tests that ci-run orders, one at a time."""

from __future__ import annotations

import copy
import traceback
from typing import Any

import pytest

from ..base import gc_tuning
from ..base.channel import Channel
from ..session import hooks
from ..session.console import Console
from ..session.reasons import one_line
from ..session.results_file import Recorder
from .fixture_timer import SharedFixtureTimer, now
from .junit_properties import JunitProperties
from .outcome import Outcome
from .recorded_scopes import RecordedScopes
from .selection import Selection
from .session_end import SessionEnd
from .shared_teardown import SharedTeardownWatcher


class RunLoop:
    """The plugin that answers each `run` order with a `done` reply."""

    def __init__(
        self,
        *,
        config: pytest.Config,
        channel: Channel,
        console: Console,
        selection: Selection,
        fixture_timer: SharedFixtureTimer,
        recorder: Recorder,
        junit_properties: JunitProperties,
        session_end: SessionEnd,
        recorded_scopes: RecordedScopes,
        is_rank: bool,
    ) -> None:
        self._is_rank = is_rank
        self._channel = channel
        self._console = console
        self._selection = selection
        self._fixture_timer = fixture_timer
        self._recorder = recorder
        self._junit_properties = junit_properties
        self._session_end = session_end
        self._recorded_scopes = recorded_scopes
        self._shared_teardown = SharedTeardownWatcher(config)
        # The outcome of the test that is running.
        self._outcome = Outcome()
        # The test that the last order announced as the next one. pytest has kept the fixtures for it.
        self._expected_item: pytest.Item | None = None
        self._last_item: pytest.Item | None = None
        self._uses_debugger = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._session_end.start_counting_failures(session)
        if self._selection.is_dismissed:
            gc_tuning.skip_collection_at_exit()
            self._session_end.loop_finished(teardown_succeeded=True)
        elif session.config.option.collectonly:
            self._reject_foreign_loop(session)
        else:
            self._serve_orders(session)
        # This result keeps pytest's own loop from running.
        return True

    def _reject_foreign_loop(self, session: pytest.Session) -> None:
        """A plugin has turned pytest's loop off in order to run all tests itself, which it would do in every worker."""
        session.items.clear()
        packages = set(map(hooks.package_of, hooks.implementations(session.config, "pytest_runtestloop")))
        suspects = " or ".join(sorted(packages - {"_pytest", "pytest_cov", hooks.OUR_PACKAGE}))
        remedy = "turn it off with `-p no:NAME` in the suite's `args`"
        self._channel.send("misconfigured", reason=f"{suspects} runs the tests in a loop of its own: {remedy}")

    def _serve_orders(self, session: pytest.Session) -> None:
        self._uses_debugger = session.config.getoption("usepdb", False)
        self._session_end.start_recording_if_needed(session)
        gc_tuning.restore_threshold()
        self._channel.send("ready", recording=self._recorder.is_recording, gates=self._selection.session_checks)
        while True:
            order = self._channel.receive()
            if order["order"] != "run":
                break
            result = self._run_test(session, order["test"], order["next"])
            self._channel.send("done", **result)
        teardown_succeeded = self._tear_down_fixtures(session, keep_for=None)
        self._session_end.loop_finished(teardown_succeeded=teardown_succeeded)

    def _run_test(self, session: pytest.Session, test_id: str, next_test_id: str | None) -> dict[str, object]:
        """Returns the fields of the `done` reply."""
        if test_id not in self._selection.tests and self._is_rank:
            return self._sit_out(session, next_test_id)
        if test_id not in self._selection.tests:
            return {"ending": "not_run", "reason": "pytest did not collect it in this worker", "duration_s": 0.0}
        collection_index, item = self._selection.tests[test_id]
        self._session_end.tests_run.add(test_id)
        self._last_item = item

        start_time = now()
        self._outcome = Outcome()
        self._drop_fixtures_of_expected_item(session, item)
        next_item = self._expect_next(item, next_test_id)
        doctest_globals = dict(item.dtest.globs) if hasattr(item, "dtest") else None
        initial_property_count = len(item.user_properties)
        with self._recorded_scopes.test(test_id, item):
            user_quit = self._call_pytest(item, next_item)
        duration = now() - start_time

        junit_fields = self._junit_properties.take()
        self._recorder.save("test", test=test_id, place=collection_index, **junit_fields)
        properties = [(str(name), str(value)) for name, value in item.user_properties]
        _reset_for_retry(item, initial_property_count, doctest_globals)
        stop_request = session.shouldfail or session.shouldstop
        return {
            "ending": self._outcome.ending,
            "reason": self._outcome.reason,
            "message": self._outcome.message,
            "frames": self._outcome.frames,
            "duration_s": duration,
            "shared_s": self._fixture_timer.take(),
            # "spent" means that this worker must not run another test.
            "spent": bool(user_quit or stop_request),
            "quit": user_quit,
            "properties": properties,
            "suite_properties": junit_fields["suite_properties"],
            "shared_failures": self._shared_teardown.take_failures(),
            "stop_reason": one_line(str(stop_request)) if stop_request else None,
        }

    def _sit_out(self, session: pytest.Session, next_test_id: str | None) -> dict[str, object]:
        """Skips a test that only other ranks have. A teardown may be collective, so this rank joins in theirs."""
        if self._last_item and not self._tear_down_fixtures(session, self._expect_next(self._last_item, next_test_id)):
            return {"ending": "failed", "reason": "a shared fixture failed in teardown", "duration_s": 0.0}
        return {"ending": "skipped", "reason": "this rank does not have it", "duration_s": 0.0}

    def _drop_fixtures_of_expected_item(self, session: pytest.Session, item: pytest.Item) -> None:
        """If ci-run orders another test than it announced, pytest still holds fixtures that this one must not get."""
        if self._expected_item in (item, None):
            return
        if not self._tear_down_fixtures(session, keep_for=item):
            self._outcome.fail("the fixtures of the test before it failed in teardown")

    def _expect_next(self, item: pytest.Item, next_test_id: str | None) -> pytest.Item | None:
        """Remembers which test comes next, and returns the `nextitem` for pytest."""
        next_test = self._selection.tests.get(next_test_id or "")
        self._expected_item = next_test.item if next_test else None
        if self._is_rank and next_test_id and not next_test:
            self._expected_item = _parent_shared_with(item, next_test_id)
        # pytest keeps whatever a test shares with the next one. If a test follows itself, that would include its
        # own function fixtures, so a copy poses as the next test.
        if self._expected_item is item:
            return copy.copy(item)
        return self._expected_item

    def _call_pytest(self, item: pytest.Item, next_item: pytest.Item | None) -> bool:
        """Runs the test's phases. Returns whether the user quit the debugger, which must not count as a crash."""
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        except pytest.exit.Exception as exit_request:
            if exit_request.msg != "Quitting debugger":
                raise
            if self._outcome.ending == "not_run":
                self._outcome.reason = "the debugger was quit while it ran"
            self._tear_down_fixtures(item.session, keep_for=None)
            return True
        return False

    def _tear_down_fixtures(self, session: pytest.Session, keep_for: pytest.Item | None) -> bool:
        """Tears down all fixtures except those that `keep_for` needs. Returns whether that succeeded."""
        try:
            session._setupstate.teardown_exact(keep_for)
        except KeyboardInterrupt:
            raise
        except BaseException:
            self._console.write(traceback.format_exc())
            return False
        return True

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # `report.failed` would miss a failure that pytest-rerunfailures will retry, whose outcome is "rerun".
        is_failure = report.outcome not in ("passed", "skipped")
        # The debugger shows failures itself.
        if is_failure and not self._uses_debugger:
            prefix = "" if report.when == "call" else f"ERROR at {report.when} of "
            self._console.show_failure(prefix + (report.head_line or report.nodeid), report)
        self._channel.exit_if_forked(int(report.failed))
        self._outcome.add(report)
        # The teardown may wait for other ranks, which in turn wait for this one in the test.
        if self._is_rank and report.failed:
            self._channel.send("failing", reason=self._outcome.reason)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any], report: object) -> None:
        """Takes the stack from the exception, since a report has only as much of it as --tb shows."""
        if call.excinfo and isinstance(report, pytest.TestReport):
            self._outcome.add_stack(call.excinfo.value)


def _parent_shared_with(item: pytest.Item, test_id: str) -> Any:
    """Returns the item's innermost parent that also holds that test. As `nextitem`, it keeps its fixtures alive."""
    for parent in reversed(item.listchain()[:-1]):
        if parent.nodeid in ("", ".") or test_id.startswith((f"{parent.nodeid}::", f"{parent.nodeid}/")):
            return parent
    return item.session


def _reset_for_retry(item: Any, initial_property_count: int, doctest_globals: dict[str, object] | None) -> None:
    """Removes what an attempt has left on the item, because ci-run may order the same test again."""
    del item.user_properties[initial_property_count:]
    item._report_sections.clear()
    if doctest_globals is not None:
        item.dtest.globs = doctest_globals
        return
    # A test method is cached together with its instance. Dropping both makes pytest create a new instance.
    is_bound_method = hasattr(vars(item).get("_obj"), "__self__")
    if is_bound_method and item.cls:
        item._obj = None
        vars(item).pop("_instance", None)
