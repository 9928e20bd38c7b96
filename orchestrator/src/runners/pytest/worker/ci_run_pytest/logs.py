"""Bounds what pytest's log capture holds in memory, which is otherwise all that a test logs."""

from __future__ import annotations

import io
import logging
from typing import Any

import pytest

LIMIT = 4 << 20
KEPT = 1 << 20


class BoundedLogs:
    def __init__(self, config: pytest.Config) -> None:
        self._reads_caplog = False
        plugin = config.pluginmanager.get_plugin("logging-plugin")
        if plugin:
            self._bound(plugin.report_handler, serves_caplog=False)
            self._bound(plugin.caplog_handler, serves_caplog=True)

    def _bound(self, handler: Any, serves_caplog: bool) -> None:
        emit = handler.emit

        def bounded(record: logging.LogRecord) -> None:
            emit(record)
            if handler.stream.tell() > LIMIT and not (serves_caplog and self._reads_caplog):
                text, handler.stream = handler.stream.getvalue(), io.StringIO()
                handler.stream.write(f"{text[:KEPT]}\n[ci-run] log lines left out\n{text[-KEPT:]}")
                handler.records.clear()

        handler.emit = bounded

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._reads_caplog = "caplog" in getattr(item, "fixturenames", ())

    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        self._reads_caplog |= fixturedef.argname == "caplog"
