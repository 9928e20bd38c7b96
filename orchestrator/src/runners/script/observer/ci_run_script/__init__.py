"""The observer, which notes what `python FILE` really runs, because the exit code alone does not show that.

`frameworks` notes the results of unittest and pytest. `tracer` notes that a script did its work without them. `exits`
notes that it exited before it was done.
"""

from __future__ import annotations

import ast
import faulthandler
import json
import os
import sys
from typing import Any

from .exits import ExitWatcher
from .frameworks import watch_frameworks
from .notes import Notes
from .tracer import Tracer
from .work_signs import find_work_signs

SETTINGS_VARIABLE = "CI_RUN_SCRIPT"
# The environment variables in which torchrun, Open MPI and MPICH put a process's rank.
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")


def observe() -> None:
    """Watches the script, and its copies under torchrun or multiprocessing. Other Python programs are left alone."""
    if SETTINGS_VARIABLE not in os.environ:
        return
    settings = json.loads(os.environ[SETTINGS_VARIABLE])
    script = os.path.realpath(settings["file"])
    if not _is_multiprocessing_child() and not any(_refers_to(argument, script) for argument in sys.argv):
        return

    notes = Notes(settings["notes"])
    _note_uncaught_exceptions(notes)
    # The stacks go to a copy of stderr, because pytest's capture redirects the original.
    faulthandler.register(settings["stack_signal"], file=os.dup(2), all_threads=True)
    notes.add("watching")
    _watch_tests(script, notes)


def _is_multiprocessing_child() -> bool:
    return "--multiprocessing-fork" in sys.argv


def _refers_to(argument: str, script: str) -> bool:
    """Whether the argument names the script: as a path, as pytest's `FILE::test`, or as unittest's `module.Class`."""
    module_name = os.path.splitext(os.path.basename(script))[0]
    if not argument.endswith(".py") and module_name in argument.split("."):
        return True
    path_of_test_id = argument.partition("::")[0]
    return script in (os.path.realpath(argument), os.path.realpath(path_of_test_id))


def _note_uncaught_exceptions(notes: Notes) -> None:
    original_hook = sys.excepthook

    def excepthook(error_type: type[BaseException], error: BaseException, traceback: Any) -> None:
        notes.add("raised", f"{error_type.__name__}: {error}")
        original_hook(error_type, error, traceback)

    sys.excepthook = excepthook


def _watch_tests(script: str, notes: Notes) -> None:
    module = _parse(script)
    rank = _rank()
    exit_watcher = ExitWatcher(script, module, notes)
    # Helper processes and the other ranks may rightly exit before the tests that only rank 0 runs.
    if rank in (None, "0") and not _is_multiprocessing_child():
        exit_watcher.install()
    tracer = Tracer(script, notes, on_sign=exit_watcher.tests_began)

    def on_framework_start(framework: str) -> None:
        tracer.stop()
        exit_watcher.tests_began(framework)

    watch_frameworks(notes, on_framework_start, SETTINGS_VARIABLE)
    # Tracing is slow, so it is skipped once any process has noted work. Rank 0 always traces, because its exit watcher
    # must know whether its own tests began.
    if rank == "0" or not notes.shows_work():
        tracer.start(find_work_signs(module))


def _parse(script: str) -> ast.Module:
    try:
        with open(script, "rb") as file:
            return ast.parse(file.read(), script)
    except (OSError, SyntaxError, ValueError):
        # Python is about to report the same error.
        return ast.Module(body=[], type_ignores=[])


def _rank() -> str | None:
    for name in RANK_VARIABLES:
        if name in os.environ:
            return os.environ[name]
    return None
