"""Runs real suites under their own runner and under ci-run, and prints a Markdown table.

Exits 1 if the two differ, and 2 if a suite could not be run.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from release_build import BuildFailed, release_binary

from .catalog import SUITES
from .compare import differences
from .install import install
from .runners import ReferenceRun, run_candidate, run_reference
from .suite import CannotRun, Suite

COLUMNS = ["Suite", "pytest", "Plugins", "Own runner", "Tests", "Take-overs", "Agrees"]


@dataclass
class Comparison:
    """The outcome of running one suite twice."""

    reference: ReferenceRun
    take_overs: int
    differences: list[str]


def parse_arguments() -> argparse.Namespace:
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
    for name in args.names:
        if name not in SUITES:
            parser.error(f"no suite is called {name}: choose from {', '.join(SUITES)}")
    if args.binary and not args.binary.is_file():
        parser.error(f"{args.binary} is not a file")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists already")
    return args


def compare(suite: Suite, folder: Path, binary: Path | None) -> Comparison:
    """Compares the suite's own runner with ci-run, or with a second run of itself if `binary` is None."""
    installed = install(suite)
    reference = run_reference(installed, folder, "pytest")
    if binary is None:
        again = run_reference(installed, folder, "pytest-again")
        return Comparison(reference, take_overs=0, differences=differences(suite, reference.result, again.result))
    candidate = run_candidate(installed, folder, binary, reference.seconds)
    return Comparison(reference, candidate.take_overs, differences(suite, reference.result, candidate.result))


def cells(suite: Suite, comparison: Comparison) -> list[str]:
    reference = comparison.reference
    plugins = sorted(name.removeprefix("pytest-").removeprefix("pytest_") for name in reference.plugins)
    runner = "xdist" if reference.used_xdist else "pytest"
    colour = "red" if reference.result.exit_code else "green"
    return [
        str(suite),
        suite.pytest,
        ", ".join(plugins),
        f"{runner}, {colour}",
        f"{len(reference.result.tests):,}",
        str(comparison.take_overs),
        "**no**" if comparison.differences else "yes",
    ]


def print_row(row: list[str]) -> None:
    print(f"| {' | '.join(row)} |", flush=True)


def compare_all(suites: list[Suite], scratch: Path, binary: Path | None) -> int:
    """Prints the table, and then the differences and errors. Returns the exit code."""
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

    candidate_name = "ci-run" if binary else "own runner again"
    for name, lines in differing.items():
        print(f"\n{name} (own runner → {candidate_name}):\n")
        print("\n".join(f"- {line}" for line in lines))
    for name, reason in errors.items():
        print(f"\nci/parity: {name}: {reason}", file=sys.stderr)
    if errors:
        return 2
    return 1 if differing else 0


def main() -> int:
    args = parse_arguments()
    binary = None
    if not args.against_itself:
        binary = (args.binary or release_binary()).resolve()
    suites = [suite for name, suite in SUITES.items() if name in args.names or not args.names]
    if args.keep:
        return compare_all(suites, args.keep.resolve(), binary)
    with tempfile.TemporaryDirectory(prefix="ci-run-parity-") as scratch:
        return compare_all(suites, Path(scratch).resolve(), binary)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BuildFailed as failure:
        print(f"ci/parity: {failure}", file=sys.stderr)
        sys.exit(2)
