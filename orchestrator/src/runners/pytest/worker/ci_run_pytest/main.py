"""Connects to ci-run, imports pytest, and continues as a worker or as the controller."""

from __future__ import annotations

import faulthandler
import importlib
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any

from .base import gc_tuning, recorder
from .base.channel import Channel
from .base.descriptors import private_copy

# ci-run sends this signal to get the stacks of a test that timed out. It must match STACK_SIGNAL in the Rust code.
STACK_SIGNAL = 44
# pytest's exit code for a usage error.
USAGE_ERROR = 4


def main() -> int:
    start_time = time.time()
    recorder.start_driving()
    # pytest first looks for its settings and plugins. `Startup` leaves this scope.
    recorder.enter("search", "")
    _set_module_search_path()
    channel = Channel.connect()
    signal.signal(STACK_SIGNAL, _discard_further_output)
    faulthandler.register(STACK_SIGNAL, file=private_copy(2), all_threads=True, chain=True)
    gc_tuning.raise_threshold()
    import_problem = _import_pytest_as_main()

    start = channel.receive()
    if start["order"] != "start":
        return 0
    if import_problem:
        channel.send("misconfigured", reason=import_problem)
        return USAGE_ERROR
    _append_test_paths(start)
    start["began"] = start_time

    # These modules import pytest, which is only now known to be usable.
    if start["role"]["kind"] == "controller":
        from .controller.plugin import run_controller

        return run_controller(channel, start)
    from .worker.startup import run_worker

    return run_worker(channel, start)


def _set_module_search_path() -> None:
    """Replaces our own folder with the working directory, as `python -m` would unless PYTHONSAFEPATH is set."""
    if getattr(sys.flags, "safe_path", False):
        sys.path[:1] = []
    else:
        sys.path[:1] = [os.getcwd()]


def _discard_further_output(*_: object) -> None:
    """Reports keep only the end of the output. A timed-out test that kept printing would push its stacks out of it."""
    devnull = os.open(os.devnull, os.O_WRONLY)
    os.dup2(devnull, 1)
    os.dup2(devnull, 2)
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, ValueError):  # The test has closed or replaced the stream.
            os.dup2(devnull, stream.fileno())


def _import_pytest_as_main() -> str | None:
    """Returns an error message if pytest is missing or too old.

    pytest becomes the main module, as under `python -m pytest`, because programs under test print that module's name.
    """
    remedy = f"install pytest 7 or later for {sys.executable}, or name another Python in the suite's `python`"
    try:
        pytest_main = importlib.import_module("pytest.__main__")
    except ImportError as error:
        return f"cannot import pytest ({error}): {remedy}"
    if not hasattr(sys.modules["pytest"], "version_tuple"):
        return f"this pytest is too old: {remedy}"

    # The real main module is still running, so it stays registered under another name.
    sys.modules["ci_run_pytest.__main__"] = sys.modules["__main__"]
    pytest_main.__name__ = "__main__"
    sys.modules["__main__"] = pytest_main
    sys.argv[0] = str(pytest_main.__file__)
    return None


def _append_test_paths(start: dict[str, Any]) -> None:
    """Adds the paths that exist to pytest's arguments.

    One missing path would make pytest reject them all. When left out, it yields no test, and ci-run names its entry.
    """
    existing_paths = [path for path in start["paths"] if os.path.exists(path)]
    if start["paths"] and not existing_paths:
        # Without paths pytest would collect everything, so exclude the whole suite.
        start["exclude"] = [""]
    for path in existing_paths:
        looks_like_option = path.startswith(("-", "@"))
        sys.argv.append(os.path.join(".", path) if looks_like_option else path)
