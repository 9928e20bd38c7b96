"""Collects only the files that this worker needs, and sets the others aside in case it is given them later."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytest
from _pytest.warnings import catch_warnings_for_item

from . import filters
from .channel import encodable
from .conftests import Imports, lineage
from .console import Console
from .outcome import reason_of
from .timing import now

# pytest 7 has no nodes for folders, but for packages, which it counts as files.
FOLDER: type[pytest.Collector] = getattr(pytest, "Directory", pytest.Package)


def file_of(nodeid: str) -> str:
    return nodeid.partition("::")[0]


class Collection:
    def __init__(self, imports: Imports, console: Console, start: dict[str, Any]) -> None:
        self.items: dict[str, pytest.Item] = {}
        self._imports, self._console, self._filters = imports, console, start["filters"]
        self.only_lists = start["files"] is None
        self._wanted: set[str] | None = None if self.only_lists or start["import_all"] else {""}
        self._unmet: set[str] = set()
        self._want(start["files"] or [])
        self._aside: list[pytest.Collector] = []
        self._listed: dict[pytest.Collector, pytest.CollectReport] = {}
        self._ranks: dict[pytest.Collector, int] = {}
        self._imported: set[tuple[type, Path, int]] = set()
        self._skips: dict[str, str] = {}
        self._searched: set[Path] = set()
        self._found: list[pytest.Item] = []
        self._seconds: dict[str, float] = {}

    def _want(self, files: list[str]) -> None:
        if self._wanted is not None:
            self._unmet.update(set(files) - self._wanted)
            self._wanted.update(node for file in files for node in lineage(file))

    def _name(self, node: pytest.Collector) -> str:
        if isinstance(node, FOLDER):
            return self._imports.folder(node.path if node.path.is_dir() else node.path.parent)
        return "" if node is node.session else file_of(node.nodeid)

    def _is_needed(self, node: pytest.Collector) -> bool:
        if self._wanted is None or self._name(node) in self._wanted:
            return True
        # pytest finds its arguments by walking down to them, and cannot take up that walk later.
        return isinstance(node, FOLDER) and (FOLDER is pytest.Package or node.path in self._searched)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        arguments = [(session.startpath / file_of(argument), "::" in argument) for argument in session.config.args]
        self._searched = {folder for path, _ in arguments for folder in path.parents}
        self._searched.update(path for path, names_test in arguments if names_test)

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
        self._unmet.discard(name)
        if self._imports.is_unusable(name):
            return _empty(collector)
        if not isinstance(collector, FOLDER) and collector.path in self._searched:
            self._imports.announce(name)
            return None
        if not self._is_needed(collector):
            self._aside.append(collector)
            return _empty(collector)
        if not isinstance(collector, FOLDER):
            identity = (type(collector), collector.path, self._ranks.get(collector, 0))
            if identity in self._imported:
                return _empty(collector)
            self._imported.add(identity)
            self._seconds.setdefault(name, 0.0)
            self._imports.announce(name)
        return None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        began = now()
        outcome = yield
        name = self._name(collector)
        if name in self._seconds:
            self._seconds[name] += now() - began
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

    def load(self, session: pytest.Session, files: list[str]) -> list[pytest.Item]:
        """Goes on with the nodes set aside: a second `perform_collect` would make new ones, and so rebuild fixtures."""
        self._want(files)
        config, aside, self._aside = session.config, self._aside, []
        filtered = config.pluginmanager.has_plugin("warnings")
        items: list[pytest.Item] = []
        with catch_warnings_for_item(config, config.hook, "collect", None) if filtered else nullcontext():
            for node in aside:
                if self._is_needed(node):
                    getattr(session, "_collection_cache", {}).clear()
                    items.extend(session.genitems(node))
                else:
                    self._aside.append(node)
            config.hook.pytest_collection_modifyitems(session=session, config=config, items=items)
        session.items.extend(items)
        session.testscollected = len(session.items)
        return items

    def admit(self, session: pytest.Session, selected: list[pytest.Item]) -> dict[str, object]:
        """Makes the new items runnable, and describes them as the fields of a `Collected`."""
        if self._wanted is not None and not all(map(self._imports.is_unusable, self._unmet)):
            # A hook has made up ids that do not start with their file, so any file may hold these tests.
            self._wanted = None
            selected = [*selected, *self.load(session, [])]
        self._imports.announce(None)
        for name in list(self._skips):
            self._imports.note_skip(name, self._skips.pop(name))
        # A file in which one class cannot be collected has failed as a whole.
        items = [item for item in selected if not self._imports.is_unusable(file_of(item.nodeid))]
        if self._wanted is None:
            items = [*self.items.values(), *items]  # what a later order asks for may be here already
        tests = [encodable(item.nodeid) for item in items]
        self.items.update(zip(tests, items))
        remaining = set(map(id, selected))
        deselected = [item.nodeid for item in self._found if id(item) not in remaining]
        imports, self._seconds, self._found = self._seconds, {}, []
        kept = filters.evaluate(self._filters, items)
        return {"tests": tests, "kept": kept, "deselected": deselected, "imports": imports}


def _empty(collector: pytest.Collector) -> pytest.CollectReport:
    return pytest.CollectReport(collector.nodeid, "passed", None, [])
