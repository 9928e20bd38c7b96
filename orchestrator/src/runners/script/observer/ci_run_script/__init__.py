"""Notes what `python FILE` really runs, since its exit status does not say."""

from __future__ import annotations

import ast
import faulthandler
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import exits, frameworks, plain

SETTINGS = "CI_RUN_SCRIPT"
# Where torchrun, Open MPI and MPICH put a process's rank.
RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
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
    watch_tests(file, settings["notes"], note)


def watch_tests(file: str, notes: str, note: Callable[..., None]) -> None:
    # If the script cannot be read, Python is about to say so.
    module = ast.Module(body=[], type_ignores=[])
    has_sign = False
    with suppress(OSError, SyntaxError, ValueError), open(file, "rb") as source, open(notes, "rb") as so_far:
        module = ast.parse(source.read(), file)
        has_sign = not {b"worked", b"passed"}.isdisjoint(line.strip() for line in so_far)

    rank = next((os.environ[name] for name in RANKS if name in os.environ), None)
    # Helpers and the other ranks may well leave before the tests that only the first rank runs.
    is_judged = rank in (None, "0") and "--multiprocessing-fork" not in sys.argv
    endings = exits.Exits(file, module, note if is_judged else lambda *_: None)
    if is_judged:
        endings.watch()
    tracer = plain.Tracer(file, note, endings.tests_began)

    def on_run(runner: str) -> None:
        tracer.stop()
        endings.tests_began(runner)

    frameworks.watch(note, on_run, SETTINGS)
    # Another rank may have been quicker to note a sign, but the first rank's own start must still be seen.
    if not has_sign or rank == "0":
        tracer.start(module)
