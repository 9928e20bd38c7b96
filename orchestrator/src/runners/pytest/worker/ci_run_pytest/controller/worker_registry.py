"""Accepts each worker that starts, announces it through xdist's hooks, and sends it its settings.

`worker/controller_link.py` is the other end of this exchange.
"""

from __future__ import annotations

import os
import socket
import sys
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import pytest

from ..base import plain_data
from ..compat.report_consumers import any_plugin_needs_reports
from ..session import project_hooks

# ci-run passes the socket to which workers connect as this descriptor. It must match CONTROL_FD in the Rust code.
LISTENER_FD = 3
# The prefixes of the environment variables that differ between parts. The controller only has placeholders for them.
PER_PART_VARIABLES = ("CI_RUN_SERVER_", "CI_RUN_PART", "CI_RUN_ART")


class XdistNode:
    """A worker, with the attributes that xdist's hooks expect of their `node` argument."""

    def __init__(self, config: pytest.Config, worker_id: str, worker_count: int, run_id: str) -> None:
        self.config = config
        spec = SimpleNamespace(id=worker_id, popen=True, chdir=None)
        self.gateway = SimpleNamespace(id=worker_id, spec=spec)
        self.workerinput = {
            "workerid": worker_id,
            "workercount": worker_count,
            "testrunuid": run_id,
            "mainargv": sys.argv,
        }
        self.workerinfo = {
            "id": worker_id,
            "spec": spec,
            "version": sys.version,
            "version_info": tuple(sys.version_info),
            "sysplatform": sys.platform,
            "executable": sys.executable,
            "cwd": os.getcwd(),
        }


class WorkerRegistry:
    """The workers that have connected. Create this before pytest starts, as it remembers the initial environment."""

    def __init__(self, start: dict[str, Any]) -> None:
        self._start = start
        self._listener = socket.socket(fileno=LISTENER_FD)
        self._listener.set_inheritable(False)
        self._initial_environment = dict(os.environ)
        self._nodes: dict[str, XdistNode] = {}
        # A part's worker may be restarted, and its successor has the same id.
        self._start_counts: Counter[str] = Counter()

    @property
    def listener_fd(self) -> int:
        return self._listener.fileno()

    def node_for(self, config: pytest.Config, worker_id: str) -> XdistNode:
        """A worker that ran under another controller, as all have in a `merge`, gets a new node."""
        return self._nodes.get(worker_id) or self._new_node(config, worker_id)

    def _new_node(self, config: pytest.Config, worker_id: str) -> XdistNode:
        return XdistNode(config, worker_id, self._start["part_count"], self._start["run_id"])

    def accept_worker(self, config: pytest.Config, *, uses_xdist: bool) -> None:
        connection, _ = self._listener.accept()
        # The worker may have been killed while it waited.
        with connection, connection.makefile("rb") as request, suppress(OSError, EOFError):
            worker_id = plain_data.read(request)
            node = self._register(config, worker_id)
            settings = {
                "workerinput": node.workerinput,
                "basetemp": self._new_temporary_folder(config, worker_id),
                "variables": self._changed_variables() if uses_xdist or _has_xdist_aware_conftest(config) else {},
                "began": self._start["began"],
                "listens": any_plugin_needs_reports(config),
            }
            connection.sendall(plain_data.encode(settings))

    def _register(self, config: pytest.Config, worker_id: str) -> XdistNode:
        node = self._new_node(config, worker_id)
        self._nodes[worker_id] = node
        config.hook.pytest_configure_node(node=node)
        config.hook.pytest_testnodeready(node=node)
        self._start_counts[worker_id] += 1
        return node

    def _new_temporary_folder(self, config: pytest.Config, worker_id: str) -> str | None:
        """As under xdist, the workers' temporary folders have a common parent, in which tests can share files."""
        factory = getattr(config, "_tmp_path_factory", None)
        if factory is None:
            return None
        start_count = self._start_counts[worker_id]
        name = worker_id if start_count == 1 else f"{worker_id}-{start_count}"
        return str(factory.getbasetemp() / name)

    def _changed_variables(self) -> dict[str, tuple[str | None, str]]:
        """Returns the old and the new value of each environment variable that was set here and suits every part."""
        initial = self._initial_environment
        placeholders = [value for name, value in initial.items() if name.startswith(PER_PART_VARIABLES)]
        changes = {}
        for name, value in os.environ.items():
            is_per_part = name.endswith("_VISIBLE_DEVICES") or any(placeholder in value for placeholder in placeholders)
            if initial.get(name) != value and not is_per_part:
                changes[name] = (initial.get(name), value)
        return changes


def _has_xdist_aware_conftest(config: pytest.Config) -> bool:
    """Only such a conftest expects workers to inherit the controller's environment. Any other sets up its own."""
    return any(map(project_hooks.is_xdist_aware, project_hooks.loaded_conftests(config)))
