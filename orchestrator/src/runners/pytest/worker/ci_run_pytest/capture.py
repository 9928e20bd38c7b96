"""Reads a phase's output back from the worker's output file, for the plugins and hooks that look at reports."""

from __future__ import annotations

import io
import os
import stat
from typing import Any

from _pytest.capture import CaptureResult

# Of a phase's output, reports keep this much of the end. ci-run leaves more than this in the file.
KEPT_BYTES = 256 << 10


class Capture:
    """Both streams go into one file. What Python wrote to `sys.stderr` is noted, so that it can be told apart."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._start = 0
        self._errors: list[bytes] = []
        self._error_bytes = 0
        # Held, since tests mock `os`.
        self._seek = os.lseek
        self._read = os.pread
        self.is_on = False

    def turn_on(self) -> None:
        # A wrapper may have put a pipe in between, and `-s` gives a terminal.
        self.is_on = stat.S_ISREG(os.fstat(self._fd).st_mode)

    def begin_phase(self) -> None:
        if self.is_on:
            self._start = self._seek(self._fd, 0, os.SEEK_END)
        self._errors.clear()
        self._error_bytes = 0

    def note_error(self, data: bytes) -> None:
        if self._error_bytes < KEPT_BYTES:
            self._errors.append(data)
            self._error_bytes += len(data)

    def read(self) -> CaptureResult[str]:
        end = self._seek(self._fd, 0, os.SEEK_END) if self.is_on else self._start
        if end <= self._start:
            return CaptureResult("", "")
        start = max(self._start, end - KEPT_BYTES)
        self._start = end
        try:
            both = self._read(self._fd, end - start, start)
        except OSError:  # a file that is open for writing only
            return CaptureResult("", "")
        pieces = []
        position = 0
        for written in self._errors:
            found = both.find(written, position)
            if found >= 0:
                pieces.append(both[position:found])
                position = found + len(written)
        output = b"".join([*pieces, both[position:]])
        return CaptureResult(output.decode(errors="replace"), b"".join(self._errors).decode(errors="replace"))


class NotedErrors(io.FileIO):
    def __init__(self, fd: int, capture: Capture) -> None:
        super().__init__(fd, "w", closefd=False)
        self._capture = capture

    def write(self, data: Any) -> int:
        self._capture.note_error(bytes(data))
        return super().write(data)
