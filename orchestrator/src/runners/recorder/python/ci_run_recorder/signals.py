"""Keeps this Python's signal handlers from failing the system calls that the trace pauses."""

from __future__ import annotations

import sys

from . import native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The signals that programs receive in the ordinary course of their work.
ROUTINE_SIGNALS = ("SIGALRM", "SIGCHLD", "SIGHUP", "SIGIO", "SIGPROF", "SIGUSR1", "SIGUSR2", "SIGVTALRM", "SIGWINCH")


def start() -> None:
    signal_module: Any = sys.modules.get("_signal")
    if signal_module is None:
        return
    install = signal_module.signal
    routine_numbers = {getattr(signal_module, name) for name in ROUTINE_SIGNALS}
    # The library is loaded for the first handler. The list then holds the result.
    loaded: list[Any] = []

    def install_with_restart(number: int, handler: object) -> object:
        previous = install(number, handler)
        if number in routine_numbers and callable(handler):
            if not loaded:
                loaded.append(native.load("signal_restart"))
            if loaded[0]:
                library, _ = loaded[0]
                library.restart_paused_calls(int(number))
        return previous

    install_with_restart.__doc__ = install.__doc__
    signal_module.signal = install_with_restart
