"""The process that stands for the whole session. It welcomes workers, and at the end hears all that they reported."""

from __future__ import annotations

import os
import re
import socket
import sys
from collections import Counter
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from . import benchmarks, cov, garbage, hooks, options, plain_data, xdist_stand_in
from .channel import Channel
from .conftests import Imports
from .console import Console
from .file_guard import FileGuard
from .outcome import one_line
from .replay import Node, Replay
from .startup import refuse

# Where ci-run puts the socket on which workers call; the same as CONTROL_FD in machine/tree.rs.
LISTENER_FD = 3

SETS_AN_OPTION = re.compile(r"option\.\w+\s*=[^=]")


def serve(channel: Channel, start: dict[str, Any]) -> int:
    controller = Controller(channel, start)
    status = int(pytest.main(plugins=[controller]))
    controller.report(status)
    garbage.freeze()
    return 0


class Controller:
    def __init__(self, channel: Channel, start: dict[str, Any]) -> None:
        self._channel = channel
        self._start = start
        self._role = start["role"]
        self._folder: str = start["folder"]
        self._named_files: list[str] | None = start["files"]
        self._listener = socket.socket(fileno=LISTENER_FD)
        self._listener.set_inheritable(False)
        self._console = Console()
        self._imports = Imports(channel, self._console, Path.cwd(), start["exclude"])
        self._first_variables = dict(os.environ)
        self._declared = options.Declared()
        self._nodes: dict[str, Node] = {}
        self._starts: Counter[str] = Counter()
        self._replay: Replay | None = None
        self._guard = FileGuard(start["project_root"], start["began"])
        self._problems: list[dict[str, object]] = []

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            refuse(self._channel, outcome.excinfo[1])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, None]:
        early = early_config.known_args_namespace
        options.neutralise(early)
        if not self._role["writes_reports"]:
            cov.measure_into(early, self._folder)
        self._imports.guard_conftests(early_config.pluginmanager, may_work_now=lambda: False)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_cmdline_main")
    def pytest_before_xdist(self, config: pytest.Config) -> Generator[None, Any, None]:
        self._declared = options.Declared.read(config.option)
        options.neutralise(config.option)
        if not self._role["clears_folders"]:
            options.override(config.option, options.KEEP_FOLDERS)
        cov.prepare_controller(config)
        if not self._role["writes_reports"]:
            options.override(config.option, options.NO_REPORT_FILES)
            options.redirect_log_file(config, os.devnull)
            cov.only_measure(config)
        xdist_stand_in.install(config)
        for plugin in config.pluginmanager.get_plugins():
            if getattr(plugin, "__name__", "").partition(".")[0] in hooks.WORKER_ONLY_PLUGINS:
                config.pluginmanager.unregister(plugin)
        self._detached = hooks.Detached(config)
        self._set_aside_early_hooks(config)
        yield

    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        """Comes after xdist's own, which would start workers. Conftests tell a controller by these options."""
        config.option.dist = "load" if self._declared.dist == "no" else self._declared.dist

    def _is_for_one_process(self, hook: Any) -> bool:
        return not self._declared.uses_xdist and hooks.is_for_one_process(hook)

    @property
    def _leaves_start_to_worker(self) -> bool:
        """One part's worker can be the whole session to hooks that expect that, as when they bind a fixed port."""
        return bool(self._role["live_parts"] == 1)

    def _set_aside_early_hooks(self, config: pytest.Config) -> None:
        if not self._leaves_start_to_worker:
            return
        for name in ("pytest_configure", "pytest_unconfigure"):
            for hook in filter(self._is_for_one_process, hooks.implementations(config, name)):
                # An option such as the path of a report is for the plugins in this process.
                if not SETS_AN_OPTION.search(hooks.text_of(hooks.project_file(hook) or "")):
                    self._detached.take(name, hook)

    def _set_aside_session_hooks(self, config: pytest.Config) -> None:
        is_live = self._role["live_parts"] > 0
        for name in ("pytest_sessionstart", "pytest_report_header", *hooks.SESSION_END, *hooks.EACH_RESULT):
            # After the tests, a hook for the session's start could clear away what they left.
            if name in ("pytest_sessionstart", "pytest_report_header") and self._role["live_parts"] > 1:
                continue
            for hook in hooks.implementations(config, name):
                if self._is_for_one_process(hook) or (not is_live and hooks.project_file(hook)):
                    self._detached.take(name, hook)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        options.forget_last_run(config)
        self._console.take_over(config)
        self._console.hide_totals()
        self._console.shows_warnings = options.has_warning_limit(config)
        config.pluginmanager.register(self._console, "ci-run-console")
        self._set_aside_session_hooks(config)
        if self._named_files is not None:
            # syrupy keeps the snapshots of the files that these do not name.
            config.option.file_or_dir = self._named_files

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, Any, None]:
        session.perform_collect = lambda *args, **kwargs: []  # type: ignore[method-assign]
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config = session.config
        config.hook.pytest_xdist_setupnodes(config=config, specs=[])
        while not self._channel.wait_for_order_or(self._listener.fileno()):
            connection, _ = self._listener.accept()
            # A worker may have been ended while it waited.
            with connection, connection.makefile("rb") as request, suppress(OSError, EOFError):
                connection.sendall(plain_data.encode(self._welcome(config, plain_data.read(request))))
        order = self._channel.receive()
        if order["order"] != "conclude":
            order = {"folders": [], "red": {}, "excused": [], "is_whole": False, "lacks_results": True}
        self._conclude(session, order)
        return True

    def _node(self, config: pytest.Config, name: str) -> Node:
        return Node(config, name, self._start["part_count"], self._start["run_id"])

    def _welcome(self, config: Any, name: str) -> dict[str, object]:
        node = self._nodes[name] = self._node(config, name)
        config.hook.pytest_configure_node(node=node)
        config.hook.pytest_testnodeready(node=node)
        # As under xdist, the workers' folders have one parent, in which they can share files.
        self._starts[name] += 1
        folder = name if self._starts[name] == 1 else f"{name}-{self._starts[name]}"
        factory = getattr(config, "_tmp_path_factory", None)
        return {
            "workerinput": node.workerinput,
            "basetemp": factory and str(factory.getbasetemp() / folder),
            "variables": self._variables_for_workers(config),
            "began": self._start["began"],
            "listens": hooks.has_listeners(config),
        }

    def _variables_for_workers(self, config: pytest.Config) -> dict[str, tuple[str | None, str]]:
        """Those that were set here, each with its value before. A conftest for one process sets its own."""
        if not (self._declared.uses_xdist or any(map(hooks.knows_of_workers, hooks.conftests(config)))):
            return {}
        first = self._first_variables
        # This process has stand-ins for what differs between parts.
        stand_ins = [first[name] for name in first if name.startswith(("CI_RUN_SERVER_", "CI_RUN_PART", "CI_RUN_ART"))]
        changed = {name: value for name, value in os.environ.items() if first.get(name) != value}
        return {
            name: (first.get(name), value)
            for name, value in changed.items()
            if not name.endswith("_VISIBLE_DEVICES") and not any(stand_in in value for stand_in in stand_ins)
        }

    def _conclude(self, session: pytest.Session, order: dict[str, Any]) -> None:
        config = session.config
        replay = self._replay = Replay(session, self._console, self._detached, order, self._start["project_root"])
        if not order["is_whole"]:
            cov.drop_floor(config)
        if not order["is_whole"] or order["lacks_results"] or not replay.has_all_output:
            options.override(config.option, options.KEEP_SNAPSHOTS)

        has_started_hooks = self._role["live_parts"] > 1
        if replay.has_several_workers:
            replay.import_conftests()
            self._detached.call("pytest_configure", config=config)
            self._set_aside_session_hooks(config)
            self._detached.keep_listeners()
        elif not has_started_hooks:
            # The one worker was the whole session to these hooks. Here they would overwrite its results with none.
            self._detached.drop_all()
        # Under xdist a worker's exit status and variables count for nothing.
        if not self._declared.uses_xdist:
            self._guard.watch({file for file in self._detached.files() if not hooks.knows_of_workers(file)})
            replay.note_tallies(hooks.files_with_session_end(config) | self._detached.files())
            replay.weigh_objections()
        replay.run(lambda name: self._nodes.get(name) or self._node(config, name))
        if self._role["writes_reports"]:
            benchmarks.join(config, replay.workers)
        cov.gather(config, replay.workers, self._start["project_root"])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_runtestloop")
    def pytest_around_coverage(self, session: pytest.Session) -> Generator[None, Any, None]:
        yield
        # pytest-cov counts a total below its floor as one more failed test.
        if self._replay and cov.floor(session.config) and session.testsfailed > self._replay.failures:
            self._add_problem("coverage", cov.shortfall(session.config))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._replay:
            self._replay.finish_detached(exitstatus)

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int, config: pytest.Config) -> None:
        name = "pytest_terminal_summary"
        self._detached.call(name, terminalreporter=terminalreporter, exitstatus=exitstatus, config=config)

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        if self._replay:
            self._detached.call("pytest_unconfigure", config=config)

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._add_problem("session", one_line(f"a hook raised {excinfo.typename}: {excinfo.value}"))

    def _add_problem(self, code: str, message: str, is_warning: bool = False) -> None:
        self._problems.append({"code": code, "message": message, "is_warning": is_warning})

    def report(self, status: int) -> None:
        """Tells ci-run what is wrong with the session, apart from its red tests."""
        replay = self._replay
        if replay is None:
            sys.exit(f"pytest ended with status {status} before it heard any result")
        if self._guard.refusal:
            self._add_problem("session", self._guard.refusal)
        expected = [pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED]
        if replay.failures or self._problems:
            expected.append(pytest.ExitCode.TESTS_FAILED)
        if status not in expected and not self._problems:
            self._add_problem("session", f"pytest ends with exit status {status}: {_cause(status)}")
        cannot_judge = self._detached.failure or self._imports.first_failure
        if cannot_judge:
            message = f"its hooks could not judge all results together, so each worker's own stand: {cannot_judge}"
            self._add_problem("session", message, is_warning=True)
        for message in replay.standing_objections(all_stand=bool(cannot_judge)):
            self._add_problem("session", message)
        self._channel.send("concluded", problems=self._problems)


def _cause(status: int) -> str:
    if status == getattr(pytest.ExitCode, "MAX_WARNINGS_ERROR", None):
        return "there are more warnings than --max-warnings allows"
    return "a plugin or hook failed the session"
