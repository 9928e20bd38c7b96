"""Collects as pytest does, but confines a broken file to itself and can leave files out."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .channel import encodable
from .conftests import Imports, lineage
from .console import Console
from .masking import Mask
from .outcome import reason_of
from .timing import now

# pytest 7 has no nodes for folders, but for packages, which it counts as files.
FOLDER: type[pytest.Collector] = getattr(pytest, "Directory", pytest.Package)


def file_of(nodeid: str) -> str:
    return nodeid.partition("::")[0]


def names_of(items: list[pytest.Item], mask: Mask) -> list[str]:
    """pytest runs two tests of one id, and ci-run must tell them apart: the second is `ID[#2]`."""
    seen: Counter[str] = Counter()
    names = []
    for item in items:
        name = mask.test_id(encodable(item.nodeid))
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}[#{seen[name]}]")
    return names


class Collection:
    def __init__(self, imports: Imports, console: Console, start: dict[str, Any]) -> None:
        self._imports = imports
        self._console = console
        files = start["files"]
        # A hook can make up ids that do not start with their file, and then any file may hold the tests.
        is_restricted = files is not None and all(map(os.path.exists, files))
        self._wanted: set[str] | None = set(files) if is_restricted else None
        self._above_wanted = {folder for file in self._wanted or () for folder in lineage(file)}
        self._paths_may_overlap = bool(start["paths"])
        self._listed: dict[pytest.Collector, pytest.CollectReport] = {}
        self._ranks: dict[pytest.Collector, int] = {}
        self._imported: set[tuple[type, Path, int]] = set()
        self._skips: dict[str, str] = {}
        self._searched: set[Path] = set()
        self._found: list[pytest.Item] = []
        self.import_seconds: dict[str, float] = {}

    def _name(self, node: pytest.Collector) -> str:
        if isinstance(node, FOLDER):
            return self._imports.folder(node.path if node.path.is_dir() else node.path.parent)
        return "" if node is node.session else file_of(node.nodeid)

    def _is_wanted(self, name: str) -> bool:
        return self._wanted is None or name in self._above_wanted or not self._wanted.isdisjoint(lineage(name))

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        arguments = [(session.startpath / file_of(argument), "::" in argument) for argument in session.config.args]
        self._searched = {folder for path, _ in arguments for folder in path.parents}
        self._searched.update(path for path, names_test in arguments if names_test)
        if self._paths_may_overlap and pytest.version_tuple[0] != 7:
            # Otherwise pytest drops a file or a folder where both are named. Each file is still taken once, below.
            session.config.option.keepduplicates = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Plugins must see a file that is left out as ignored, not as one that has lost its tests."""
        if collection_path.name == "__init__.py" or collection_path in self._searched:
            return None
        return None if self._is_wanted(self._imports.folder(collection_path)) else True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collect_file(self) -> Generator[None, Any, None]:
        """Tells several plugins' collectors of one file from those that overlapping arguments make again."""
        outcome = yield
        if not outcome.excinfo:
            made = outcome.get_result()
            for index, collector in enumerate(made):
                self._ranks[collector] = list(map(type, made[:index])).count(type(collector))

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_leave_out(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if isinstance(collector, pytest.Session) or not isinstance(collector, (FOLDER, pytest.File)):
            return None
        if collector in self._listed:
            # pytest lists a folder anew for each file in it that is an argument.
            return self._listed[collector]
        name = self._name(collector)
        if self._imports.is_unusable(name):
            return _empty(collector)
        if isinstance(collector, FOLDER):
            return None
        # pytest finds an argument such as `file::test` by walking down to it, and fails if it is not there.
        if collector.path not in self._searched:
            identity = (type(collector), collector.path, self._ranks.get(collector, 0))
            if not self._is_wanted(name) or (self._paths_may_overlap and identity in self._imported):
                return _empty(collector)
            self._imported.add(identity)
        self.import_seconds.setdefault(name, 0.0)
        self._imports.announce(name)
        return None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        began = now()
        outcome = yield
        name = self._name(collector)
        if name in self.import_seconds:
            self.import_seconds[name] += now() - began
        if outcome.excinfo:
            if not isinstance(outcome.excinfo[1], SystemExit):
                return
            failure = collector.repr_failure(pytest.ExceptionInfo.from_exc_info(outcome.excinfo))
            outcome.force_result(pytest.CollectReport(collector.nodeid, "failed", failure, None))
        report = outcome.get_result()
        if report.failed:
            self._console.show_failure(f"ERROR collecting {collector.nodeid}", report)
            self._imports.give_up(name, reason_of(report), skipped=False)
        elif report.skipped and isinstance(collector, (FOLDER, pytest.Session)):
            self._imports.give_up(name, reason_of(report), skipped=True)
        elif report.skipped and "::" not in collector.nodeid:
            # The file's other collectors, such as a linter's, may still yield tests or fail.
            self._skips.setdefault(name, reason_of(report))
        elif isinstance(collector, FOLDER) and report.result:
            self._listed[collector] = report
        if isinstance(collector, pytest.Session):
            # A path that holds no tests must not stop the others; ci-run names the entry that it came from.
            collector._notfound[:] = [missing for missing in collector._notfound if "::" in missing[0]]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if "::" not in report.nodeid:
            self._imports.announce(None)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._found.append(item)

    def finish(self, selected: list[pytest.Item]) -> tuple[list[pytest.Item], list[str]]:
        """The tests that can run, and the ids of those that the project's own options and hooks left out."""
        self._imports.announce(None)
        for name, reason in self._skips.items():
            self._imports.note_skip(name, reason)
        remaining = set(map(id, selected))
        deselected = [item.nodeid for item in self._found if id(item) not in remaining]
        # A file in which one class cannot be collected has failed as a whole.
        return [item for item in selected if not self._imports.is_unusable(file_of(item.nodeid))], deselected


def _empty(collector: pytest.Collector) -> pytest.CollectReport:
    return pytest.CollectReport(collector.nodeid, "passed", None, [])
