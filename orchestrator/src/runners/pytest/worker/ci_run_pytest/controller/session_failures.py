"""Decides whether it counts that a hook failed the session in a worker.

A hook in a worker has seen only a share of the results. If it failed because of that share, as one that demands a
minimum number of passes would, then its verdict on all results in the controller replaces the worker's. If it failed
because of something that only the worker's memory shows, such as a leak, then the failure counts.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from ..session.console import Console
from ..session.results_file import WorkerResults
from .replay import Replay


class SessionFailure(NamedTuple):
    """A hook's failure of the session in one worker."""

    message: str
    # Whether the same hooks' verdict in the controller replaces this failure.
    is_superseded: bool


def examine_session_failures(replay: Replay, console: Console) -> list[SessionFailure]:
    """Call this before the replay, while this process's hooks have not received any result."""
    failures = []
    for worker in replay.workers:
        if not worker.end or not worker.end["objection"]:
            continue
        message = (
            f"a hook at the session's end {worker.end['objection']} in {worker.folder.parent.name}, "
            f"which logged it in {worker.folder.name}.log"
        )
        may_be_superseded = replay.has_several_workers and not worker.end["is_firm"]
        is_superseded = may_be_superseded and _fails_on_saved_results(worker, replay, console)
        failures.append(SessionFailure(message, is_superseded))
    return failures


def _fails_on_saved_results(worker: WorkerResults, replay: Replay, console: Console) -> bool:
    """Whether the hooks also fail when all they get is this worker's reports and conftest variables.

    The experiment runs in a forked child, so that it does not change the state of the hooks in this process.
    """
    child_pid = os.fork()
    if child_pid:
        _, wait_status = os.waitpid(child_pid, 0)
        return wait_status != 0

    has_failed = False
    try:
        devnull = os.open(os.devnull, os.O_WRONLY)
        for fd in (1, 2, *console.saved_descriptors()):
            os.dup2(devnull, fd)
        has_failed = bool(replay.run_for_one_worker(worker))
    finally:
        os._exit(int(has_failed))
