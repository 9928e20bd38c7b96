"""Replays the workers' saved reports to the controller's plugins: each test once, with ci-run's verdict on it."""

from __future__ import annotations

import os
import traceback
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import pytest
from _pytest.junitxml import xml_key

from ..base import plain_data
from ..session import results_file
from ..session.conftest_variables import Change, VariableSnapshot
from ..session.console import Console
from ..session.results_file import WorkerResults
from . import variable_merge
from .detached_hooks import DetachedHooks
from .worker_registry import WorkerRegistry, XdistNode


class Attempt(NamedTuple):
    """One run of a test."""

    worker: WorkerResults
    # The "test" entry in the worker's results file.
    entry: dict[str, Any]


class Replay:
    """Carries out ci-run's `conclude` order."""

    def __init__(
        self,
        session: pytest.Session,
        console: Console,
        detached_hooks: DetachedHooks,
        order: dict[str, Any],
        project_root: str,
    ) -> None:
        self._session = session
        self._config = session.config
        self._console = console
        self._detached_hooks = detached_hooks
        self._project_root = project_root
        # The ids of the red tests, each with the reason.
        self._red_tests: dict[str, str] = order["red"]
        # The ids of the tests whose failure a waiver allows.
        self._waived_tests = set(order["excused"])
        self._conftest_variables = VariableSnapshot(session, set())
        self.workers = [worker for folder in order["folders"] for worker in WorkerResults.read_ranks(Path(folder))]
        self.has_several_workers = len(self.workers) > 1
        # Whether every worker has run all its hooks for the session's end, which fill its `workeroutput`.
        self.has_all_worker_output = all(worker.end and not worker.end["is_cut_short"] for worker in self.workers)
        # How many of the replayed reports have failed.
        self.failed_report_count = 0

    def import_conftests(self) -> None:
        """Imports the workers' conftests that have hooks for the session's end.

        Only a collection finds a conftest in a sub-folder, and the controller does not collect.
        """
        files = set()
        for worker in self.workers:
            files.update(self._with_local_paths(worker, worker.start["conftests"]))
        plugin_manager: Any = self._config.pluginmanager
        import_mode = self._config.getoption("importmode")
        extra_arguments = {}
        if pytest.version_tuple >= (8, 1):
            extra_arguments["consider_namespace_packages"] = self._config.getini("consider_namespace_packages")
        for file in map(Path, sorted(files)):
            if Path(self._project_root) in file.parents:
                plugin_manager._importconftest(file, import_mode, self._config.rootpath, **extra_arguments)

    def snapshot_conftest_variables(self, files: set[str]) -> None:
        """Makes the replay merge the workers' changes to the variables in these files."""
        self._conftest_variables = VariableSnapshot(self._session, files)

    def run(self, registry: WorkerRegistry) -> None:
        nodes = {id(worker): registry.node_for(self._config, worker.start["name"]) for worker in self.workers}
        deciding_attempts = self._deciding_attempts()
        self._session.testscollected = len(deciding_attempts.keys() | self._red_tests.keys())
        if self.workers:
            first_node = nodes[id(self.workers[0])]
            self._config.hook.pytest_xdist_node_collection_finished(node=first_node, ids=list(deciding_attempts))
        self._replay_collection_skips()
        self._replay_collection_warnings()

        for test_id, attempt in deciding_attempts.items():
            self._replay_test(test_id, attempt.entry, nodes[id(attempt.worker)])
        for test_id, reason in self._red_tests.items():
            if test_id not in deciding_attempts:
                self._log_test([_synthetic_failure(test_id, reason)])

        self._replay_suite_properties()
        for worker in self.workers:
            self._replay_worker_end(worker, nodes[id(worker)])
            self._append_log_file(worker)
        self._merge_conftest_variables(self.workers)
        self.failed_report_count = self._session.testsfailed

    def run_for_one_worker(self, worker: WorkerResults) -> int:
        """Gives only the detached hooks one worker's results, ends their session, and returns its exit code."""
        for entry in worker.attempts:
            for report in self._restore_reports(entry):
                self._console.pytest_runtest_logreport(report)
                self._detached_hooks.call("pytest_runtest_logreport", report=report)
        self._merge_conftest_variables([worker])
        self._session.testscollected = len(worker.attempts)
        self.call_detached_sessionfinish(pytest.ExitCode.OK)
        return self._session.exitstatus

    def call_detached_sessionfinish(self, exitstatus: int) -> None:
        # This process has collected nothing, but a hook may count the session's tests or list their ids.
        test_ids = dict.fromkeys([*self._deciding_attempts(), *self._red_tests])
        self._session.items = [_placeholder_item(test_id) for test_id in test_ids]
        try:
            self._detached_hooks.call("pytest_sessionfinish", session=self._session, exitstatus=exitstatus)
        except (AssertionError, pytest.exit.Exception, pytest.fail.Exception, SystemExit) as failure:
            self._console.write(traceback.format_exc())
            self._session.exitstatus = _exit_code_of(failure)
        finally:
            self._session.items = []

    def _deciding_attempts(self) -> dict[str, Attempt]:
        """Returns each test's last attempt, or for a red test its last failed one, in the order of collection."""
        deciding = {}
        for worker in self.workers:
            for entry in worker.attempts:
                has_failed = any(report["outcome"] == "failed" for report in entry["reports"])
                if has_failed or entry["test"] not in self._red_tests:
                    deciding[entry["test"]] = Attempt(worker, entry)
        in_order = sorted(deciding.values(), key=lambda attempt: attempt.entry["place"])
        return {attempt.entry["test"]: attempt for attempt in in_order}

    def _with_local_paths(self, worker: WorkerResults, value: Any) -> Any:
        """Returns the value with the paths of the worker's checkout turned into those of this checkout."""
        worker_root = worker.start["root"]
        if worker_root == self._project_root:
            return value
        return plain_data.replace_text(value, worker_root + os.sep, self._project_root + os.sep)

    def _restore_reports(self, entry: dict[str, Any]) -> list[Any]:
        restore = self._config.hook.pytest_report_from_serializable
        return [restore(config=self._config, data=saved) for saved in entry["reports"]]

    def _call_all_hooks(self, hook_name: str, **arguments: object) -> None:
        getattr(self._config.hook, hook_name)(**arguments)
        self._detached_hooks.call(hook_name, **arguments)

    def _replay_collection_skips(self) -> None:
        """Every worker has collected, but plain pytest would have reported each skip only once."""
        reports_by_id = {}
        for worker in self.workers:
            for report in self._restore_reports(worker.start):
                reports_by_id[report.nodeid] = report
        for report in reports_by_id.values():
            self._call_all_hooks("pytest_collectreport", report=report)

    def _replay_collection_warnings(self) -> None:
        """Replays each warning as often as it occurred in any one worker, and not once for every worker."""
        replayed_counts: Counter[str] = Counter()
        for worker in self.workers:
            worker_counts: Counter[str] = Counter()
            for saved in worker.start["warnings"]:
                # This process has issued the configuration's warnings itself.
                if saved["when"] == "config":
                    continue
                key = repr(self._with_local_paths(worker, saved))
                worker_counts[key] += 1
                if worker_counts[key] > replayed_counts[key]:
                    replayed_counts[key] += 1
                    self._replay_warning(saved)

    def _replay_warning(self, saved: dict[str, Any]) -> None:
        arguments = {
            "warning_message": results_file.restore_warning(saved),
            "when": saved["when"],
            "nodeid": saved["nodeid"],
            "location": None,
        }
        self._config.hook.pytest_warning_recorded.call_historic(kwargs=arguments)
        self._detached_hooks.call("pytest_warning_recorded", **arguments)

    def _replay_test(self, test_id: str, entry: dict[str, Any], node: XdistNode) -> None:
        reports = self._restore_reports(entry)
        for report in reports:
            # xdist adds these three attributes to every report.
            report.node = node
            report.worker_id = node.gateway.id
            report.item_index = entry["place"]
            if report.failed and test_id in self._waived_tests:
                # Plugins see a waived failure as an xfail.
                report.outcome = "skipped"
                report.wasxfail = "a waiver allows it to fail"
        junit_writer = self._config.stash.get(xml_key, None)
        if junit_writer and reports:
            for name, value in entry["attributes"]:
                junit_writer.node_reporter(reports[0]).add_attribute(name, value)
        self._log_test(reports)
        for saved in entry["warnings"]:
            self._replay_warning(saved)

    def _log_test(self, reports: list[Any]) -> None:
        """Calls the hooks that pytest calls for one test."""
        if not reports:
            return
        nodeid = reports[0].nodeid
        location = reports[0].location
        self._call_all_hooks("pytest_runtest_logstart", nodeid=nodeid, location=location)
        for report in reports:
            self._call_all_hooks("pytest_runtest_logreport", report=report)
        self._call_all_hooks("pytest_runtest_logfinish", nodeid=nodeid, location=location)

    def _replay_suite_properties(self) -> None:
        junit_writer = self._config.stash.get(xml_key, None)
        if not junit_writer:
            return
        properties = []
        for worker in self.workers:
            for entry in (*worker.attempts, worker.end):
                if entry:
                    properties += entry["suite_properties"]
        # Drop duplicates, because a session fixture records its property in every worker.
        for name, value in dict.fromkeys(properties):
            junit_writer.add_global_property(name, value)

    def _replay_worker_end(self, worker: WorkerResults, node: Any) -> None:
        if worker.end:
            node.workeroutput = self._with_local_paths(worker, worker.end["output"])
            error = None
        else:
            # The successive workers of a part share a node, which may still hold the output of an earlier one.
            vars(node).pop("workeroutput", None)
            error = "Not properly terminated"
        self._config.hook.pytest_testnodedown(node=node, error=error)

    def _append_log_file(self, worker: WorkerResults) -> None:
        """Adds the worker's share to the project's --log-file."""
        logging_plugin = self._config.pluginmanager.get_plugin("logging-plugin")
        log_file = worker.folder / results_file.LOG_FILE_NAME
        if logging_plugin and log_file.is_file():
            logging_plugin.log_file_handler.stream.write(log_file.read_text(encoding="utf-8", errors="replace"))

    def _merge_conftest_variables(self, workers: list[WorkerResults]) -> None:
        changes = self._variable_changes(workers)
        all_changes = self._variable_changes(self.workers)
        variable_merge.apply_changes(self._conftest_variables, changes, all_changes)

    def _variable_changes(self, workers: list[WorkerResults]) -> list[Change]:
        changes: list[Change] = []
        for worker in workers:
            if worker.end:
                saved_changes = self._with_local_paths(worker, worker.end["tallies"])
                changes += map(Change.from_saved, saved_changes)
        return changes


def _exit_code_of(failure: BaseException) -> int:
    """`pytest.exit` carries its exit code in `returncode`, and `SystemExit` in `code`."""
    exit_code = getattr(failure, "returncode", getattr(failure, "code", None))
    return exit_code if isinstance(exit_code, int) else pytest.ExitCode.TESTS_FAILED


def _placeholder_item(test_id: str) -> Any:
    return SimpleNamespace(nodeid=test_id, name=test_id.rpartition("::")[2])


def _synthetic_failure(test_id: str, reason: str) -> pytest.TestReport:
    """Makes a report for a red test that has left no failed one, as after a crash or a timeout."""
    file = test_id.partition("::")[0]
    return pytest.TestReport(
        nodeid=test_id, location=(file, None, test_id), keywords={}, outcome="failed", longrepr=reason, when="call"
    )
