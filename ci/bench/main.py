"""Measures ci-run beside its peers and prints a Markdown table. Exits 1 if a target is missed."""

from __future__ import annotations

import argparse
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import affected_costs
import affected_mutants
import affected_replay
import burst
import overhead
import page
import pipelines
import plans
import planted_faults
import separate_jobs
import sleeping
import store_requests
import torch_suite
from measure import ROOT, Bench, Failed, Row

sys.path.insert(0, str(ROOT / "ci"))

from release_build import BuildFailed, release_binary  # noqa: E402

BENCHMARKS = {
    "balance": plans.balance,
    "setup": plans.setup,
    "servers": sleeping.servers,
    "stale": sleeping.stale,
    "shared": separate_jobs.shared,
    "requests": store_requests.requests,
    "pytest": overhead.pytest,
    "torch": torch_suite.torch,
    "rust": overhead.rust,
    "scale": plans.scale,
    "pipeline": pipelines.pipeline,
    "burst": burst.burst,
    "page": page.page,
    "footprint": overhead.footprint,
    "recording-engine": affected_costs.recording_engine,
    "deciding": affected_costs.deciding,
}
# These take long, or clone from GitHub, so they run only when they are named.
FURTHER_BENCHMARKS = {
    "recording-networkx": affected_costs.recording_networkx,
    "replay-networkx": affected_replay.replay_networkx,
    "replay-torch": affected_replay.replay_torch_library,
    "mutants-libraries": affected_mutants.mutants_of_libraries,
    "mutants-engine": affected_mutants.mutants_of_engine,
    "triage": planted_faults.triage,
}
ALL_BENCHMARKS = BENCHMARKS | FURTHER_BENCHMARKS
HOLDS_LABELS = {True: "yes", False: "**no**", None: "not judged"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/benchmark", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"any of {', '.join(BENCHMARKS)} (default: those), or {', '.join(FURTHER_BENCHMARKS)}",
    )
    parser.add_argument("--binary", type=Path, help="the ci-run to measure (default: a release build of this checkout)")
    parser.add_argument("--rounds", type=int, default=3, help="how often each contender runs (default: 3)")
    parser.add_argument(
        "--durations",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="the duration files for balance and setup (default: seeded synthetic ones)",
    )
    parser.add_argument(
        "--best-known",
        type=Path,
        metavar="FILE",
        help='compare with {"FILE AS GIVEN": {"PARTS": SECONDS}} (default: with a lower bound)',
    )
    args = parser.parse_args()
    for name in args.names:
        if name not in ALL_BENCHMARKS:
            parser.error(f"no benchmark is called {name}: choose from {', '.join(ALL_BENCHMARKS)}")
    if args.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if args.best_known and not args.durations:
        parser.error("--best-known needs --durations")
    for path in (args.binary, *args.durations, args.best_known):
        if path and not path.is_file():
            parser.error(f"{path} is not a file")
    return args


def prepare_environment() -> None:
    """Sets the CPU affinity and the environment variables that every contender inherits."""
    # The targets are for two cores, and a larger machine would hide what each process costs.
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)
    # Every contender is allowed to cache its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # The generated crate must not be built in this checkout's target folder.
    os.environ.pop("CARGO_TARGET_DIR", None)


def print_header(rounds: int) -> None:
    core_count = len(os.sched_getaffinity(0))
    peers = ", ".join(f"{name} {version(name)}" for name in ("pytest", "pytest-split", "pytest-xdist"))
    print(f"{core_count} cores, Python {platform.python_version()}, {peers}; rounds: {rounds}")
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}\n")
    print("| Name | Work | Target | ci-run | Beside it | Holds |")
    print("|---|---|---|---|---|---|", flush=True)


def print_row(name: str, row: Row) -> None:
    holds = HOLDS_LABELS[row.holds]
    print(f"| `{name}` | {row.work} | {row.target} | {row.result} | {row.comparison} | {holds} |", flush=True)


def main() -> int:
    args = parse_arguments()
    binary = (args.binary or release_binary()).resolve()
    prepare_environment()
    print_header(args.rounds)
    all_hold = True
    for name in args.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="ci-run-bench-") as scratch:
            bench = Bench(binary, Path(scratch), args.rounds, args.durations, args.best_known)
            row = ALL_BENCHMARKS[name](bench)
        print_row(name, row)
        if row.holds is False:
            all_hold = False
    return 0 if all_hold else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failed, BuildFailed) as failure:
        print(f"ci/benchmark: {failure}", file=sys.stderr)
        sys.exit(2)
