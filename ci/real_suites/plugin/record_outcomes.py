"""A pytest plugin that records each test's outcome under ci-run's name for it. Only the suite's own runner loads it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--record-outcomes", metavar="FILE")


def pytest_configure(config: Any) -> None:
    # Under xdist only the controller records, since it receives the reports of every worker.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(config))


def outcome_of(report: Any) -> str:
    if report.failed:
        return "failed"
    if hasattr(report, "wasxfail"):
        return "xfailed" if report.skipped else "xpassed"
    return "skipped" if report.skipped else "passed"


class Recorder:
    """Combines the reports of a test's set-up, call and teardown into one outcome, and writes all outcomes at exit."""

    def __init__(self, config: Any) -> None:
        self.config = config
        self.running: dict[str, dict[str, Any]] = {}
        self.ended: list[dict[str, Any]] = []

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.ended.append({"id": report.nodeid, "outcome": "failed", "seconds": 0})

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "setup" or report.nodeid not in self.running:
            self.running[report.nodeid] = {"id": report.nodeid, "outcome": "passed", "seconds": 0}
        test = self.running[report.nodeid]
        test["seconds"] += report.duration
        # A failure in any phase or subtest fails the test. Otherwise the first phase that does not pass decides.
        is_subtest = hasattr(report, "context")
        if report.outcome == "rerun":
            test["outcome"] = "rerun"
        elif report.failed or (test["outcome"] == "passed" and not is_subtest):
            test["outcome"] = outcome_of(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        test = self.running.pop(nodeid, None)
        # After a "rerun" report, pytest-rerunfailures starts the test again, and only the last attempt counts.
        if test and test["outcome"] != "rerun":
            self.ended.append(test)

    def pytest_unconfigure(self) -> None:
        plugins = {package.project_name for _, package in self.config.pluginmanager.list_plugin_distinfo()}
        record = {
            "tests": [*self.ended, *self.running.values()],
            "plugins": sorted(plugins),
            "xdist": self.config.pluginmanager.has_plugin("dsession"),
        }
        Path(self.config.getoption("record_outcomes")).write_text(json.dumps(record))
