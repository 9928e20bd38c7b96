"""Measures what `--affected` itself costs: recording, deciding, and the size of its records."""

from __future__ import annotations

import os
import random
import re
import shutil
from functools import partial
from pathlib import Path

from engine_copy import ENGINE_STAGE, copy_engine
from git_projects import NETWORKX
from measure import Bench, Cost, Failed, Row, output_of, peak_mib, pytest_project, timed

FUNCTIONS_PER_MODULE = 50
CALLS_PER_TEST = 30
TESTS_PER_FILE = 100


def recording_engine(bench: Bench) -> Row:
    root = copy_engine(bench.scratch / "engine")
    flags = ["--stage", ENGINE_STAGE]
    timed(root, bench.command(*flags))
    return recording_row(bench, root, flags, "The engine's server tests", max_cost=0.03)


def recording_networkx(bench: Bench) -> Row:
    root = bench.scratch / "networkx"
    NETWORKX.clone(root)
    NETWORKX.write_project_file(root)
    # This fills the bytecode cache.
    timed(root, [str(bench.binary), "plan"])
    return recording_row(bench, root, [], "networkx", max_cost=0.15)


def recording_row(bench: Bench, root: Path, flags: list[str], name: str, max_cost: float) -> Row:
    def record() -> Cost:
        shutil.rmtree(root / ".ci-run/uses", ignore_errors=True)
        return timed(root, bench.command("--affected", *flags))

    best = bench.best_in_turns({"recorded": record, "plain": partial(timed, root, bench.command(*flags))})
    cost = best["recorded"].wall / best["plain"].wall - 1
    return Row(
        work=f"{name}: {len(bench.reported_tests()):,} tests, recorded",
        target=f"at most {max_cost:.0%} more time",
        result=f"{cost:+.1%}: {best['recorded']}",
        comparison=f"without `--affected`: {best['plain']}",
        holds=cost <= max_cost,
    )


def deciding(bench: Bench) -> Row:
    small_mib = record_synthetic_suite(bench, bench.scratch / "small", 10_000)
    root = bench.scratch / "large"
    large_mib = record_synthetic_suite(bench, root, 100_000)

    module = root / "library/module_0.py"
    module.write_text(module.read_text().replace("SCALE = 1", "SCALE = 2"))
    log = bench.scratch / "log"
    plan = f"CI_RUN_LOG=debug exec {bench.binary} plan --affected 2> {log}"
    peak = peak_mib(root, ["sh", "-c", plan])
    decided = re.search(r"decided which tests run .*seconds=([\d.]+)", log.read_text())
    if not decided:
        raise Failed("the debug log does not say how long the decision took")
    seconds = float(decided[1])
    growth = large_mib / small_mib
    return Row(
        work="Deciding for 100,000 tests, after a constant has changed",
        target="under 10 s and 500 MiB; a record at most 10 times that of 10,000",
        result=f"{seconds:.1f} s, {peak:.0f} MiB; a record of {large_mib:.1f} MiB, {growth:.1f} times",
        comparison=f"10,000 tests: a record of {small_mib:.1f} MiB",
        holds=seconds < 10 and peak < 500 and growth <= 10,
    )


def record_synthetic_suite(bench: Bench, root: Path, test_count: int) -> float:
    """Each test calls a chain of functions in one of 200 modules. Returns the record's size in MiB."""
    choice = random.Random(0)
    files = {"library/__init__.py": ""}
    for module in range(200):
        lines = ["SCALE = 1", "def f0(x): return x * SCALE"]
        lines += [f"def f{number}(x): return f{number - 1}(x)" for number in range(1, FUNCTIONS_PER_MODULE)]
        files[f"library/module_{module}.py"] = "\n".join(lines) + "\n"
    for file in range(test_count // TESTS_PER_FILE):
        lines = [f"from library import module_{choice.randrange(200)} as module"]
        for test in range(TESTS_PER_FILE):
            lines.append(f"def test_{test}(): module.f{choice.randrange(CALLS_PER_TEST - 10, CALLS_PER_TEST + 10)}(1)")
        files[f"test_{file}.py"] = "\n".join(lines) + "\n"
    pytest_project(root, files)
    output_of(root, bench.command("--affected"))
    bench.require_passed(test_count)
    return sum(map(os.path.getsize, root.glob(".ci-run/uses/*/*"))) / 2**20
