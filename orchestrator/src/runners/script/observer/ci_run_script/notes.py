"""Appends what the observer sees to the notes file, from which ci-run works out the script's result.

Each note is one line: its kind, a space, and then any detail. All processes of a script share the file.

    watching  The observer has started.
    began     A run of unittest or pytest has started.
    ended     That run has finished.
    opened    The script has called one of its tests by itself.
    closed    That process is exiting in a way that Python can see.
    passed    A test has passed, or the script has called one by itself.
    worked    A script that defines no tests has done some work.
    skipped   A test was skipped. The detail is the reason.
    failed    A test has failed. The detail says which and how.
    cut       The script exited with status 0 before it was done. The detail says where.
    raised    An uncaught exception, which is the detail, has ended the script.
"""

from __future__ import annotations

import os
from contextlib import suppress

MAX_DETAIL_LENGTH = 500


class Notes:
    """The notes file of one script."""

    def __init__(self, path: str) -> None:
        self._path = path
        # Tests mock `os`, so bind these functions now.
        self._open = os.open
        self._write = os.write
        self._close = os.close

    def add(self, kind: str, detail: str = "") -> None:
        one_line = " ".join(detail.split())
        note = f"{kind} {one_line[:MAX_DETAIL_LENGTH]}\n"
        with suppress(OSError):
            fd = self._open(self._path, os.O_WRONLY | os.O_APPEND)
            self._write(fd, note.encode(errors="replace"))
            self._close(fd)

    def shows_work(self) -> bool:
        """Whether any process of the script has already noted that it did something."""
        with suppress(OSError), open(self._path, "rb") as file:
            return any(line.strip() in (b"worked", b"passed") for line in file)
        return False
