"""Notes the results of unittest and pytest. If a test starts a run of its own, that inner run is ignored."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .notes import Notes

PYTEST_OK = 0
PYTEST_NO_TESTS_COLLECTED = 5


def watch_frameworks(notes: Notes, on_start: Callable[[str], None], settings_variable: str) -> None:
    """Patches each framework as soon as it is imported. `on_start` receives "unittest" or "pytest" before each run."""
    watcher = FrameworkWatcher(notes, on_start, settings_variable)
    patches = {"unittest": watcher.patch_unittest, "_pytest.main": watcher.patch_pytest}
    pending_patches: dict[str, Callable[[Any], None]] = {}
    for module_name, patch in patches.items():
        if module_name in sys.modules:
            patch(sys.modules[module_name])
        else:
            pending_patches[module_name] = patch
    sys.meta_path.insert(0, PatchAfterImport(pending_patches))


class PatchAfterImport:
    """An import finder that calls a function on certain modules right after they have been executed."""

    def __init__(self, patches: dict[str, Callable[[Any], None]]) -> None:
        self._patches = patches

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        # The search below asks this finder again, so the patch is removed for that time. It is then put back, because
        # a search need not be followed by an import.
        patch = self._patches.pop(name, None)
        if patch is None:
            return None
        spec: Any = importlib.util.find_spec(name)
        self._patches[name] = patch

        if spec:
            original_exec_module = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                original_exec_module(module)
                patch(module)

            spec.loader.exec_module = exec_module
        return spec


class FrameworkWatcher:
    """Wraps the functions through which every run of unittest or pytest passes."""

    def __init__(self, notes: Notes, on_start: Callable[[str], None], settings_variable: str) -> None:
        self._notes = notes
        self._on_start = on_start
        self._settings_variable = settings_variable
        self._is_running = False

    @contextmanager
    def _outermost_run(self, framework: str) -> Iterator[None]:
        """If an exception such as `SystemExit` interrupts the run, its "began" note gets no "ended"."""
        self._on_start(framework)
        self._notes.add("began")
        self._is_running = True
        # Without this variable, the Python processes that tests start are not observed.
        settings = os.environ.pop(self._settings_variable, None)
        try:
            yield
        finally:
            self._is_running = False
            if settings:
                os.environ[self._settings_variable] = settings
        self._notes.add("ended")

    def patch_unittest(self, unittest: Any) -> None:
        for test_class in (unittest.TestSuite, unittest.TestCase):
            test_class.run = self._wrap_unittest_run(test_class.run)

    def _wrap_unittest_run(self, original_run: Any) -> Any:
        def run(test: Any, result: Any = None, *args: Any, **kwargs: Any) -> Any:
            if self._is_running:
                return original_run(test, result, *args, **kwargs)
            if result is None:
                result = test.defaultTestResult()
            with self._outermost_run("unittest"), _noting_unittest_results(result, self._notes):
                return original_run(test, result, *args, **kwargs)

        return run

    def patch_pytest(self, pytest_main: Any) -> None:
        original_wrap_session = pytest_main.wrap_session

        def wrap_session(config: Any, *args: Any, **kwargs: Any) -> Any:
            if self._is_running:
                return original_wrap_session(config, *args, **kwargs)
            plugin = PytestListener(self._notes)
            config.pluginmanager.register(plugin)
            with self._outermost_run("pytest"):
                exit_code = original_wrap_session(config, *args, **kwargs)
            # A run that found no tests needs no note, because the lack of other notes shows that.
            if exit_code not in (PYTEST_OK, PYTEST_NO_TESTS_COLLECTED) and not plugin.has_noted_failure:
                self._notes.add("failed", f"pytest ended with status {int(exit_code)}")
            return exit_code

        pytest_main.wrap_session = wrap_session


@contextmanager
def _noting_unittest_results(result: Any, notes: Notes) -> Iterator[None]:
    """Temporarily makes each `add...` method of a unittest result write a note too."""
    listeners = _unittest_listeners(notes)
    original_methods = {name: getattr(result, name) for name in listeners if hasattr(result, name)}
    for name, method in original_methods.items():
        setattr(result, name, _call_both(listeners[name], method))
    yield
    if getattr(result, "shouldStop", False) and result.wasSuccessful():
        notes.add("failed", "unittest was told to stop")
    for name, method in original_methods.items():
        setattr(result, name, method)


def _unittest_listeners(notes: Notes) -> dict[str, Callable[..., None]]:
    def on_failure(test: Any, exc_info: Any) -> None:
        notes.add("failed", f"{test}: {exc_info[0].__name__}: {exc_info[1]}")

    def on_subtest(test: Any, subtest: Any, exc_info: Any) -> None:
        if exc_info:
            on_failure(subtest, exc_info)
        else:
            notes.add("passed")

    return {
        "addSuccess": lambda test: notes.add("passed"),
        "addExpectedFailure": lambda test, exc_info: notes.add("passed"),
        "addSkip": lambda test, reason: notes.add("skipped", str(reason)),
        "addFailure": on_failure,
        "addError": on_failure,
        "addUnexpectedSuccess": lambda test: notes.add("failed", f"{test}: unexpected success"),
        "addSubTest": on_subtest,
    }


def _call_both(first: Callable[..., None], second: Callable[..., None]) -> Callable[..., None]:
    def call(*args: Any) -> None:
        first(*args)
        second(*args)

    return call


class PytestListener:
    """The pytest plugin that turns reports into notes."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self.has_noted_failure = False

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "wasxfail") or (report.passed and report.when == "call"):
            self._notes.add("passed")
        else:
            self._note_failure_or_skip(report)

    def pytest_collectreport(self, report: Any) -> None:
        self._note_failure_or_skip(report)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        """pytest calls this hook for `pytest.exit` too."""
        if not self.has_noted_failure:
            self._note_failure(f"pytest was stopped: {excinfo.exconly()}")

    def _note_failure_or_skip(self, report: Any) -> None:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            self._note_failure(f"{report.nodeid}: {crash.message}" if crash else report.nodeid)
        elif report.skipped:
            # pytest usually describes a skip as (file, line, message).
            reason = report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr
            self._notes.add("skipped", str(reason))

    def _note_failure(self, detail: str) -> None:
        self.has_noted_failure = True
        self._notes.add("failed", detail)
