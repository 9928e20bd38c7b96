"""Notes what `python FILE` really runs, since its exit status does not say."""

from __future__ import annotations

import faulthandler
import json
import os
import sys
from contextlib import suppress
from typing import Any

from . import frameworks, plain

SETTINGS = "CI_RUN_SCRIPT"
LONGEST_DETAIL = 500


def names(word: str, file: str) -> bool:
    """As a path, as pytest's `FILE::test`, or as unittest's `package.module.Class`."""
    module = os.path.splitext(os.path.basename(file))[0]
    is_dotted = not word.endswith(".py") and module in word.split(".")
    return is_dotted or file in (os.path.realpath(word), os.path.realpath(word.partition("::")[0]))


def observe() -> None:
    """Watches the script, and its copies under torchrun or multiprocessing. Other programs are left alone."""
    if SETTINGS not in os.environ:
        return
    settings = json.loads(os.environ[SETTINGS])
    file = os.path.realpath(settings["file"])
    if not any(word == "--multiprocessing-fork" or names(word, file) for word in sys.argv):
        return
    # Kept from before any test can replace them with mocks.
    open_file, write, close = os.open, os.write, os.close

    def note(word: str, detail: str = "") -> None:
        line = f"{word} {' '.join(detail.split())[:LONGEST_DETAIL]}\n"
        with suppress(OSError):
            notes = open_file(settings["notes"], os.O_WRONLY | os.O_APPEND)
            write(notes, line.encode(errors="replace"))
            close(notes)

    def on_exception(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        note("raised", f"{kind.__name__}: {error}")
        usual(kind, error, traceback)

    usual, sys.excepthook = sys.excepthook, on_exception
    # A copy of the descriptor, as pytest's capture redirects the original.
    faulthandler.register(settings["stack_signal"], file=os.dup(2), all_threads=True)
    note("watching")
    tracer = plain.Tracer(file, note)
    frameworks.watch(note, tracer.stop, SETTINGS)
    with suppress(OSError, SyntaxError, ValueError), open(settings["notes"], "rb") as so_far:
        if {b"worked", b"passed"}.isdisjoint(line.strip() for line in so_far):
            tracer.start()
