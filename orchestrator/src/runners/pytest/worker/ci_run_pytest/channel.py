"""The control socket: one JSON object a line."""

from __future__ import annotations

import fcntl
import json
import os
import resource
import select
import socket
import sys
from typing import Any

ADDRESS_VARIABLE = "CI_RUN_CONTROL"


def out_of_the_way(fd: int) -> int:
    """A copy of a descriptor that no program inherits, above the numbers that tests pick for themselves."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, min(100, limit // 2))


def encodable(text: str) -> str:
    """The text as ci-run receives it: UTF-8 has no lone surrogates."""
    return text.encode(errors="replace").decode()


class Channel:
    """Holds on to all that it calls, since tests mock `os` and `json`."""

    @classmethod
    def connect(cls) -> Channel:
        """Finds ci-run by an address, since wrappers such as torchrun and sudo pass no descriptor on."""
        address = os.environ.pop(ADDRESS_VARIABLE, None)
        if address is None:
            sys.exit(f"ci-run: the suite's `wrapper` must pass the environment on, but {ADDRESS_VARIABLE} is missing")
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(address)
        except OSError as error:
            sys.exit(f"ci-run: cannot connect to {address} ({error}); a `wrapper` must start one copy, on this machine")
        return cls(connection.detach())

    def __init__(self, connected: int) -> None:
        self._fd = out_of_the_way(connected)
        # Left free, the number would go to pytest's faulthandler, which fails at exit if a test has closed it.
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), connected, inheritable=False)
        self._reader = os.fdopen(self._fd, "rb", closefd=False)
        self._writer = os.fdopen(self._fd, "wb", closefd=False)
        self._encode = json.JSONEncoder(ensure_ascii=False).encode
        self._decode = json.JSONDecoder().decode
        self._forked = False
        os.register_at_fork(after_in_child=self._disown)

    def wait_for_order_or(self, other: int) -> bool:
        """Says whether an order has come. If not, the other descriptor can be read."""
        # Two orders may have come at once, and the second then lies in the reader's buffer.
        os.set_blocking(self._fd, False)
        is_buffered = bool(self._reader.peek(1))
        os.set_blocking(self._fd, True)
        return is_buffered or self._fd in select.select([self._fd, other], [], [])[0]

    def _disown(self) -> None:
        if not self._forked:
            self._forked = True
            os.close(self._fd)

    def end_if_forked(self, status: int) -> None:
        """A forked child that returns into pytest would tear down its parent's fixtures and answer in its place."""
        if self._forked:
            os._exit(status)

    def send(self, reply: str, **fields: object) -> None:
        self.end_if_forked(0)
        self._writer.write(self._encode({"reply": reply, **fields}).encode(errors="replace") + b"\n")
        self._writer.flush()

    def receive(self) -> dict[str, Any]:
        line = self._reader.readline()
        order: dict[str, Any] = self._decode(line.decode()) if line else {"order": "finish"}
        return order
