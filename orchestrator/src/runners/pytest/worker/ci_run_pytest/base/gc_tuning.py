"""Runs Python's garbage collector less often during imports, where it finds little to free."""

from __future__ import annotations

import gc

_DEFAULT_THRESHOLD = gc.get_threshold()
_RAISED_THRESHOLD = (200_000, *_DEFAULT_THRESHOLD[1:])


def raise_threshold() -> None:
    gc.set_threshold(*_RAISED_THRESHOLD)


def restore_threshold() -> None:
    """Gives tests Python's default threshold, unless their imports have chosen another."""
    if gc.get_threshold() == _RAISED_THRESHOLD:
        gc.set_threshold(*_DEFAULT_THRESHOLD)


def skip_collection_at_exit() -> None:
    """Speeds up the exit of a process that runs no test. Most of that time would go to garbage collection."""
    gc.freeze()
