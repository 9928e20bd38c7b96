"""Runs real suites under their own runner and under ci-run, and prints a Markdown table.

Exits 1 if the two differ, and 2 if a suite could not be run.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .catalog import SUITES
from .compare import differences
from .install import install
from .runners import OwnRun, run_ours, run_own
from .suite import CannotRun, Suite

ROOT = Path(__file__).resolve().parents[2]
COLUMNS = ["Suite", "pytest", "Plugins", "Own runner", "Tests", "Take-overs", "Agrees"]


@dataclass
class Comparison:
    own: OwnRun
    take_overs: int
    differences: list[str]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/parity", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--binary", type=Path, help="the ci-run to compare (default: a release build of this checkout)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the logs and checkouts in this new folder")
    parser.add_argument(
        "--against-itself",
        action="store_true",
        help="run the suite's own runner again in place of ci-run, to see that the suite is deterministic",
    )
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in SUITES]:
        parser.error(f"no suite is called {unknown[0]}: choose from {', '.join(SUITES)}")
    if args.binary and not args.binary.is_file():
        parser.error(f"{args.binary} is not a file")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists already")
    return args


def release_binary() -> Path:
    build = ["cargo", "build", "--release", "--locked", "--target-dir", "target"]
    if subprocess.run(build, cwd=ROOT).returncode:
        raise CannotRun("the release build failed")
    return ROOT / "target/release/ci-run"


def compare(suite: Suite, folder: Path, binary: Path | None) -> Comparison:
    """With no binary, compares two runs of the suite's own runner."""
    installed = install(suite)
    own = run_own(installed, folder, "pytest")
    if binary is None:
        again = run_own(installed, folder, "pytest-again")
        return Comparison(own, 0, differences(suite, own.result, again.result))
    ours = run_ours(installed, folder, binary, own.seconds)
    return Comparison(own, ours.take_overs, differences(suite, own.result, ours.result))


def cells(suite: Suite, comparison: Comparison) -> list[str]:
    own = comparison.own
    plugins = sorted(name.removeprefix("pytest-").removeprefix("pytest_") for name in own.plugins)
    runner = "xdist" if own.used_xdist else "pytest"
    colour = "red" if own.result.exit_code else "green"
    return [
        str(suite),
        suite.pytest,
        ", ".join(plugins),
        f"{runner}, {colour}",
        f"{len(own.result.tests):,}",
        str(comparison.take_overs),
        "**no**" if comparison.differences else "yes",
    ]


def print_row(row: list[str]) -> None:
    print(f"| {' | '.join(row)} |", flush=True)


def compare_all(suites: list[Suite], scratch: Path, binary: Path | None) -> int:
    print_row(COLUMNS)
    print("|---" * len(COLUMNS) + "|")
    differing = {}
    errors = {}
    for suite in suites:
        try:
            comparison = compare(suite, scratch / suite.name, binary)
        except CannotRun as error:
            errors[suite.name] = error
            print_row([str(suite), suite.pytest, "", "", "", "", "**not run**"])
            continue
        print_row(cells(suite, comparison))
        if comparison.differences:
            differing[suite.name] = comparison.differences

    for name, lines in differing.items():
        print(f"\n{name} (own runner → {'ci-run' if binary else 'own runner again'}):\n")
        print("\n".join(f"- {line}" for line in lines))
    for name, reason in errors.items():
        print(f"\nci/parity: {name}: {reason}", file=sys.stderr)
    if errors:
        return 2
    return 1 if differing else 0


def main() -> int:
    args = arguments()
    binary = None if args.against_itself else (args.binary or release_binary()).resolve()
    suites = [suite for name, suite in SUITES.items() if name in args.names or not args.names]
    if args.keep:
        return compare_all(suites, args.keep.resolve(), binary)
    with tempfile.TemporaryDirectory(prefix="ci-run-parity-") as scratch:
        return compare_all(suites, Path(scratch).resolve(), binary)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CannotRun as failure:
        print(f"ci/parity: {failure}", file=sys.stderr)
        sys.exit(2)
