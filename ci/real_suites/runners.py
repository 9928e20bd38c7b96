"""Runs a suite in a fresh copy of its source, under its own runner or under ci-run."""

from __future__ import annotations

import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import files
from .install import Installed
from .project import write_project_file, write_stale_durations
from .suite import CannotRun

PARTS = 3
TIME_LIMIT_S = 600
PLUGIN_FOLDER = Path(__file__).with_name("plugin")


class Test(NamedTuple):
    id: str
    outcome: str


@dataclass
class Result:
    """All that is compared."""

    exit_code: int
    # A list, because two tests may have one id.
    tests: list[Test]
    changed_files: dict[str, str]


@dataclass
class OwnRun:
    result: Result
    seconds: dict[str, float]
    plugins: list[str]
    used_xdist: bool


@dataclass
class OurRun:
    result: Result
    take_overs: int


def run_own(installed: Installed, folder: Path, label: str) -> OwnRun:
    checkout = folder / "checkout"
    record_file = folder / f"{label}.json"
    variables = installed.variables(checkout)
    variables["PYTHONPATH"] += f"{os.pathsep}{PLUGIN_FOLDER}"
    command = [str(installed.python), "-m", "pytest", *installed.suite.options]
    command += ["-p", "record_outcomes", f"--record-outcomes={record_file}"]
    exit_code, changed_files = run_in_copy(installed, checkout, command, variables, label)

    record = json.loads(record_file.read_text()) if record_file.exists() else None
    # pytest's other codes say that it was interrupted, was misused or found no test.
    if record is None or exit_code not in (0, 1):
        output = (folder / f"{label}.log").read_text(errors="replace")
        raise CannotRun(f"pytest exited with {exit_code}:\n{output[-3000:]}")
    tests = [Test(test["id"], test["outcome"]) for test in record["tests"]]
    seconds = {test["id"]: test["seconds"] for test in record["tests"]}
    return OwnRun(Result(exit_code, tests, changed_files), seconds, record["plugins"], record["xdist"])


def run_ours(installed: Installed, folder: Path, binary: Path, seconds: dict[str, float]) -> OurRun:
    checkout = folder / "checkout"
    out = folder / "ci-run.out"
    root = write_project_file(installed, checkout)
    write_stale_durations(root, seconds, PARTS)
    command = [str(binary), "-C", str(root), "--parts", str(PARTS), "--out", str(out)]
    exit_code, changed_files = run_in_copy(installed, checkout, command, installed.variables(checkout), "ci-run")

    # A run that ci-run refuses has no report. That is a difference like any other.
    report = out / "report.json"
    rows = json.loads(report.read_text())["tests"] if report.exists() else []
    tests = [Test(row["id"], row["outcome"]) for row in rows]
    return OurRun(Result(exit_code, tests, changed_files), count_take_overs(out))


def count_take_overs(out: Path) -> int:
    lines = [line for journal in out.glob("part*/journal.jsonl") for line in journal.read_bytes().splitlines()]
    return sum(json.loads(line)["event"] == "took" for line in lines)


def run_in_copy(
    installed: Installed,
    checkout: Path,
    command: list[str],
    variables: dict[str, str],
    label: str,
) -> tuple[int, dict[str, str]]:
    """Returns the exit code and the changed files."""
    installed.copy_source(checkout)
    exit_code = run_logged(command, checkout, variables, checkout.with_name(f"{label}.log"))
    changed_files = files.changes(installed, checkout)
    # The next runner gets the same path, because ids and reports may hold it.
    checkout.rename(checkout.with_name(f"{label}.checkout"))
    return exit_code, changed_files


def run_logged(command: list[str], folder: Path, variables: dict[str, str], log_file: Path) -> int:
    with log_file.open("wb") as log:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        return process.wait(TIME_LIMIT_S)
    except subprocess.TimeoutExpired:
        raise CannotRun(f"{command[0]} had not ended after {TIME_LIMIT_S} s") from None
    finally:
        # Also after Ctrl-C, which does not reach another session.
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
