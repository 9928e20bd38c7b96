"""Runs Python's garbage collector less often during imports, where it finds little."""

from __future__ import annotations

import gc

_USUAL = gc.get_threshold()
_RAISED = (200_000, *_USUAL[1:])


def raise_threshold() -> None:
    gc.set_threshold(*_RAISED)


def restore_threshold() -> None:
    """Tests get Python's own threshold, or the one that their imports chose."""
    if gc.get_threshold() == _RAISED:
        gc.set_threshold(*_USUAL)


def freeze() -> None:
    """For a process that runs no test: most of its exit would go to collecting garbage."""
    gc.freeze()
