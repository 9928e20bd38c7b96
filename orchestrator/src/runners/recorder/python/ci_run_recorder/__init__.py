"""The recorder, which notes what this Python uses beyond files: functions, modules and variables.

It is loaded into programs under test, so it imports little, and must never change what they do.
"""

from __future__ import annotations

import os

from . import audit, functions, imports, notes, scopes, signals, variables


def start() -> None:
    if not functions.start():
        return
    imports.start()
    variables.start()
    signals.start()
    audit.start()
    os.register_at_fork(after_in_child=_continue_in_child)
    notes.send("watched")


def _continue_in_child() -> None:
    """The child has a place of its own in the trace, so it notes anew what its parent has noted."""
    scopes.stop_driving()
    notes.send("watched")
