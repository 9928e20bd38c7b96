"""Takes the place of pytest's loop over all tests: runs those that ci-run orders."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Generator
from typing import Any

import pytest

from . import benchmarks, file_guard, garbage, hooks
from .channel import Channel
from .console import Console
from .joining import Membership
from .outcome import Outcome, one_line
from .properties import Properties
from .results import Recorder
from .selection import Selection
from .tallies import Tallies
from .teardown import SharedTeardown
from .timing import SharedClock, now

ABOUT_TESTS = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Worker:
    def __init__(
        self,
        config: pytest.Config,
        channel: Channel,
        console: Console,
        selection: Selection,
        clock: SharedClock,
        recorder: Recorder,
        properties: Properties,
        membership: Membership,
        uses_xdist: bool,
    ) -> None:
        self._channel = channel
        self._console = console
        self._selection = selection
        self._clock = clock
        self._recorder = recorder
        self._properties = properties
        self._membership = membership
        self._teardown = SharedTeardown(config)
        self._outcome = Outcome()
        self._promised: pytest.Item | None = None
        self._is_recording = False
        self._left_cleanly: bool | None = None
        self._debugging = False
        self._uses_xdist = uses_xdist
        self._session: Any = None
        self._tallies: Tallies | None = None
        self._tests_run: set[str] = set()
        # How much of pytest's count of failures is due to reports.
        self._reported_failures = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._session = session
        self._reported_failures = session.testsfailed
        if self._selection.is_dismissed:
            garbage.freeze()
            self._left_cleanly = True
            return True
        if session.config.option.collectonly:
            self._refuse_other_loop(session)
            return True
        self._debugging = session.config.getoption("usepdb", False)
        self._start_recording(session)
        garbage.restore_threshold()
        self._channel.send("ready", recording=self._is_recording, gates=self._selection.gates)
        while (order := self._channel.receive())["order"] == "run":
            self._channel.send("done", **self._run(session, order["test"], order["next"]))
        self._left_cleanly = self._tear_down_for(session, None)
        return True

    def _refuse_other_loop(self, session: pytest.Session) -> None:
        """A plugin has turned pytest's loop off in order to run all tests itself, as it would in every worker."""
        session.items.clear()
        plugins = " or ".join(hooks.other_loops(session.config))
        remedy = "turn it off with `-p no:NAME` in the suite's `args`"
        self._channel.send("misconfigured", reason=f"{plugins} runs the tests in a loop of its own: {remedy}")

    def _start_recording(self, session: pytest.Session) -> None:
        config = session.config
        has_files_to_join = bool(getattr(config.option, "log_file", None)) or benchmarks.is_wanted(config)
        is_heard = self._membership.controller_listens or self._selection.gates or hooks.has_listeners(config)
        self._is_recording = self._membership.has_controller and bool(is_heard or has_files_to_join)
        if self._is_recording and not self._uses_xdist:
            self._tallies = Tallies(session, hooks.files_with_session_end(config))
        if self._is_recording:
            self._recorder.open(
                name=self._membership.name,
                root=self._membership.project_root,
                conftests=sorted(hooks.files_with_session_end(config).intersection(hooks.conftests(config))),
            )

    def _run(self, session: pytest.Session, test: str, following: str | None) -> dict[str, object]:
        if test not in self._selection.tests:
            return {"ending": "not_run", "reason": "pytest did not collect it in this worker", "duration_s": 0.0}
        place, item = self._selection.tests[test]
        self._tests_run.add(test)
        began = now()
        self._outcome = Outcome()
        if self._promised not in (item, None) and not self._tear_down_for(session, item):
            self._outcome.fail("the fixtures of the test before it failed in teardown")
        self._promised = self._selection.tests.get(following or "", (0, None))[1]
        # pytest keeps what a test shares with the next one, which must not include the test's own fixtures.
        nextitem = copy.copy(item) if self._promised is item else self._promised
        names = dict(item.dtest.globs) if hasattr(item, "dtest") else None
        inherited = len(item.user_properties)
        has_quit = self._run_protocol(item, nextitem)
        duration = now() - began
        recorded = self._properties.take()
        self._recorder.save("test", test=test, place=place, **recorded)
        properties = [(str(name), str(value)) for name, value in item.user_properties]
        del item.user_properties[inherited:]
        _make_fresh(item, names)
        return {
            "ending": self._outcome.ending,
            "reason": self._outcome.reason,
            "duration_s": duration,
            "shared_s": self._clock.take(),
            "spent": bool(has_quit or session.shouldstop or session.shouldfail),
            "quit": has_quit,
            "properties": properties,
            "suite_properties": recorded["suite_properties"],
            "shared_failures": self._teardown.take(),
            "stop_reason": _deliberate_stop(session),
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

    @pytest.hookimpl(hookwrapper=True, specname="pytest_runtest_logreport")
    def pytest_count_reported_failures(self) -> Generator[None, Any, None]:
        before = self._session.testsfailed
        yield
        self._reported_failures += self._session.testsfailed - before

    def _protect_files(self, config: pytest.Config) -> None:
        """Hooks that expect to have seen every test would clear away what the others use."""
        if self._selection.is_whole_with(len(self._tests_run)):
            return
        file_guard.keep_inline_snapshots()
        if not self._uses_xdist:
            guard = file_guard.FileGuard(self._membership.project_root, self._membership.began)
            guard.watch(hooks.files_for_one_process(config))

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # pytest-rerunfailures calls a failure that it will retry "rerun". The debugger shows failures itself.
        if report.outcome not in ("passed", "skipped") and not self._debugging:
            phase = "" if report.when == "call" else f"ERROR at {report.when} of "
            self._console.show_failure(phase + (report.head_line or report.nodeid), report)
        self._channel.end_if_forked(int(report.failed))
        self._outcome.add(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        self._channel.end_if_forked(1)
        benchmarks.save_into(session.config, self._recorder.folder)
        before = session.exitstatus
        has_own_failures = session.testsfailed > self._reported_failures and not self._uses_xdist
        tallies = self._tallies.changes() if self._tallies else []
        self._protect_files(session.config)
        outcome = yield
        if self._left_cleanly is None or before not in ABOUT_TESTS:
            return
        objection = _objection(before, session.exitstatus, outcome.excinfo)
        if has_own_failures:
            self._console.write("A hook, plugin or fixture has added to pytest's count of failed tests.\n")
            objection = "found a failure counted that no test reported"
        if self._is_recording:
            # A hook here has seen only a share of the results, so the controller weighs its objection.
            ending = {"objection": objection, "is_firm": has_own_failures, "is_cut_short": bool(outcome.excinfo)}
            if outcome.excinfo:
                self._console.write("".join(traceback.format_exception(*outcome.excinfo)))
                outcome.force_result([])
            config: Any = session.config
            config.workeroutput.update(exitstatus=int(before), shouldfail=False, shouldstop=False)
            self._recorder.save("end", output=config.workeroutput, tallies=tallies, **ending, **self._properties.take())
        elif objection:
            return
        # The outcomes of the tests have been reported.
        session.exitstatus = pytest.ExitCode.OK if self._left_cleanly else pytest.ExitCode.TESTS_FAILED


def _deliberate_stop(session: pytest.Session) -> str | None:
    """Why a hook or plugin has asked pytest to end the session as failed, if one has."""
    reason = session.shouldfail or session.shouldstop
    return one_line(str(reason)) if reason else None


def _objection(before: int, after: int, excinfo: Any) -> str | None:
    """How a hook at the session's end has failed the session, if one has."""
    if excinfo and getattr(excinfo[1], "returncode", None) != 0:
        return one_line(f"raised {excinfo[0].__name__}: {excinfo[1]}")
    return f"set exit status {int(after)}" if after not in (before, pytest.ExitCode.OK) else None


def _make_fresh(item: Any, doctest_names: dict[str, object] | None) -> None:
    """Drops what a run left on the item, which may be run again."""
    item._report_sections.clear()
    if doctest_names is not None:
        item.dtest.globs = doctest_names
    elif hasattr(vars(item).get("_obj"), "__self__") and item.cls:
        item._obj = None
        vars(item).pop("_instance", None)
