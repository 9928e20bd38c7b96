"""Lets the controller's plugins hear what the workers reported, with each test once, as ci-run judged it."""

from __future__ import annotations

import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
from _pytest.junitxml import xml_key

from . import plain_data, results
from .console import Console
from .hooks import Detached
from .results import WorkerResults
from .tallies import Tallies


class Node:
    """A worker as xdist's hooks see it."""

    def __init__(self, config: pytest.Config, name: str, worker_count: int, run_id: str) -> None:
        self.config = config
        self.gateway = SimpleNamespace(id=name, spec=SimpleNamespace(id=name, popen=True, chdir=None))
        self.workerinput = {"workerid": name, "workercount": worker_count, "testrunuid": run_id, "mainargv": sys.argv}
        self.workerinfo = {
            "id": name,
            "spec": self.gateway.spec,
            "version": sys.version,
            "version_info": tuple(sys.version_info),
            "sysplatform": sys.platform,
            "executable": sys.executable,
            "cwd": os.getcwd(),
        }


class Replay:
    def __init__(
        self, session: pytest.Session, console: Console, detached: Detached, order: dict[str, Any], root: str
    ) -> None:
        self._session = session
        self._config = session.config
        self._console = console
        self._detached = detached
        self._root = root
        # The tests that are red, each with why, and those whose failure a waiver allows.
        self._red: dict[str, str] = order["red"]
        self._excused = set(order["excused"])
        self._objections: list[tuple[WorkerResults, bool]] = []
        self.workers = [results.read(Path(folder)) for folder in order["folders"]]
        self.has_several_workers = len(self.workers) > 1
        self.has_all_output = all(worker.end and not worker.end["is_cut_short"] for worker in self.workers)
        # How many reports have failed.
        self.failures = 0
        self._tallies = Tallies(session, set())

    def note_tallies(self, files: set[str]) -> None:
        self._tallies = Tallies(self._session, files)

    def _take_over_tallies(self, workers: list[WorkerResults]) -> None:
        self._tallies.take_over(self._changed_tallies(workers), self._changed_tallies(self.workers))

    def _changed_tallies(self, workers: list[WorkerResults]) -> list[Any]:
        return [change for worker in workers if worker.end for change in self._here(worker, worker.end["tallies"])]

    def _here(self, worker: WorkerResults, value: Any) -> Any:
        """The value with the paths of the worker's checkout turned into those of this one."""
        theirs = worker.start["root"]
        return value if theirs == self._root else plain_data.replace_text(value, theirs + os.sep, self._root + os.sep)

    def import_conftests(self) -> None:
        """The hooks of a conftest in a sub-folder end the session too, but only a collection finds that file."""
        manager: Any = self._config.pluginmanager
        mode = self._config.getoption("importmode")
        extra = {}
        if pytest.version_tuple >= (8, 1):
            extra["consider_namespace_packages"] = self._config.getini("consider_namespace_packages")
        for file in sorted({self._here(worker, file) for worker in self.workers for file in worker.start["conftests"]}):
            if Path(self._root) in Path(file).parents:
                manager._importconftest(Path(file), mode, self._config.rootpath, **extra)

    def weigh_objections(self) -> None:
        """Finds out why a hook failed the session in a worker, before this process has heard any result."""
        for worker in self.workers:
            if worker.end and worker.end["objection"]:
                may_yield = self.has_several_workers and not worker.end["is_firm"]
                self._objections.append((worker, may_yield and self._follows_from_reports(worker)))

    def _follows_from_reports(self, worker: WorkerResults) -> bool:
        """Whether the hooks object to that worker's reports and tallies alone, in a copy of this process.

        If they do, as a least number of passes would, their verdict on all reports replaces the worker's.
        If not, they saw something in the worker's memory, such as a leak, and the objection stands.
        """
        child = os.fork()
        if child:
            return os.waitpid(child, 0)[1] != 0
        objects = False
        try:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            for fd in (1, 2, *self._console.descriptors()):
                os.dup2(nowhere, fd)
            for attempt in worker.attempts:
                for report in self._reports(attempt):
                    self._console.pytest_runtest_logreport(report)
                    self._detached.call("pytest_runtest_logreport", report=report)
            self._take_over_tallies([worker])
            self._session.testscollected = len(worker.attempts)
            self.finish_detached(pytest.ExitCode.OK)
            objects = bool(self._session.exitstatus)
        finally:
            os._exit(int(objects))

    def standing_objections(self, all_stand: bool) -> list[str]:
        return [
            f"a hook at the session's end {worker.end['objection']} in {worker.folder.parent.name}, "
            f"which logged it in {worker.folder.name}.log"
            for worker, is_replaced in self._objections
            if worker.end and (all_stand or not is_replaced)
        ]

    def finish_detached(self, exitstatus: int) -> None:
        # This process has collected nothing, but a hook may count the session's tests or list their ids.
        self._session.items = [_item(test) for test in {**self._deciding_attempts(), **self._red}]
        try:
            self._detached.call("pytest_sessionfinish", session=self._session, exitstatus=exitstatus)
        except (AssertionError, pytest.exit.Exception, pytest.fail.Exception, SystemExit) as verdict:
            self._console.write(traceback.format_exc())
            status = getattr(verdict, "returncode", getattr(verdict, "code", None))
            self._session.exitstatus = status if isinstance(status, int) else pytest.ExitCode.TESTS_FAILED
        finally:
            self._session.items = []

    def run(self, node_of: Callable[[str], Node]) -> None:
        nodes = {id(worker): node_of(worker.start["name"]) for worker in self.workers}
        deciding = self._deciding_attempts()
        self._session.testscollected = len(deciding.keys() | self._red.keys())
        if self.workers:
            first = nodes[id(self.workers[0])]
            self._config.hook.pytest_xdist_node_collection_finished(node=first, ids=list(deciding))
        self._replay_collection()
        for test, (worker, attempt) in deciding.items():
            self._replay_test(test, attempt, nodes[id(worker)])
        for test, reason in self._red.items():
            if test not in deciding:
                self._announce([_failure(test, reason)])
        self._replay_suite_properties()
        for worker in self.workers:
            self._replay_end(worker, nodes[id(worker)])
        self._take_over_tallies(self.workers)
        self.failures = self._session.testsfailed

    def _deciding_attempts(self) -> dict[str, tuple[WorkerResults, dict[str, Any]]]:
        """For each test, in collected order: its last attempt, or if it is red, the last that failed."""
        deciding = {}
        for worker in self.workers:
            for attempt in worker.attempts:
                has_failed = any(report["outcome"] == "failed" for report in attempt["reports"])
                if has_failed or attempt["test"] not in self._red:
                    deciding[attempt["test"]] = (worker, attempt)
        return dict(sorted(deciding.items(), key=lambda entry: entry[1][1]["place"]))

    def _reports(self, entry: dict[str, Any]) -> list[Any]:
        restore = self._config.hook.pytest_report_from_serializable
        return [restore(config=self._config, data=saved) for saved in entry["reports"]]

    def _tell(self, name: str, **arguments: object) -> None:
        getattr(self._config.hook, name)(**arguments)
        self._detached.call(name, **arguments)

    def _replay_collection(self) -> None:
        """Every worker has collected, but pytest would have done so once."""
        skipped = {report.nodeid: report for worker in self.workers for report in self._reports(worker.start)}
        for report in skipped.values():
            self._tell("pytest_collectreport", report=report)
        heard: Counter[str] = Counter()
        for worker in self.workers:
            own: Counter[str] = Counter()
            # This process has issued the warnings of the configuration itself.
            for saved in (saved for saved in worker.start["warnings"] if saved["when"] != "config"):
                key = repr(self._here(worker, saved))
                own[key] += 1
                if own[key] > heard[key]:
                    heard[key] += 1
                    self._warn(saved)

    def _warn(self, saved: dict[str, Any]) -> None:
        message = results.warning_of(saved)
        arguments = {"warning_message": message, "when": saved["when"], "nodeid": saved["nodeid"], "location": None}
        self._config.hook.pytest_warning_recorded.call_historic(kwargs=arguments)
        self._detached.call("pytest_warning_recorded", **arguments)

    def _replay_test(self, test: str, attempt: dict[str, Any], node: Node) -> None:
        reports = self._reports(attempt)
        writer = self._config.stash.get(xml_key, None)
        for report in reports:
            report.node = node
            report.worker_id = node.gateway.id
            report.item_index = attempt["place"]
            if report.failed and test in self._excused:
                report.outcome = "skipped"
                report.wasxfail = "a waiver allows it to fail"
        if writer and reports:
            for name, value in attempt["attributes"]:
                writer.node_reporter(reports[0]).add_attribute(name, value)
        self._announce(reports)
        for saved in attempt["warnings"]:
            self._warn(saved)

    def _announce(self, reports: list[Any]) -> None:
        if not reports:
            return
        where = {"nodeid": reports[0].nodeid, "location": reports[0].location}
        self._tell("pytest_runtest_logstart", **where)
        for report in reports:
            self._tell("pytest_runtest_logreport", report=report)
        self._tell("pytest_runtest_logfinish", **where)

    def _replay_suite_properties(self) -> None:
        writer = self._config.stash.get(xml_key, None)
        entries = [entry for worker in self.workers for entry in (*worker.attempts, worker.end) if entry]
        # A session fixture records its property in every worker.
        for name, value in dict.fromkeys(pair for entry in entries for pair in entry["suite_properties"]):
            if writer:
                writer.add_global_property(name, value)

    def _replay_end(self, worker: WorkerResults, node: Any) -> None:
        vars(node).pop("workeroutput", None)
        if worker.end:
            node.workeroutput = self._here(worker, worker.end["output"])
        self._config.hook.pytest_testnodedown(node=node, error=None if worker.end else "Not properly terminated")
        logging = self._config.pluginmanager.get_plugin("logging-plugin")
        log = worker.folder / results.LOG_FILE_NAME
        if logging and log.is_file():
            logging.log_file_handler.stream.write(log.read_text(encoding="utf-8", errors="replace"))


def _item(test: str) -> Any:
    return SimpleNamespace(nodeid=test, name=test.rpartition("::")[2])


def _failure(test: str, reason: str) -> pytest.TestReport:
    """For a test that left no failed report, as after a crash or a timeout."""
    file = test.partition("::")[0]
    return pytest.TestReport(test, (file, None, test), {}, "failed", reason, "call")
