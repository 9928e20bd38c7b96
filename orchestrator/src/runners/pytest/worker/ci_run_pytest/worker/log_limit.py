"""Limits the memory of pytest's log capture, which otherwise holds everything that a test logs."""

from __future__ import annotations

import io
import logging
from collections.abc import Callable
from typing import Any

import pytest

# Once a handler holds more than MAX_CHARACTERS, only KEPT_CHARACTERS at its start and at its end remain.
MAX_CHARACTERS = 4 << 20
KEPT_CHARACTERS = 1 << 20


class LogLimit:
    """The plugin that truncates captured logs, except for those that a test may read through `caplog`."""

    def __init__(self, config: pytest.Config) -> None:
        self._test_uses_caplog = False
        logging_plugin = config.pluginmanager.get_plugin("logging-plugin")
        if logging_plugin:
            _limit_handler(logging_plugin.report_handler, may_truncate=lambda: True)
            _limit_handler(logging_plugin.caplog_handler, may_truncate=lambda: not self._test_uses_caplog)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._test_uses_caplog = "caplog" in getattr(item, "fixturenames", ())

    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        # A test can also request the fixture at run time, with `getfixturevalue`.
        if fixturedef.argname == "caplog":
            self._test_uses_caplog = True


def _limit_handler(handler: Any, may_truncate: Callable[[], bool]) -> None:
    original_emit = handler.emit

    def emit(record: logging.LogRecord) -> None:
        original_emit(record)
        if handler.stream.tell() > MAX_CHARACTERS and may_truncate():
            _truncate(handler)

    handler.emit = emit


def _truncate(handler: Any) -> None:
    text = handler.stream.getvalue()
    handler.stream = io.StringIO()
    handler.stream.write(f"{text[:KEPT_CHARACTERS]}\n[ci-run] log lines left out\n{text[-KEPT_CHARACTERS:]}")
    handler.records.clear()
