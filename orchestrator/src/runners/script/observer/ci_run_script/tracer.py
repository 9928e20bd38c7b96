"""Notes that a script did its work without unittest or pytest. Tracing stops at the first sign of that."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from .notes import Notes
from .work_signs import WorkSigns

NO_SIGNS = WorkSigns(note_kind="")


class Tracer:
    """Follows the script's own frames with `sys.settrace`."""

    def __init__(self, script: str, notes: Notes, on_sign: Callable[[], None]) -> None:
        self._script = script
        self._notes = notes
        self._on_sign = on_sign
        self._signs = NO_SIGNS
        # A cache, because resolving a path at every function call would be slow.
        self._is_script_by_filename: dict[str, bool] = {}

    def start(self, signs: WorkSigns) -> None:
        self._signs = signs
        sys.settrace(self._on_call)

    def stop(self) -> None:
        # A debugger or a coverage tool may have installed its own trace function, which must stay.
        if sys.gettrace() != self._on_call:
            return
        sys.settrace(None)
        # Before Python 3.10, a frame that keeps its trace function goes on reporting the line that was last traced.
        for frame, _ in traceback.walk_stack(sys._getframe()):
            frame.f_trace = None

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        """Returns the trace function for the new frame's lines, or None to ignore them."""
        filename = frame.f_code.co_filename
        if filename not in self._is_script_by_filename:
            self._is_script_by_filename[filename] = os.path.realpath(filename) == self._script
        if not self._is_script_by_filename[filename]:
            return None
        if frame.f_code.co_name in self._signs.functions:
            self._note_sign()
            return None
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "line" and frame.f_lineno in self._signs.lines:
            self._note_sign()
            return None
        return self._on_line

    def _note_sign(self) -> None:
        self._notes.add(self._signs.note_kind)
        self._signs = NO_SIGNS
        self.stop()
        self._on_sign()
