"""Signals runs at random moments, and checks that none of their processes survive."""

from __future__ import annotations

import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .project import RUN_LIMIT_S, Project

RUNS = 200
# A lane is a thread that kills the runs of its own project, one after another.
LANES = 4
# The ways in which fixtures/wayward/server.c can leave processes behind.
LEAKS = ["workers", "group", "session", "daemon", "deaf", "respawn", "bare", "stopped"]
LEAKING_SERVER = {"command": ["./wayward", "{port}", *LEAKS], "ready": {"http": "/"}, "grace": "200ms"}
LEAKING_TESTS = f"""
import subprocess, time, pytest
@pytest.mark.parametrize("n", range(2))
def test_leak(n):
    subprocess.run(["./wayward", "0", "detach", *{LEAKS}], check=True)
    time.sleep(0.2)
"""


@dataclass(frozen=True)
class Method:
    """A way to stop a run."""

    signal: signal.Signals
    # Kill the keepers too, which leaves the clean-up to `ci-run sweep`.
    kills_keepers: bool = False

    def __str__(self) -> str:
        if self.kills_keepers:
            return f"{self.signal.name} with the keepers, then sweep"
        return self.signal.name


METHODS = [
    Method(signal.SIGINT),
    Method(signal.SIGTERM),
    Method(signal.SIGHUP),
    Method(signal.SIGKILL),
    Method(signal.SIGKILL, kills_keepers=True),
]


@dataclass
class Kill:
    """The result of one attempt to kill a run."""

    # False if the run had finished before the signal was due.
    was_running: bool
    process_count: int
    survivor_count: int


def send_signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_with_keepers(project: Project, run: subprocess.Popen[bytes]) -> None:
    # All are stopped first, so that the run starts no new keeper, and no keeper reacts to the run's death.
    send_signal([run.pid], signal.SIGSTOP)
    keepers = [pid for pid, name in project.processes().items() if name == "ci-run-keeper"]
    send_signal(keepers, signal.SIGSTOP)
    send_signal([run.pid, *keepers], signal.SIGKILL)
    run.wait()
    while set(keepers) & set(project.processes()):
        time.sleep(0.02)


def find_survivors(project: Project, grace_s: float) -> dict[int, str]:
    """Returns the project's processes that have not exited within `grace_s`."""
    deadline = time.monotonic() + grace_s
    survivors = project.processes()
    while survivors and time.monotonic() < deadline:
        time.sleep(0.1)
        survivors = project.processes()
    return survivors


def kill_one_run(project: Project, method: Method, delay_s: float) -> Kill:
    run = project.start("--out", "out")
    with suppress(subprocess.TimeoutExpired):
        run.wait(delay_s)
    process_count = len(project.processes())
    was_running = run.poll() is None

    if was_running and method.kills_keepers:
        kill_with_keepers(project, run)
    else:
        run.send_signal(method.signal)
    run.wait(RUN_LIMIT_S)
    if method.kills_keepers:
        project.sweep()

    # After SIGKILL the keepers are still cleaning up. After any other signal, all processes must be gone already.
    grace_s = 10 if method.signal == signal.SIGKILL else 0
    survivors = find_survivors(project, grace_s)
    if survivors:
        send_signal(list(survivors), signal.SIGKILL)
        print(f"kills: {method} after {delay_s:.2f} s left {survivors}", flush=True)
    return Kill(was_running, process_count, len(survivors))


def run_lane(folder: Path, lane: int) -> list[Kill]:
    """Uses each method in turn, until the lane has killed its share of runs that were still running."""
    name = f"kills{lane}"
    project = Project(folder / name, folder / f"{name}.locks", LEAKING_TESTS, servers={"api": LEAKING_SERVER})
    began = time.monotonic()
    if project.run().exit_code != 0:
        raise SystemExit("kills: the run that is left alone did not pass")
    run_length_s = time.monotonic() - began

    rng = random.Random(lane)
    kills = []
    killed_count = 0
    while killed_count < RUNS // LANES:
        method = METHODS[killed_count % len(METHODS)]
        kill = kill_one_run(project, method, delay_s=rng.uniform(0, run_length_s))
        kills.append(kill)
        if kill.was_running:
            killed_count += 1
    project.sweep()
    return kills


def check(folder: Path) -> bool:
    with ThreadPoolExecutor(LANES) as pool:
        lanes = [pool.submit(run_lane, folder, lane) for lane in range(LANES)]
    kills = [kill for lane in lanes for kill in lane.result()]

    process_counts = [kill.process_count for kill in kills if kill.was_running]
    with_servers = sum(count > len(LEAKS) for count in process_counts)
    # Survivors also count if their run finished by itself.
    survivor_count = sum(kill.survivor_count for kill in kills)
    print(
        f"kills: {len(process_counts)} runs killed ({with_servers} with servers up),",
        f"{sum(process_counts)} processes, {survivor_count} survivors",
    )
    return survivor_count == 0
