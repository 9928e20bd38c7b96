"""Sends notes to the tree's trace. `notes.rs` says what they mean."""

from __future__ import annotations

import os

from .project import NOTE_DESCRIPTOR

# pyfakefs and mocks replace the functions that they find among a module's globals. The tuple hides this one.
_ACCESS = (os.access,)
_waiting: list[str] = []
# The notes of the current scope, none of which need be sent twice.
_known: set[str] = set()
_may_wait = False


def send(*fields: str) -> bool:
    """Sends a note now, after all that are waiting. Returns whether the tree is traced."""
    _waiting.append("\x1f".join(fields))
    # Other threads may add notes meanwhile.
    batch = _waiting[:]
    del _waiting[: len(batch)]
    text = "\x1e".join(batch).replace("\0", "").encode("utf-8", "replace")
    return not batch or _ACCESS[0](text, os.F_OK, dir_fd=NOTE_DESCRIPTOR)


def add(*fields: str) -> None:
    """Notes something once in the current scope."""
    note = "\x1f".join(fields)
    if note in _known:
        return
    _known.add(note)
    if _may_wait:
        _waiting.append(note)
    else:
        send(note)


def forget_known() -> None:
    _known.clear()


def let_wait(may_wait: bool) -> None:
    """Only a driver's notes may wait for the end of their scope. If any other process is killed, its test may pass."""
    global _may_wait
    _may_wait = may_wait
    _waiting.clear()
