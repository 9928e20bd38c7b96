"""The control socket, on which ci-run sends orders and this process replies, one JSON object per line."""

from __future__ import annotations

import json
import os
import select
import socket
import sys
from typing import Any

from .descriptors import private_copy

ADDRESS_VARIABLE = "CI_RUN_CONTROL"


def as_received(text: str) -> str:
    """Returns the text as ci-run will receive it. Lone surrogates are replaced, because UTF-8 cannot encode them."""
    return text.encode(errors="replace").decode()


class Channel:
    """This process's end of the socket. It binds its reader, writer and codecs early: tests mock `os` and `json`."""

    @classmethod
    def connect(cls) -> Channel:
        """Connects by address, because wrappers such as torchrun and sudo do not pass descriptors on."""
        address = os.environ.pop(ADDRESS_VARIABLE, None)
        if address is None:
            sys.exit(f"ci-run: the suite's `wrapper` must pass the environment on, but {ADDRESS_VARIABLE} is missing")
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(address)
        except OSError as error:
            sys.exit(f"ci-run: cannot connect to {address} ({error}); a `wrapper` across machines needs `ranks`")
        return cls(connection.detach())

    def __init__(self, socket_fd: int) -> None:
        self._fd = private_copy(socket_fd)
        # Keep the original number occupied. Otherwise pytest's faulthandler plugin would get that number, and that
        # plugin fails at exit if a test has closed it.
        with open(os.devnull, "wb") as devnull:
            os.dup2(devnull.fileno(), socket_fd, inheritable=False)
        self._reader = os.fdopen(self._fd, "rb", closefd=False)
        self._writer = os.fdopen(self._fd, "wb", closefd=False)
        self._encode = json.JSONEncoder(ensure_ascii=False).encode
        self._decode = json.JSONDecoder().decode
        self._is_forked_child = False
        os.register_at_fork(after_in_child=self._close_in_child)

    def _close_in_child(self) -> None:
        if not self._is_forked_child:
            self._is_forked_child = True
            os.close(self._fd)

    def exit_if_forked(self, exit_code: int) -> None:
        """A forked child that returned into pytest would tear down its parent's fixtures and reply in its place."""
        if self._is_forked_child:
            os._exit(exit_code)

    def send(self, reply: str, **fields: object) -> None:
        self.exit_if_forked(0)
        line = self._encode({"reply": reply, **fields}) + "\n"
        self._writer.write(line.encode(errors="replace"))
        self._writer.flush()

    def receive(self) -> dict[str, Any]:
        """Waits for the next order. A closed socket counts as the order to finish."""
        line = self._reader.readline()
        if not line:
            return {"order": "finish"}
        order: dict[str, Any] = self._decode(line.decode())
        return order

    def wait_for_order_or(self, other_fd: int) -> bool:
        """Returns True once an order has arrived, or False if the other descriptor becomes readable first."""
        # If two orders arrived together, the second is in the reader's buffer, where `select` cannot see it.
        os.set_blocking(self._fd, False)
        has_buffered_order = bool(self._reader.peek(1))
        os.set_blocking(self._fd, True)
        if has_buffered_order:
            return True
        readable, _, _ = select.select([self._fd, other_fd], [], [])
        return self._fd in readable
