"""Runs commands and says what they cost."""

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

ROOT = Path(__file__).resolve().parents[2]
PYTEST = [sys.executable, "-m", "pytest", "-q"]


class Failed(Exception):
    """Nothing could be measured."""


@dataclass
class Row:
    work: str
    target: str
    ours: str
    beside: str
    holds: bool | None


@dataclass(order=True)
class Cost:
    wall: float
    # Of all descendants.
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.2f} s ({self.cpu:.2f} s of CPU)"


@dataclass
class Bench:
    binary: Path
    scratch: Path
    rounds: int
    durations: list[Path]
    best_known: Path | None

    def run(self, project: Path, tests: int, *flags: str) -> Cost:
        """Times a whole run of ci-run, which counts only if all of the tests passed."""
        cost = timed(project, self.command(*flags))
        self.check(tests)
        return cost

    def command(self, *flags: str) -> list[str]:
        return [str(self.binary), "--out", str(self.scratch / "out"), *flags]

    def check(self, tests: int) -> None:
        report = json.loads((self.scratch / "out/report.json").read_text())
        passed = sum(test["outcome"] == "passed" for test in report["tests"])
        if passed != tests:
            raise Failed(f"ci-run passed {passed} of {tests} tests")

    def best_in_turns(self, contenders: Mapping[str, Callable[[], Cost]]) -> dict[str, Cost]:
        """In turns, so that a busy spell slows them all."""
        rounds = [{name: run() for name, run in contenders.items()} for _ in range(self.rounds)]
        return {name: min(costs[name] for costs in rounds) for name in contenders}


def timed(
    folder: Path,
    *commands: Sequence[str],
    env: Mapping[str, str] | None = None,
    watch: Callable[[int], None] | None = None,
) -> Cost:
    """Runs the commands side by side. `watch` is called with each one's pid again and again until it ends."""
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile())
        began, cpu = time.monotonic(), _cpu_of_children()
        processes = [
            stack.enter_context(
                subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            )
            for command in commands
        ]
        for command, process in zip(commands, processes):
            while watch and process.poll() is None:
                watch(process.pid)
            if process.wait():
                log.seek(0)
                said = log.read()[-3000:].decode(errors="replace")
                raise Failed(f"{shlex.join(command)} exited with {process.returncode}:\n{said}")
        return Cost(time.monotonic() - began, _cpu_of_children() - cpu)


def peak_mib(folder: Path, command: Sequence[str]) -> float:
    """The most memory that the process itself held. `ru_maxrss` would count its children's, and ours."""
    marks = [0]

    def watch(pid: int) -> None:
        status = Path(f"/proc/{pid}/status").read_text().splitlines()
        marks.extend(int(line.split()[1]) for line in status if line.startswith("VmHWM:"))
        time.sleep(0.005)

    timed(folder, command, watch=watch)
    return max(marks) / 1024


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def pytest_project(root: Path, files: Mapping[str, str]) -> Path:
    write(root / "pytest.ini", "[pytest]\n")
    write(root / "ci-run.yml", "version: 1\nsuites: {all: {runner: pytest}}\nstages: {Bench: {}}\n")
    for name, text in files.items():
        write(root / name, text)
    return root
