"""Loads the recorder's shared libraries."""

from __future__ import annotations

import sys
from os.path import dirname

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER = dirname(__file__)


def load(name: str) -> tuple[Any, Any] | None:
    """Returns the library and the module `ctypes`, or None if that cannot be done here."""
    modules_before = set(sys.modules)
    try:
        import ctypes

        return ctypes.PyDLL(f"{_FOLDER}/{name}.so"), ctypes
    except (ImportError, OSError):
        return None
    finally:
        # Some tests check which modules an import loads.
        for module in ("ctypes", "ctypes._endian", "struct"):
            if module not in modules_before:
                sys.modules.pop(module, None)
