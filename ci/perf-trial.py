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
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
BINARY = os.path.abspath(os.environ.get("CI_RUN_BINARY", REPOSITORY / "target/debug/ci-run"))
ARGS = ["--manifest-path", str(REPOSITORY / "Cargo.toml"), "-p", "engine", "--test", "perf", "library::"]


def configure(root: Path, slower: bool, **perf: int) -> None:
    env = {"ENGINE_SLOWER": str(int(slower))}
    suite = {"runner": "nextest", "args": ARGS, "env": env}
    project = {"version": 1, "suites": {"rust": suite}, "stages": {"S": {}}, "perf": {"tests": ["*"], **perf}}
    (root / "ci-run.yml").write_text(json.dumps(project))


def ci_run(root: Path, *args: str, allowed: tuple[int, ...] = (0,)) -> int:
    done = subprocess.run([BINARY, *args], cwd=root, capture_output=True, text=True, check=False)
    if done.returncode not in allowed:
        sys.exit(f"ci-run {' '.join(args)} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.returncode


def trial(root: Path, name: str, slower: bool) -> tuple[bool, list[dict[str, Any]]]:
    """Whether the gate was right, and its comparisons."""
    configure(root, slower)
    code = ci_run(root, "--stage", "S", "--out", name, allowed=(0, 1))
    benchmarks = json.loads((root / name / "report.json").read_text()).get("benchmarks", [])
    comparisons = [one for benchmark in benchmarks for one in benchmark["comparisons"]]
    regressed = any(one["verdict"] == "regressed" for one in comparisons)
    print(name, f"exit {code}:", ", ".join(f"{one['verdict']} {one['change']:+.1%}" for one in comparisons), flush=True)
    return (code == 1 and regressed) if slower else code == 0, comparisons


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20, help="of each kind (default: 20)")
    trials = parser.parse_args().trials
    if trials < 1:
        parser.error("--trials must be 1 or more")
    kinds = {"slower": True, "unchanged": False}
    results: dict[str, list[tuple[bool, list[dict[str, Any]]]]] = {kind: [] for kind in kinds}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        configure(root, slower=False, samples=15)
        ci_run(root, "--stage", "S", "--out", "baseline")
        ci_run(root, "perf", "accept", "baseline")
        began = time.monotonic()
        # In turn, so that both kinds meet the same noise.
        for number in range(1, trials + 1):
            for kind, slower in kinds.items():
                results[kind].append(trial(root, f"{kind}-{number}", slower))
    print(f"\n{(time.monotonic() - began) / trials / len(kinds):.1f} s a trial")
    counts = []
    for kind, found in results.items():
        counts.append(sum(right for right, _ in found))
        changes = [one["change"] for _, comparisons in found for one in comparisons]
        print(
            f"{kind}: {'caught' if kinds[kind] else 'passed'} {counts[-1]} of {trials};",
            f"change {statistics.median(changes):+.1%} ({min(changes):+.1%} to {max(changes):+.1%})",
        )
    return int(min(counts) * 20 < trials * 19)


if __name__ == "__main__":
    sys.exit(main())
