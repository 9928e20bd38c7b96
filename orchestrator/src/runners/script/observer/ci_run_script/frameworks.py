"""Notes the results of unittest and pytest. A run inside a test is that test's own business."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def watch(note: Callable[..., None], on_begin: Callable[[str], None], variable: str) -> None:
    runs = Runs(note, on_begin, variable)
    hooks = {"unittest": runs.watch_unittest, "_pytest.main": runs.watch_pytest}
    for name in [name for name in hooks if name in sys.modules]:
        hooks.pop(name)(sys.modules[name])
    sys.meta_path.insert(0, AfterImport(hooks))


class AfterImport:
    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        hook = self._hooks.pop(name, None)
        if hook is None:
            return None
        spec: Any = importlib.util.find_spec(name)
        # A search need not be followed by an import.
        self._hooks[name] = hook
        if spec:
            execute = spec.loader.exec_module

            def execute_and_hook(module: Any) -> None:
                execute(module)
                hook(module)

            spec.loader.exec_module = execute_and_hook
        return spec


class Runs:
    def __init__(self, note: Callable[..., None], on_begin: Callable[[str], None], variable: str) -> None:
        self._note, self._on_begin, self._variable = note, on_begin, variable
        self._running = False

    @contextmanager
    def _outermost(self, runner: str) -> Iterator[None]:
        self._on_begin(runner)
        self._note("began")
        self._running, settings = True, os.environ.pop(self._variable, None)
        try:
            yield
        finally:
            self._running = False
            if settings:
                os.environ[self._variable] = settings
        self._note("ended")

    def watch_unittest(self, unittest: Any) -> None:
        def watched(usual: Any) -> Any:
            def run(test: Any, result: Any = None, *args: Any, **keys: Any) -> Any:
                if self._running:
                    return usual(test, result, *args, **keys)
                result = test.defaultTestResult() if result is None else result
                with self._outermost("unittest"), self._listening(result):
                    return usual(test, result, *args, **keys)

            return run

        for kind in (unittest.TestSuite, unittest.TestCase):
            kind.run = watched(kind.run)

    @contextmanager
    def _listening(self, result: Any) -> Iterator[None]:
        def failed(test: Any, error: Any) -> None:
            self._note("failed", f"{test}: {error[0].__name__}: {error[1]}")

        listeners: dict[str, Callable[..., None]] = {
            "addSuccess": lambda test: self._note("passed"),
            "addExpectedFailure": lambda test, error: self._note("passed"),
            "addSkip": lambda test, reason: self._note("skipped", str(reason)),
            "addFailure": failed,
            "addError": failed,
            "addUnexpectedSuccess": lambda test: self._note("failed", f"{test}: unexpected success"),
            "addSubTest": lambda test, subtest, error: failed(subtest, error) if error else self._note("passed"),
        }

        def both(listener: Callable[..., None], usual: Callable[..., None]) -> Callable[..., None]:
            def add(*args: Any) -> None:
                listener(*args)
                usual(*args)

            return add

        before = {name: getattr(result, name) for name in listeners if hasattr(result, name)}
        for name, usual in before.items():
            setattr(result, name, both(listeners[name], usual))
        yield
        if getattr(result, "shouldStop", False) and result.wasSuccessful():
            self._note("failed", "unittest was told to stop")
        for name, usual in before.items():
            setattr(result, name, usual)

    def watch_pytest(self, main: Any) -> None:
        usual = main.wrap_session

        def wrap_session(config: Any, *args: Any, **keys: Any) -> Any:
            if self._running:
                return usual(config, *args, **keys)
            plugin = Plugin(self._note)
            config.pluginmanager.register(plugin)
            with self._outermost("pytest"):
                status = usual(config, *args, **keys)
            # 5 is "no tests", which the lack of other notes shows.
            if status not in (0, 5) and not plugin.failed:
                self._note("failed", f"pytest ended with status {int(status)}")
            return status

        main.wrap_session = wrap_session


class Plugin:
    def __init__(self, note: Callable[..., None]) -> None:
        self._note = note
        self.failed = False

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "wasxfail") or (report.passed and report.when == "call"):
            self._note("passed")
        else:
            self.pytest_collectreport(report)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            self._fail(f"{report.nodeid}: {crash.message}" if crash else report.nodeid)
        elif report.skipped:
            self._note("skipped", str(report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr))

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        if not self.failed:
            self._fail(f"pytest was stopped: {excinfo.exconly()}")

    def _fail(self, what: str) -> None:
        self.failed = True
        self._note("failed", what)
