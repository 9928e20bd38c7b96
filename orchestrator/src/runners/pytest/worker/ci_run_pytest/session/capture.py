"""Reads a test phase's output back from the worker's output file, for the plugins and hooks that look at reports."""

from __future__ import annotations

import io
import os
import stat
from typing import Any

from _pytest.capture import CaptureResult

# A report keeps this many bytes from the end of its phase's output. ci-run always leaves more than this in the file.
KEPT_BYTES = 256 << 10


class Capture:
    """Stands in for pytest's capture of stdout and stderr.

    Both streams go to one file. To separate them again, this class remembers what Python wrote to `sys.stderr`.
    """

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._is_enabled = False
        # The offset in the file of the first byte that no report has received.
        self._unread_offset = 0
        self._stderr_writes: list[bytes] = []
        self._stderr_size = 0
        # Tests mock `os`, so bind these functions now.
        self._lseek = os.lseek
        self._pread = os.pread

    def enable(self) -> None:
        # Only a regular file can be read back. A wrapper may have put a pipe in between, and `-s` gives a terminal.
        self._is_enabled = stat.S_ISREG(os.fstat(self._fd).st_mode)

    def begin_phase(self) -> None:
        if self._is_enabled:
            self._unread_offset = self._lseek(self._fd, 0, os.SEEK_END)
        self._stderr_writes.clear()
        self._stderr_size = 0

    def remember_stderr(self, data: bytes) -> None:
        if self._stderr_size < KEPT_BYTES:
            self._stderr_writes.append(data)
            self._stderr_size += len(data)

    def read(self) -> CaptureResult[str]:
        """Returns the output since the phase began, or since the last call."""
        if not self._is_enabled:
            return CaptureResult("", "")
        end = self._lseek(self._fd, 0, os.SEEK_END)
        if end <= self._unread_offset:
            return CaptureResult("", "")
        start = max(self._unread_offset, end - KEPT_BYTES)
        self._unread_offset = end
        try:
            combined = self._pread(self._fd, end - start, start)
        except OSError:  # The file is open for writing only.
            return CaptureResult("", "")
        stdout = self._without_stderr(combined)
        stderr = b"".join(self._stderr_writes)
        return CaptureResult(stdout.decode(errors="replace"), stderr.decode(errors="replace"))

    def _without_stderr(self, combined: bytes) -> bytes:
        pieces = []
        position = 0
        for written in self._stderr_writes:
            found_at = combined.find(written, position)
            if found_at >= 0:
                pieces.append(combined[position:found_at])
                position = found_at + len(written)
        pieces.append(combined[position:])
        return b"".join(pieces)


class CapturedStderr(io.FileIO):
    """The raw file behind `sys.stderr`, which also passes each write to the `Capture`."""

    def __init__(self, fd: int, capture: Capture) -> None:
        super().__init__(fd, "w", closefd=False)
        self._capture = capture

    def write(self, data: Any) -> int:
        self._capture.remember_stderr(bytes(data))
        return super().write(data)
