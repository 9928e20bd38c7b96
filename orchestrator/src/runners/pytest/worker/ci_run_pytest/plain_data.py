"""Passes Python's built-in values between processes. Reading them runs no code, so they may come from any machine."""

from __future__ import annotations

import io
import pickle
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

BASE_TYPES = (int, float, str, bytes, dict, list, tuple, set, frozenset)
# Python 3.8 reads this protocol.
PROTOCOL = 4
ZLIB_HEADER = b"\x78"


class _Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Called for all but the exact base types: a subclass becomes its base, and anything else its text."""
        if any(value is base for base in BASE_TYPES):
            return NotImplemented
        base: Any = next((base for base in BASE_TYPES if isinstance(value, base)), str)
        return base, (base(value),)


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        for base in BASE_TYPES:
            if (module, name) == ("builtins", base.__name__):
                return base
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


def encode(value: object) -> bytes:
    buffer = io.BytesIO()
    _Writer(buffer, PROTOCOL).dump(value)
    return buffer.getvalue()


def read(file: IO[bytes]) -> Any:
    return _Reader(file).load()


def read_all(file: IO[bytes]) -> Iterator[Any]:
    """Stops at a last value that its writer's death cut short."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield read(file)


def replace_text(value: Any, old: str, new: str) -> Any:
    """Replaces a text all through a value, also in compressed bytes, in which syrupy sends its paths."""
    if isinstance(value, str):
        return value.replace(old, new)
    if isinstance(value, dict):
        return {replace_text(key, old, new): replace_text(item, old, new) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return type(value)(replace_text(item, old, new) for item in value)
    if isinstance(value, bytes) and value.startswith(ZLIB_HEADER):
        with suppress(zlib.error):
            return zlib.compress(zlib.decompress(value).replace(old.encode(), new.encode()))
    return value
