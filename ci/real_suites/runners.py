"""Runs a suite in a fresh copy of its source: under its own runner (the reference), or under ci-run (the candidate)."""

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
    """Everything about a run that is compared."""

    exit_code: int
    # This is a list and not a dict, because two tests may have the same id.
    tests: list[Test]
    changed_files: dict[str, str]


@dataclass
class ReferenceRun:
    """A run under the suite's own runner, which is pytest with or without xdist."""

    result: Result
    # The duration of each test, by id.
    seconds: dict[str, float]
    plugins: list[str]
    used_xdist: bool


@dataclass
class CandidateRun:
    """A run under ci-run."""

    result: Result
    take_overs: int


def run_reference(installed: Installed, folder: Path, label: str) -> ReferenceRun:
    """`label` names the log and the other files that the run leaves in `folder`."""
    checkout = folder / "checkout"
    record_file = folder / f"{label}.json"
    variables = installed.variables(checkout)
    variables["PYTHONPATH"] += f"{os.pathsep}{PLUGIN_FOLDER}"
    command = [str(installed.python), "-m", "pytest", *installed.suite.options]
    command += ["-p", "record_outcomes", f"--record-outcomes={record_file}"]
    exit_code, changed_files = run_in_copy(installed, checkout, command, variables, label)

    record = json.loads(record_file.read_text()) if record_file.exists() else None
    # pytest's other exit codes mean that it was interrupted, had a usage error or found no tests.
    if record is None or exit_code not in (0, 1):
        output = (folder / f"{label}.log").read_text(errors="replace")
        raise CannotRun(f"pytest exited with {exit_code}:\n{output[-3000:]}")
    tests = [Test(test["id"], test["outcome"]) for test in record["tests"]]
    seconds = {test["id"]: test["seconds"] for test in record["tests"]}
    result = Result(exit_code, tests, changed_files)
    return ReferenceRun(result, seconds, plugins=record["plugins"], used_xdist=record["xdist"])


def run_candidate(installed: Installed, folder: Path, binary: Path, seconds: dict[str, float]) -> CandidateRun:
    checkout = folder / "checkout"
    out = folder / "ci-run.out"
    root = write_project_file(installed, checkout)
    write_stale_durations(root, seconds, PARTS)
    command = [str(binary), "-C", str(root), "--parts", str(PARTS), "--out", str(out)]
    exit_code, changed_files = run_in_copy(installed, checkout, command, installed.variables(checkout), "ci-run")

    # If ci-run refuses to run, there is no report. The comparison then shows every test as absent.
    report = out / "report.json"
    rows = json.loads(report.read_text())["tests"] if report.exists() else []
    tests = [Test(row["id"], row["outcome"]) for row in rows]
    return CandidateRun(Result(exit_code, tests, changed_files), count_take_overs(out))


def count_take_overs(out: Path) -> int:
    count = 0
    for journal in out.glob("part*/journal.jsonl"):
        for line in journal.read_bytes().splitlines():
            if json.loads(line)["event"] == "took":
                count += 1
    return count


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
    # The checkout is moved aside so that the next run can use the same path, which ids and reports may contain.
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
        # This also covers Ctrl-C, whose signal does not reach a process in another session.
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
