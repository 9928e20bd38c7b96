"""Serialises Python's built-in values with a restricted pickle.

Reading this format runs no code, so the data may come from any machine.
"""

from __future__ import annotations

import io
import pickle
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

BASE_TYPES = (int, float, str, bytes, dict, list, tuple, set, frozenset)
# Every supported Python, from 3.8 on, reads this pickle protocol.
PROTOCOL = 4
ZLIB_HEADER = b"\x78"


class _Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Converts an instance of a subclass to its base type, and any other object to a string.

        pickle does not call this method for instances of the base types themselves.
        """
        # pickle also passes in the base types that this method returns, in order to save them by name.
        if any(value is base_type for base_type in BASE_TYPES):
            return NotImplemented
        base_type: Any
        for base_type in BASE_TYPES:
            if isinstance(value, base_type):
                return base_type, (base_type(value),)
        return str, (str(value),)


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        for base_type in BASE_TYPES:
            if module == "builtins" and name == base_type.__name__:
                return base_type
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


def encode(value: object) -> bytes:
    buffer = io.BytesIO()
    _Writer(buffer, PROTOCOL).dump(value)
    return buffer.getvalue()


def read(file: IO[bytes]) -> Any:
    return _Reader(file).load()


def read_all(file: IO[bytes]) -> Iterator[Any]:
    """Reads values up to the end of the file. Ignores a last value that is truncated because its writer died."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield read(file)


def replace_text(value: Any, old: str, new: str) -> Any:
    """Replaces a substring everywhere in a value. That includes zlib data, because syrupy compresses its paths."""
    if isinstance(value, str):
        return value.replace(old, new)
    if isinstance(value, dict):
        return {replace_text(key, old, new): replace_text(item, old, new) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return type(value)(replace_text(item, old, new) for item in value)
    if isinstance(value, bytes) and value.startswith(ZLIB_HEADER):
        with suppress(zlib.error):
            decompressed = zlib.decompress(value)
            return zlib.compress(decompressed.replace(old.encode(), new.encode()))
    return value
