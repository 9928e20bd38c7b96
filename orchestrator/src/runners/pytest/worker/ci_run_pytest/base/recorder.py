"""The worker's way to the recorder of `--affected`. Without a recorder, these functions do nothing."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Python has loaded the recorder at its start, if this tree is recorded.
_recorder: Any = sys.modules.get("ci_run_recorder")


def start_driving() -> None:
    global _recorder
    if _recorder and not _recorder.scopes.start_driving():
        _recorder = None


def is_recording() -> bool:
    return _recorder is not None


def note(*fields: str) -> None:
    if _recorder:
        _recorder.notes.add(*fields)


def enter(kind: str, name: str) -> None:
    if _recorder:
        _recorder.scopes.enter(kind, name)


def leave(kind: str, name: str) -> None:
    if _recorder:
        _recorder.scopes.leave(kind, name)


@contextmanager
def scope(kind: str, name: str) -> Iterator[None]:
    enter(kind, name)
    try:
        yield
    finally:
        leave(kind, name)


def stop_driving() -> None:
    """Sends the notes that are waiting. Those of the exit handlers are then sent at once."""
    if _recorder:
        _recorder.notes.send("watched")
        _recorder.scopes.stop_driving()
