"""Makes the project's pytest (7 to 9, on Python 3.8 or later) a worker or a controller of ci-run.

The two follow pytest-xdist's contract, which plugins already know. Workers collect everything and run their share.
The controller runs no test, hears every report, and does what a session does once. See runner/protocol.rs.

The plugins are handed to `pytest.main` as objects, so a pytest that a test starts never loads them.
"""

from __future__ import annotations

import faulthandler
import importlib
import os
import signal
import sys
import time
from contextlib import suppress

from . import garbage
from .channel import Channel, out_of_the_way

# The same as STACK_SIGNAL in runner/mod.rs.
STACK_SIGNAL = 44


def main() -> int:
    began = time.time()
    # `python -m` searches the working directory first, unless PYTHONSAFEPATH forbids it.
    sys.path[:1] = [] if getattr(sys.flags, "safe_path", False) else [os.getcwd()]
    channel = Channel.connect()
    signal.signal(STACK_SIGNAL, _fall_silent)
    faulthandler.register(STACK_SIGNAL, file=out_of_the_way(2), all_threads=True, chain=True)
    garbage.raise_threshold()
    problem = _load_pytest()
    start = channel.receive()
    if start["order"] != "start":
        return 0
    if problem:
        channel.send("misconfigured", reason=problem)
        return 4

    # One missing path would make pytest refuse them all. Here it yields no test, and ci-run names its entry.
    paths = [os.path.join(".", path) if path[:1] in "-@" else path for path in start["paths"] if os.path.exists(path)]
    if start["paths"] and not paths:
        start["exclude"] = [""]
    sys.argv += paths
    start["began"] = began

    if start["role"]["kind"] == "controller":
        from .controller import serve
    else:
        from .startup import serve
    return serve(channel, start)


def _fall_silent(*_: object) -> None:
    """A test that timed out and prints on would push its own stacks out of the tail that reports keep."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, ValueError):  # the test has closed or replaced it
            os.dup2(nowhere, stream.fileno())


def _load_pytest() -> str | None:
    """Imports pytest and makes it the main module, whose name programs under test print; or says what is wrong."""
    remedy = f"install pytest 7 or later for {sys.executable}, or name another Python in the suite's `python`"
    try:
        module = importlib.import_module("pytest.__main__")
    except ImportError as error:
        return f"cannot import pytest ({error}): {remedy}"
    if not hasattr(sys.modules["pytest"], "version_tuple"):
        return f"this pytest is too old: {remedy}"
    module.__name__ = "__main__"
    sys.modules["ci_run_pytest.__main__"], sys.modules["__main__"] = sys.modules["__main__"], module
    sys.argv[0] = str(module.__file__)
    return None
