"""Finds processes through /proc, and kills those that a test started."""

import os
import signal
from contextlib import suppress
from pathlib import Path


def pids_where(condition):
    """The pids for which `condition(pid)` holds. A process that exits meanwhile, or cannot be read, is left out."""
    pids = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if condition(int(name)):
                pids.append(int(name))
    return pids


def has_variable(pid, name, value):
    variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    return f"{name}={value}".encode() in variables


def processes_with_variable(name, value):
    return pids_where(lambda pid: has_variable(pid, name, value))


def process_name(pid):
    return Path(f"/proc/{pid}/comm").read_text(errors="replace").removesuffix("\n")


def parent_of(pid):
    # The fields before the parent's pid are the pid, the name in brackets, which may hold spaces, and the state.
    after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
    return int(after_name.split()[1])


def children_of(parent):
    return pids_where(lambda pid: parent_of(pid) == parent)


def process_exists(pid):
    return Path(f"/proc/{pid}").exists()


def kill_together(pids):
    """Kills processes as a power cut would. All are stopped first, so that none can react to the death of another."""
    for signal_number in signal.SIGSTOP, signal.SIGKILL:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal_number)
