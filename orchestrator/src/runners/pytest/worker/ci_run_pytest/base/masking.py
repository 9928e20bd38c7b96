"""Masks the caller's secrets in test ids and in saved reports. ci-run itself masks output and replies."""

from __future__ import annotations

import re
from typing import Any

MASKED = "***"
# Secrets shorter than this are never masked in test ids.
MIN_LENGTH_IN_IDS = 6
# A secret that is a plain word or number, such as the password `postgres`, may also be part of an id in a test list.
# Such a secret is masked in ids only from this length on.
MIN_WORD_LENGTH_IN_IDS = 12
# The fields that hold free text. All other fields name tests and files, which plugins must still recognise.
FREE_TEXT_FIELDS = (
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
    """Replaces secrets with `***`: all of them in free text, and only the unmistakable ones in test ids."""

    def __init__(self, secrets: list[str]) -> None:
        """`secrets` holds whole secrets and also fragments of them, because pytest truncates long text."""
        self._text_pattern = _pattern_for(secrets)
        self._id_pattern = _pattern_for([secret for secret in secrets if _is_masked_in_ids(secret, secrets)])

    def test_id(self, test_id: str) -> str:
        """Masks only the parameters, because no other part of an id can come from the environment."""
        if self._id_pattern is None:
            return test_id
        function, bracket, parameters = test_id.partition("[")
        return function + bracket + self._id_pattern.sub(MASKED, parameters)

    def fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Masks a serialised report, a serialised warning, or the fields of an entry in the results file."""
        if self._text_pattern is None:
            return fields
        return {name: self._value(value, is_free_text=name in FREE_TEXT_FIELDS) for name, value in fields.items()}

    def _key(self, key: Any, *, is_free_text: bool) -> Any:
        """Keys inside free text may be pytest's own field names, which a short password must not change."""
        if is_free_text and isinstance(key, str) and self._id_pattern:
            return self._id_pattern.sub(MASKED, key)
        return self._value(key, is_free_text=False)

    def _value(self, value: Any, *, is_free_text: bool) -> Any:
        if value is None or isinstance(value, (int, float, bytes)):
            return value
        if isinstance(value, dict):
            return {
                self._key(key, is_free_text=is_free_text): self._value(item, is_free_text=is_free_text)
                for key, item in value.items()
            }
        for container_type in (list, tuple, set, frozenset):
            if isinstance(value, container_type):
                return container_type(self._value(item, is_free_text=is_free_text) for item in value)
        if is_free_text and self._text_pattern:
            return self._text_pattern.sub(MASKED, str(value))
        return self.test_id(str(value))


def _is_masked_in_ids(secret: str, all_secrets: list[str]) -> bool:
    if len(secret) < MIN_LENGTH_IN_IDS:
        return False
    if len(secret) < MIN_WORD_LENGTH_IN_IDS:
        return not (secret.isalpha() or secret.isdigit())
    if len(secret) > MIN_WORD_LENGTH_IN_IDS:
        return True
    # Fragments have exactly this length. pytest never truncates an id, so a fragment in an id is a coincidence.
    is_fragment = any(secret != other and secret in other for other in all_secrets)
    return not is_fragment


def _pattern_for(secrets: list[str]) -> re.Pattern[str] | None:
    if not secrets:
        return None
    longest_first = sorted(secrets, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)))
