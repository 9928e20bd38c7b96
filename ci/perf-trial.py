#!/usr/bin/env python3
"""Tries the performance gate on the engine: made 25% slower it must be caught, and unchanged it must pass.

Records a baseline in a temporary project, then runs the engine's library benchmarks against it through ci-run, with
the gate's defaults. Needs cargo-nextest and a built ci-run. Exits 1 if either count is under 19 in 20.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
BINARY = os.path.abspath(os.environ.get("CI_RUN_BINARY", REPOSITORY / "target/debug/ci-run"))
NEXTEST_ARGS = ["--manifest-path", str(REPOSITORY / "Cargo.toml"), "-p", "engine", "--test", "perf", "library::"]


class Engine(Enum):
    """The two kinds of trial. The values appear in the output."""

    SLOWER = "slower"
    UNCHANGED = "unchanged"


@dataclass
class Trial:
    gate_was_right: bool
    # The relative change from the baseline in each of the gate's comparisons.
    changes: list[float]


def write_project_file(root: Path, engine: Engine, **perf_settings: int) -> None:
    env = {"ENGINE_SLOWER": "1" if engine is Engine.SLOWER else "0"}
    project = {
        "version": 1,
        "suites": {"rust": {"runner": "nextest", "args": NEXTEST_ARGS, "env": env}},
        "stages": {"S": {}},
        "perf": {"tests": ["*"], **perf_settings},
    }
    (root / "ci-run.yml").write_text(json.dumps(project))


def ci_run(root: Path, *args: str, allowed_exit_codes: tuple[int, ...] = (0,)) -> int:
    completed = subprocess.run([BINARY, *args], cwd=root, capture_output=True, text=True, check=False)
    if completed.returncode not in allowed_exit_codes:
        sys.exit(f"ci-run {' '.join(args)} ended with {completed.returncode}:\n{completed.stdout}{completed.stderr}")
    return completed.returncode


def record_baseline(root: Path) -> None:
    write_project_file(root, Engine.UNCHANGED, samples=15)
    ci_run(root, "--stage", "S", "--out", "baseline")
    ci_run(root, "perf", "accept", "baseline")


def read_comparisons(out: Path) -> list[dict[str, Any]]:
    report = json.loads((out / "report.json").read_text())
    comparisons = []
    for benchmark in report.get("benchmarks", []):
        comparisons += benchmark["comparisons"]
    return comparisons


def run_trial(root: Path, engine: Engine, number: int) -> Trial:
    name = f"{engine.value}-{number}"
    write_project_file(root, engine)
    exit_code = ci_run(root, "--stage", "S", "--out", name, allowed_exit_codes=(0, 1))
    comparisons = read_comparisons(root / name)
    verdicts = ", ".join(f"{comparison['verdict']} {comparison['change']:+.1%}" for comparison in comparisons)
    print(f"{name} exit {exit_code}: {verdicts}", flush=True)

    if engine is Engine.SLOWER:
        regressed = any(comparison["verdict"] == "regressed" for comparison in comparisons)
        gate_was_right = exit_code == 1 and regressed
    else:
        gate_was_right = exit_code == 0
    return Trial(gate_was_right, changes=[comparison["change"] for comparison in comparisons])


def summarize(engine: Engine, trials: list[Trial]) -> bool:
    """Prints a line about the trials of one kind, and returns whether the gate was right in 19 of 20."""
    right_count = sum(trial.gate_was_right for trial in trials)
    changes = [change for trial in trials for change in trial.changes]
    verb = "caught" if engine is Engine.SLOWER else "passed"
    print(
        f"{engine.value}: {verb} {right_count} of {len(trials)};",
        f"change {statistics.median(changes):+.1%} ({min(changes):+.1%} to {max(changes):+.1%})",
    )
    return right_count * 20 >= len(trials) * 19


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20, help="of each kind (default: 20)")
    trial_count = parser.parse_args().trials
    if trial_count < 1:
        parser.error("--trials must be 1 or more")

    trials: dict[Engine, list[Trial]] = {engine: [] for engine in Engine}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        record_baseline(root)
        began = time.monotonic()
        # The two kinds alternate, so that both are exposed to the same noise.
        for number in range(1, trial_count + 1):
            for engine in Engine:
                trials[engine].append(run_trial(root, engine, number))
    seconds_per_trial = (time.monotonic() - began) / trial_count / len(Engine)
    print(f"\n{seconds_per_trial:.1f} s a trial")

    exit_code = 0
    for engine in Engine:
        target_is_met = summarize(engine, trials[engine])
        if not target_is_met:
            exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
