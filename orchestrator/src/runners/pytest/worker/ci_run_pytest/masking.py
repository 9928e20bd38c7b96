"""Masks the caller's secrets in test ids and in saved reports. ci-run itself masks output and replies."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

MASKED = "***"
# A shorter secret that is a plain word or number, such as the password `postgres`, may be part of an id in a list.
SHORTEST_WORD_IN_IDS = 12
SHORTEST_IN_IDS = 6
# The fields that hold free text. The others name tests and files, which plugins must still recognise.
FREE_TEXT = (
    "longrepr",
    "sections",
    "user_properties",
    "wasxfail",
    "keywords",
    "text",
    "suite_properties",
    "objection",
    "tallies",
)


class Mask:
    def __init__(self, pieces: list[str]) -> None:
        self._in_text = _pattern(pieces)
        self._in_ids = _pattern(piece for piece in pieces if _belongs_in_no_id(piece, pieces))

    def test_id(self, name: str) -> str:
        """Only parameters come from the environment."""
        function, bracket, parameters = name.partition("[")
        return function + bracket + self._in_ids.sub(MASKED, parameters) if self._in_ids else name

    def record(self, fields: dict[str, Any]) -> dict[str, Any]:
        """For a serialised report or warning, or the fields of a saved entry."""
        if self._in_text is None:
            return fields
        return {name: self._value(value, name in FREE_TEXT) for name, value in fields.items()}

    def _key(self, key: Any, is_free_text: bool) -> Any:
        """Keys in free text may be pytest's own field names, which a short password must not change."""
        if is_free_text and isinstance(key, str) and self._in_ids:
            return self._in_ids.sub(MASKED, key)
        return self._value(key, False)

    def _value(self, value: Any, is_free_text: bool) -> Any:
        if value is None or isinstance(value, (int, float, bytes)):
            return value
        if isinstance(value, dict):
            return {self._key(key, is_free_text): self._value(item, is_free_text) for key, item in value.items()}
        for kind in (list, tuple, set, frozenset):
            if isinstance(value, kind):
                return kind(self._value(item, is_free_text) for item in value)
        if is_free_text and self._in_text:
            return self._in_text.sub(MASKED, str(value))
        return self.test_id(str(value))


def _belongs_in_no_id(piece: str, pieces: list[str]) -> bool:
    """pytest cuts no id short, so there a mere piece of a secret is a coincidence."""
    if len(piece) < SHORTEST_WORD_IN_IDS:
        return len(piece) >= SHORTEST_IN_IDS and not (piece.isalpha() or piece.isdigit())
    return len(piece) > SHORTEST_WORD_IN_IDS or not any(piece != whole and piece in whole for whole in pieces)


def _pattern(pieces: Iterable[str]) -> re.Pattern[str] | None:
    longest_first = sorted(pieces, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first))) if longest_first else None
