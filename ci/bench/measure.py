"""The tools that all benchmarks share: running commands, measuring their time and memory, and writing projects."""

from __future__ import annotations

import json
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PYTEST = [sys.executable, "-m", "pytest", "-q"]


class Failed(Exception):
    """The benchmark could not take its measurement. A missed target is not such a failure."""


@dataclass
class Row:
    """One benchmark's row of the printed table."""

    work: str
    target: str
    # The result of ci-run.
    result: str
    # The peers' results, or another figure to compare with.
    comparison: str
    # Whether the target is met. None means that the measurement cannot decide that.
    holds: bool | None


@dataclass(order=True)
class Cost:
    """The seconds that a command took. Costs are ordered by wall time."""

    wall: float
    # The CPU time of the command and all of its descendants.
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.2f} s ({self.cpu:.2f} s of CPU)"


@dataclass
class Bench:
    """The command line's options, and an empty scratch folder for one benchmark."""

    binary: Path
    scratch: Path
    rounds: int
    durations: list[Path]
    best_known: Path | None

    @property
    def out(self) -> Path:
        """The output folder of every run that `command` starts."""
        return self.scratch / "out"

    def command(self, *flags: str) -> list[str]:
        return [str(self.binary), "--out", str(self.out), *flags]

    def run(self, project: Path, test_count: int, *flags: str) -> Cost:
        """Times a whole run of ci-run, which counts only if all of the tests passed."""
        cost = timed(project, self.command(*flags))
        self.require_passed(test_count)
        return cost

    def report(self) -> dict[str, Any]:
        """Returns the last run's report."""
        return dict(json.loads((self.out / "report.json").read_text()))

    def reported_tests(self) -> list[dict[str, Any]]:
        return list(self.report()["tests"])

    def require_passed(self, test_count: int) -> None:
        passed = sum(test["outcome"] == "passed" for test in self.reported_tests())
        if passed != test_count:
            raise Failed(f"ci-run passed {passed} of {test_count} tests")

    def best_in_turns(self, contenders: Mapping[str, Callable[[], Cost]]) -> dict[str, Cost]:
        """Returns each contender's lowest cost. They take turns, so that other load on the machine slows all alike."""
        costs: dict[str, list[Cost]] = {name: [] for name in contenders}
        for _ in range(self.rounds):
            for name, run in contenders.items():
                costs[name].append(run())
        return {name: min(costs[name]) for name in contenders}

    def best_cost(self, folder: Path, command: Sequence[str]) -> Cost:
        """Runs one command for all rounds, and returns its lowest cost."""
        return min(timed(folder, command) for _ in range(self.rounds))


def timed(
    folder: Path,
    *commands: Sequence[str],
    env: Mapping[str, str] | None = None,
    watch: Callable[[int], None] | None = None,
) -> Cost:
    """Runs the commands concurrently, and returns their joint cost. Each must exit with 0.

    `watch` is called repeatedly with the pid of the process that is being waited for.
    """
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile())
        began = time.monotonic()
        cpu_before = _cpu_of_children()
        processes = []
        for command in commands:
            process = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            processes.append(stack.enter_context(process))
        for command, process in zip(commands, processes):
            while watch and process.poll() is None:
                watch(process.pid)
            if process.wait() != 0:
                log.seek(0)
                output_tail = log.read()[-3000:].decode(errors="replace")
                raise Failed(f"{shlex.join(command)} exited with {process.returncode}:\n{output_tail}")
        return Cost(wall=time.monotonic() - began, cpu=_cpu_of_children() - cpu_before)


def output_of(
    folder: Path,
    command: Sequence[str],
    codes: Sequence[int] = (0,),
    env: Mapping[str, str] | None = None,
) -> str:
    """Runs the command, which must exit with one of the codes, and returns its stdout and stderr."""
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode not in codes:
        raise Failed(f"{shlex.join(command)} exited with {done.returncode}:\n{done.stdout[-3000:]}")
    return done.stdout


def peak_mib(folder: Path, command: Sequence[str]) -> float:
    """Runs the command, and returns the peak resident memory of its own process.

    The figure is polled from /proc, because `ru_maxrss` would include the memory of its children and of this process.
    """
    samples_kib = [0]

    def sample(pid: int) -> None:
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                samples_kib.append(int(line.split()[1]))
        time.sleep(0.005)

    timed(folder, command, watch=sample)
    return max(samples_kib) / 1024


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def speed_row(work: str, ours: Cost, peer_name: str, peer: Cost, max_ratio: float) -> Row:
    """Returns the row of a benchmark whose target is a fraction of a peer's wall time."""
    ratio = ours.wall / peer.wall
    return Row(
        work=work,
        target=f"at most {max_ratio} of {peer_name}'s time",
        result=f"{ratio:.2f}: {ours}",
        comparison=f"{peer_name}: {peer}",
        holds=ratio <= max_ratio,
    )


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def pytest_project(root: Path, files: Mapping[str, str]) -> Path:
    """Writes a project with one pytest suite and the given files, and returns its root."""
    write(root / "pytest.ini", "[pytest]\n")
    write(root / "ci-run.yml", "version: 1\nsuites: {all: {runner: pytest}}\nstages: {Bench: {}}\n")
    for name, text in files.items():
        write(root / name, text)
    return root
