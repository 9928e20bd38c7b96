"""Registers a worker with the controller, and gives it the identity that xdist would give it.

`controller/worker_registry.py` is the other end of this exchange.
"""

from __future__ import annotations

import os
import socket
from typing import Any

from ..base import plain_data
from ..compat.xdist_stand_in import RUN_ID_VARIABLE, WORKER_COUNT_VARIABLE, WORKER_ID_VARIABLE


class ControllerLink:
    """A worker's view of the session that it is a part of."""

    def __init__(self, start: dict[str, Any]) -> None:
        role = start["role"]
        # A process that only lists tests has neither a controller nor a part, and poses as the first worker.
        self._address: str | None = role.get("controller")
        self.worker_id = f"gw{role.get('part', 0)}"
        # The controller's reply, once it has arrived.
        self._settings: dict[str, Any] | None = None
        self.project_root: str = start["project_root"]
        # When the first process of this session started.
        self.session_start_time: float = start["began"]
        os.environ[WORKER_ID_VARIABLE] = self.worker_id
        os.environ[WORKER_COUNT_VARIABLE] = str(start["part_count"])
        os.environ[RUN_ID_VARIABLE] = start["run_id"]

    @property
    def is_connected(self) -> bool:
        return self._settings is not None

    @property
    def needs_reports(self) -> bool:
        """Whether a plugin in the controller needs this worker's reports."""
        return self._settings is not None and bool(self._settings["listens"])

    def connect(self) -> bool:
        """Waits until the controller has started its session. Only the first call does anything.

        Returns whether this call has set any environment variables.
        """
        if self._address is None:
            return False
        address = self._address
        self._address = None
        try:
            settings = self._request_settings(address)
        except (OSError, EOFError):
            # The controller has died, which ci-run reports. By continuing alone, this process may run into the same
            # error, and can then report the cause.
            return False
        self._settings = settings
        self.session_start_time = min(self.session_start_time, settings["began"])
        return _inherit_variables(settings["variables"])

    def _request_settings(self, address: str) -> Any:
        with socket.socket(socket.AF_UNIX) as connection:
            # A conftest may have set a default timeout for all sockets.
            connection.settimeout(None)
            connection.connect(address)
            connection.sendall(plain_data.encode(self.worker_id))
            # The agent of a rank passes the request on without reading it, and so needs to see its end.
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as reply:
                return plain_data.read(reply)

    def configure_as_xdist_worker(self, config: Any) -> None:
        self.connect()
        if self._settings is not None:
            config.workerinput = self._settings["workerinput"]
            config.workeroutput = {}
            basetemp = self._settings["basetemp"]
            # A rank on another node cannot see the controller's temporary folder.
            if basetemp is None or os.path.isdir(os.path.dirname(basetemp)):
                config.option.basetemp = basetemp


def _inherit_variables(controller_changes: dict[str, tuple[str | None, str]]) -> bool:
    """Sets the environment variables that the controller set, as an xdist worker would inherit them.

    A variable that has a value of its own in this worker keeps that value. Returns whether any variable was set.
    """
    has_set_any = False
    for name, (old_value, new_value) in controller_changes.items():
        if os.environ.get(name) == old_value:
            os.environ[name] = new_value
            has_set_any = True
    return has_set_any
