"""Adjusts pytest's collection: a broken file fails alone, and files that ci-run does not want are never imported."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from ..session.console import Console
from ..session.imports import Imports, with_ancestors
from ..session.reasons import reason_of_report
from .fixture_timer import now

# pytest 7 has no collectors for folders, only for packages, which it treats as files.
FOLDER_COLLECTOR: type[pytest.Collector] = getattr(pytest, "Directory", pytest.Package)


class CollectorKey(NamedTuple):
    """Equal for the duplicate collectors that pytest creates for a file when its arguments overlap."""

    collector_type: type
    path: Path
    # Several plugins may each create a collector of the same type for one file. This number tells those apart.
    ordinal: int


class Collection:
    """The plugin that watches and restricts collection. See `session/imports.py` for the meaning of "node"."""

    def __init__(self, imports: Imports, console: Console, start: dict[str, Any]) -> None:
        self._imports = imports
        self._console = console
        # The only files and folders to import, or None for all.
        self._wanted_nodes: set[str] | None = None
        self._wanted_ancestors: set[str] = set()
        # A hook can make up ids that do not start with a real file, and then any file may hold the wanted tests.
        if start["files"] is not None and all(map(os.path.exists, start["files"])):
            self._wanted_nodes = set(start["files"])
            for node in self._wanted_nodes:
                self._wanted_ancestors.update(with_ancestors(node))
        self._arguments_may_overlap = bool(start["paths"])
        # pytest finds an argument such as `folder/file::test` by walking down to it, and fails if a step is missing.
        # These are the paths on such walks, which must therefore never be left out.
        self._paths_leading_to_arguments: set[Path] = set()
        self._folder_reports: dict[pytest.Collector, pytest.CollectReport] = {}
        self._collector_ordinals: dict[pytest.Collector, int] = {}
        self._collected_files: set[CollectorKey] = set()
        self._skip_reasons: dict[str, str] = {}
        # Every item that pytest found, including those that the project's options and hooks later deselect.
        self._found_items: list[pytest.Item] = []
        self.import_seconds: dict[str, float] = {}

    def _node_of(self, collector: pytest.Collector) -> str:
        if isinstance(collector, FOLDER_COLLECTOR):
            folder = collector.path if collector.path.is_dir() else collector.path.parent
            return self._imports.node_of(folder)
        if collector is collector.session:
            return ""
        return _file_of(collector.nodeid)

    def _is_wanted(self, node: str) -> bool:
        if self._wanted_nodes is None or node in self._wanted_ancestors:
            return True
        return not self._wanted_nodes.isdisjoint(with_ancestors(node))

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        for argument in session.config.args:
            path = session.startpath / _file_of(argument)
            self._paths_leading_to_arguments.update(path.parents)
            if "::" in argument:
                self._paths_leading_to_arguments.add(path)
        if self._arguments_may_overlap and pytest.version_tuple[0] != 7:
            # Without this option, pytest drops one of the two if both a file and its folder are arguments.
            # `_claim_file` makes sure that each file is still collected only once.
            session.config.option.keepduplicates = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Plugins must see an unwanted file as ignored, and not as a file that has lost its tests."""
        if collection_path.name == "__init__.py" or collection_path in self._paths_leading_to_arguments:
            return None
        if self._is_wanted(self._imports.node_of(collection_path)):
            return None
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collect_file(self) -> Generator[None, Any, None]:
        """Numbers the collectors of each type that the plugins have created for one file."""
        outcome = yield
        if outcome.excinfo:
            return
        counts: Counter[type] = Counter()
        for collector in outcome.get_result():
            self._collector_ordinals[collector] = counts[type(collector)]
            counts[type(collector)] += 1

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_before_collecting(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """Returns a report in order to skip the collection of a file or folder, or None to let pytest collect it."""
        if isinstance(collector, pytest.Session) or not isinstance(collector, (FOLDER_COLLECTOR, pytest.File)):
            return None
        if collector in self._folder_reports:
            # pytest would list a folder again for each file in it that is an argument.
            return self._folder_reports[collector]
        node = self._node_of(collector)
        if self._imports.is_unusable(node):
            return _empty_report(collector)
        if isinstance(collector, FOLDER_COLLECTOR):
            return None
        if not self._claim_file(collector, node):
            return _empty_report(collector)
        self.import_seconds.setdefault(node, 0.0)
        self._imports.announce(node)
        return None

    def _claim_file(self, collector: pytest.Collector, node: str) -> bool:
        """Returns whether this collector should run, which a duplicate or that of an unwanted file should not."""
        if collector.path in self._paths_leading_to_arguments:
            return True
        if not self._is_wanted(node):
            return False
        key = CollectorKey(type(collector), collector.path, self._collector_ordinals.get(collector, 0))
        if self._arguments_may_overlap and key in self._collected_files:
            return False
        self._collected_files.add(key)
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        start_time = now()
        outcome = yield
        node = self._node_of(collector)
        if node in self.import_seconds:
            self.import_seconds[node] += now() - start_time
        if outcome.excinfo:
            if not isinstance(outcome.excinfo[1], SystemExit):
                return
            # A file that calls `sys.exit` during its import fails alone, instead of ending the session.
            failure = collector.repr_failure(pytest.ExceptionInfo.from_exc_info(outcome.excinfo))
            outcome.force_result(pytest.CollectReport(collector.nodeid, "failed", failure, None))
        self._handle_report(collector, node, outcome.get_result())
        if isinstance(collector, pytest.Session):
            _ignore_paths_without_tests(collector)

    def _handle_report(self, collector: pytest.Collector, node: str, report: pytest.CollectReport) -> None:
        if report.failed:
            self._console.show_failure(f"ERROR collecting {collector.nodeid}", report)
            self._imports.mark_failed(node, reason_of_report(report))
        elif report.skipped and isinstance(collector, (FOLDER_COLLECTOR, pytest.Session)):
            self._imports.mark_skipped(node, reason_of_report(report))
        elif report.skipped and "::" not in collector.nodeid:
            # Report the skip later, because the file's other collectors, such as a linter's, may yield tests or fail.
            self._skip_reasons.setdefault(node, reason_of_report(report))
        elif isinstance(collector, FOLDER_COLLECTOR) and report.result:
            self._folder_reports[collector] = report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        is_file_or_folder = "::" not in report.nodeid
        if is_file_or_folder:
            self._imports.announce(None)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._found_items.append(item)

    def finish(self) -> None:
        """Tells ci-run that the imports are over, and which modules have skipped themselves."""
        self._imports.announce(None)
        for file, reason in self._skip_reasons.items():
            self._imports.report_skipped_module(file, reason)

    def runnable(self, items: list[pytest.Item]) -> list[pytest.Item]:
        """Drops the items of failed files. A file fails as a whole if even one of its classes cannot be collected."""
        return [item for item in items if not self._imports.is_unusable(_file_of(item.nodeid))]

    def deselected_ids(self, remaining_items: list[pytest.Item]) -> list[str]:
        """Returns the ids of the tests that the project's own options and hooks have left out."""
        remaining = set(map(id, remaining_items))
        return [item.nodeid for item in self._found_items if id(item) not in remaining]


def _file_of(nodeid: str) -> str:
    return nodeid.partition("::")[0]


def _empty_report(collector: pytest.Collector) -> pytest.CollectReport:
    return pytest.CollectReport(collector.nodeid, "passed", None, [])


def _ignore_paths_without_tests(session: pytest.Session) -> None:
    """A path that holds no tests must not stop the other paths. ci-run names the entry that the path came from."""
    session._notfound[:] = [missing for missing in session._notfound if "::" in missing[0]]
