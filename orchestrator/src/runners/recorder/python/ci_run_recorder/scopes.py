"""Divides the time of a driver, the process that runs the tests, into scopes. Other processes have none."""

from __future__ import annotations

import sys

from . import functions, notes, project, variables

_is_driver = False
_open_kinds: list[str] = []


def start_driving() -> bool:
    """Returns whether this process is recorded."""
    global _is_driver
    if functions.is_started():
        _is_driver = True
        notes.send("driver")
        notes.let_wait(True)
        functions.note_lines(True)
    return _is_driver


def stop_driving() -> None:
    global _is_driver
    _is_driver = False
    _open_kinds.clear()
    notes.let_wait(False)
    functions.note_lines(False)
    _forget_what_was_noted()


def is_driver() -> bool:
    return _is_driver


def is_testing() -> bool:
    """Whether a test or a fixture is running, as opposed to an import or pytest's collection."""
    return bool(_open_kinds) and _open_kinds[-1] in ("test", "fixture")


def enter(kind: str, name: str) -> None:
    if not _is_driver:
        return
    notes.send("enter", kind, name)
    _open_kinds.append(kind)
    if kind == "test":
        functions.note_lines(False)
    _forget_what_was_noted()
    if kind != "import":
        _forget_source_texts()


def leave(kind: str, name: str) -> None:
    if not _is_driver:
        return
    notes.send("leave", kind, name)
    if _open_kinds:
        _open_kinds.pop()
    # Whoever imports a module depends on all that its import used, so nothing need be noted again.
    if kind != "import":
        _forget_what_was_noted()


def _forget_what_was_noted() -> None:
    notes.forget_known()
    variables.forget_listing()
    functions.begin_round()


def _forget_source_texts() -> None:
    """`inspect.getsource` must open the file again, or only the first test to call it would show a read."""
    cache = getattr(sys.modules.get("linecache"), "cache", {})
    for filename, entry in list(cache.items()):
        was_read_from_file = len(entry) > 1 and entry[1] is not None
        if was_read_from_file and isinstance(filename, str) and project.source_of(filename):
            cache.pop(filename, None)
