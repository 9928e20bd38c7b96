"""Spares a starting process the searches for garbage, which find little among modules and collected tests."""

from __future__ import annotations

import gc

_USUAL = gc.get_threshold()
_RARE = (200_000, *_USUAL[1:])


def search_rarely() -> None:
    gc.set_threshold(*_RARE)


def search_as_usual() -> None:
    """Tests get Python's own pace, or the one that their imports chose."""
    if gc.get_threshold() == _RARE:
        gc.set_threshold(*_USUAL)


def search_no_more() -> None:
    """All parts wait for the collector, whose way out is mostly searches among its items."""
    gc.freeze()
