"""Notes the first entry of each function of the project in each round. Later entries cost nothing, or nearly."""

from __future__ import annotations

import sys

from . import native, notes, project

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

# The ids of `sys.monitoring` that debuggers, coverage, profilers and Hypothesis do not take.
FINDING_TOOL = 5
WATCHING_TOOL = 4

_begin_round: Callable[[], object] | None = None
_notes_lines = False
# ctypes frees a callback to which nothing refers.
_callbacks: list[object] = []


def start() -> bool:
    """Returns whether functions can be watched in this Python."""
    if sys.implementation.name != "cpython" or not notes.send("word", ""):
        return False
    if hasattr(sys, "monitoring"):
        return _start_monitoring(sys.monitoring)
    return _start_frame_hook()


def is_started() -> bool:
    return _begin_round is not None


def note_lines(is_wanted: bool) -> None:
    """What runs before the first test counts for very many tests, so there it pays to know each line that ran."""
    global _notes_lines
    _notes_lines = is_wanted and hasattr(sys, "monitoring")
    if _notes_lines:
        notes.add("lines")


def begin_round() -> None:
    """From here on, each function's next entry is noted again."""
    if _begin_round and _begin_round() == 0:
        notes.add("unseen", "has removed the recorder's hook")


def note(code: CodeType, kind: str = "ran") -> bool:
    """Returns whether the code is the project's."""
    path = project.source_of(code.co_filename)
    if path is None:
        return False
    name = code.co_name
    if name in ("<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"):
        notes.add(kind, path, str(-code.co_firstlineno))
    elif not name.startswith("<"):
        notes.add(kind, path, str(code.co_firstlineno))
    return True


def _start_monitoring(monitoring: Any) -> bool:
    """One tool sees each code object once, and the other watches only the project's.

    `restart_events` would do with one tool, but would make Python instrument all of pytest again for each test.
    """
    global _begin_round
    if any(monitoring.get_tool(tool) for tool in (FINDING_TOOL, WATCHING_TOOL)):
        return False
    events = monitoring.events.PY_START | monitoring.events.PY_RESUME
    set_events = monitoring.set_local_events
    entered: list[CodeType] = []

    def on_first_entry(code: CodeType, _offset: int) -> object:
        if note(code):
            entered.append(code)
            if _notes_lines and code.co_name != "<module>":
                set_events(FINDING_TOOL, code, monitoring.events.LINE)
        return monitoring.DISABLE

    def on_line(code: CodeType, line: int) -> object:
        path = project.source_of(code.co_filename)
        if _notes_lines and path:
            notes.add("line", path, str(line))
        return monitoring.DISABLE

    def on_entry(code: CodeType, _offset: int) -> None:
        note(code)
        set_events(WATCHING_TOOL, code, 0)
        entered.append(code)

    def watch_again() -> None:
        while entered:
            set_events(WATCHING_TOOL, entered.pop(), events)

    for tool, callback in ((FINDING_TOOL, on_first_entry), (WATCHING_TOOL, on_entry)):
        monitoring.use_tool_id(tool, "ci-run")
        monitoring.register_callback(tool, monitoring.events.PY_START, callback)
        monitoring.register_callback(tool, monitoring.events.PY_RESUME, callback)
    monitoring.register_callback(FINDING_TOOL, monitoring.events.LINE, on_line)
    monitoring.set_events(FINDING_TOOL, events)
    _begin_round = watch_again
    return True


def _start_frame_hook() -> bool:
    global _begin_round
    has_other_frame_layout = hasattr(sys, "getobjects")
    if has_other_frame_layout:
        return False
    loaded = native.load("frame_hook")
    if loaded is None:
        return False
    hook, ctypes = loaded
    on_removal = ctypes.PYFUNCTYPE(None)(lambda: notes.add("unseen", "recursed too deeply to be watched"))
    _callbacks.append(on_removal)
    hook.install(ctypes.py_object(note), on_removal)
    _begin_round = hook.begin_round
    return True
