"""Breaks real code at random, and counts the tests that fail although `--affected` would have reused them."""

from __future__ import annotations

import itertools
import json
import os
import random
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from engine_copy import copy_engine
from measure import ROOT, Bench, Failed, Row, output_of
from mutations import Mutation, choose_in_python, choose_in_rust

sys.path.insert(0, str(ROOT / "ci"))

from real_suites.catalog import SUITES  # noqa: E402
from real_suites.install import install  # noqa: E402
from real_suites.suite import CannotRun  # noqa: E402

# Each library's options for pytest, and the folder of its code.
LIBRARIES = {
    "toolz": (["--doctest-modules", "toolz"], "toolz"),
    "marshmallow": ([], "src/marshmallow"),
    "jinja2": ([], "src/jinja2"),
}
MUTANTS_PER_LIBRARY = 60

# Python takes its cached bytecode for current while a file keeps its size and its second, so each edit gets its own.
edit_times = itertools.count(int(time.time()) + 1)


@dataclass
class Tally:
    mutants: int = 0
    # The mutants that made a test fail.
    caught: int = 0
    red_tests: int = 0
    escapes: int = 0
    reusable_tests: int = 0

    def row(self, subject: str) -> Row:
        return Row(
            work=f"{self.mutants} mutants of {subject}",
            target="no failing test is reused",
            result=f"{self.escapes} reused of {self.red_tests:,} failures, which {self.caught} mutants caused",
            comparison=f"{self.reusable_tests:,} passes were reusable",
            holds=self.escapes == 0,
        )


def mutants_of_libraries(bench: Bench) -> Row:
    choice = random.Random(0)
    tally = Tally()
    for name in LIBRARIES:
        try_library(bench, name, choice, tally)
    return tally.row(", ".join(LIBRARIES))


def mutants_of_engine(bench: Bench) -> Row:
    choice = random.Random(0)
    tally = Tally()
    root = copy_engine(bench.scratch / "engine")
    in_python = choose_in_python(sorted(root.glob("engine/tests/support/*.py")), 14, choice)
    in_rust = choose_in_rust(sorted(root.glob("engine/src/**/*.rs")), 6, choice)
    try_mutations(bench, root, in_python + in_rust, dict(os.environ), tally)
    return tally.row("the engine")


def try_library(bench: Bench, name: str, choice: random.Random, tally: Tally) -> None:
    try:
        installed = install(SUITES[name])
    except CannotRun as error:
        raise Failed(str(error)) from error
    root = bench.scratch / name
    installed.copy_source(root)
    options, code_folder = LIBRARIES[name]
    suite = {"runner": "pytest", "python": str(installed.python), "args": options}
    # A mutant may loop for ever.
    project = {"version": 1, "timeout": "10s", "global_timeout": "40s", "suites": {"all": suite}}
    (root / "ci-run.yml").write_text(json.dumps(project))
    files = sorted(file for file in (root / code_folder).rglob("*.py") if "tests" not in file.parts)
    mutations = choose_in_python(files, MUTANTS_PER_LIBRARY, choice)
    try_mutations(bench, root, mutations, installed.variables(root), tally)


def try_mutations(bench: Bench, root: Path, mutations: list[Mutation], env: dict[str, str], tally: Tally) -> None:
    """Each mutant gets a full run, as an audit against the record of the unchanged code."""
    records = root / ".ci-run/uses"
    clean_records = bench.scratch / f"records-of-{root.name}"
    output_of(root, bench.command("--affected"), codes=(0, 1), env=env)
    shutil.copytree(records, clean_records)
    for mutation in mutations:
        description = str(mutation)
        source = mutation.file.read_bytes()
        write(mutation.file, mutation.applied_to(source))
        output_of(root, bench.command("--affected=audit"), codes=(0, 1), env=env)
        write(mutation.file, source)
        shutil.rmtree(records)
        shutil.copytree(clean_records, records)

        report = bench.report()
        audit = report.get("affected", {"escapes": [], "tests": 0})
        red_tests = sum(test["outcome"] in ("failed", "timed_out", "crashed") for test in report["tests"])
        tally.mutants += 1
        tally.caught += red_tests > 0
        tally.red_tests += red_tests
        tally.escapes += len(audit["escapes"])
        tally.reusable_tests += audit["tests"]
        print(f"{description}: {red_tests} red, {audit['tests']} reusable, escapes {audit['escapes']}", file=sys.stderr)


def write(file: Path, content: bytes) -> None:
    file.write_bytes(content)
    if file.suffix == ".py":
        edit_time = next(edit_times)
        os.utime(file, (edit_time, edit_time))
