"""Notes the environment variables that are read by name."""

from __future__ import annotations

import os

from . import notes, project

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These go through the environment only to hand it on, or to restore it.
COPIERS = ("os.", "subprocess.", "unittest.mock.", "_pytest.", "ci_run_pytest.")

# The names that an iteration has yielded and that have not been read since. Copying the environment reads them all,
# which says nothing about the ones that matter.
_listed: set[Any] = set()


def start() -> None:
    environment_type: Any = type(os.environ)
    get_item = environment_type.__getitem__
    iterate = environment_type.__iter__

    def noting_get_item(self: Any, key: Any) -> Any:
        if isinstance(key, (str, bytes)):
            if key in _listed:
                _listed.discard(key)
            else:
                notes.add("variable", key if isinstance(key, str) else key.decode("utf-8", "replace"))
        return get_item(self, key)

    def noting_iterate(self: Any) -> Any:
        _listed.update(iterate(self))
        if not _is_copying(project.caller(1)):
            notes.add("variable", "*")
        return iterate(self)

    environment_type.__getitem__ = noting_get_item
    environment_type.__iter__ = noting_iterate


def _is_copying(frame: Any) -> bool:
    while frame and project.module_name(frame) in ("_collections_abc", "collections.abc"):
        frame = frame.f_back
    return frame is None or f"{project.module_name(frame)}.".startswith(COPIERS)


def forget_listing() -> None:
    _listed.clear()
