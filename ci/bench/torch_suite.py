"""Compares ci-run with xdist on a real suite that imports torch, where each new process costs seconds."""

from __future__ import annotations

import sys
from functools import partial
from xml.etree import ElementTree

from measure import ROOT, Bench, Cost, Failed, Row, speed_row, timed

sys.path.insert(0, str(ROOT / "ci"))

from real_suites.catalog import SUITES  # noqa: E402
from real_suites.install import install  # noqa: E402
from real_suites.project import write_project_file  # noqa: E402
from real_suites.suite import CannotRun  # noqa: E402

SUITE = SUITES["linear-operator"]


def torch(bench: Bench) -> Row:
    try:
        installed = install(SUITE)
    except CannotRun as error:
        raise Failed(str(error)) from error
    checkout = bench.scratch / "project/checkout"
    installed.copy_source(checkout)
    root = write_project_file(installed, checkout)
    variables = installed.variables(checkout)
    junit = bench.scratch / "junit.xml"
    xdist = [str(installed.python), "-m", "pytest", "-q", "-n2", f"--junitxml={junit}", *SUITE.options]

    def run_ours(*flags: str) -> Cost:
        return timed(root, bench.command("--parts", "2", *flags), env=variables)

    # This run records durations for ci-run, and fills the bytecode cache for both contenders.
    run_ours("--store-durations")
    best = bench.best_in_turns({"ours": run_ours, "xdist": partial(timed, checkout, xdist, env=variables)})

    # Both were green, or `timed` would have raised. They must also have run the same number of tests.
    our_count = len(bench.reported_tests())
    xdist_count = len(ElementTree.parse(junit).findall(".//testcase"))
    if our_count != xdist_count:
        raise Failed(f"ci-run ran {our_count} tests, and xdist {xdist_count}")

    work = f"{SUITE}: {our_count:,} tests that import torch, 2 parts"
    return speed_row(work, best["ours"], "xdist", best["xdist"], max_ratio=0.95)
