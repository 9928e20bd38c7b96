"""A real suite that imports torch, where each new process costs seconds."""

from __future__ import annotations

import json
import sys
from functools import partial
from xml.etree import ElementTree

from measure import ROOT, Bench, Cost, Failed, Row, timed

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

    # Also fills the bytecode cache for both.
    run_ours("--store-durations")
    best = bench.best_in_turns({"ours": run_ours, "xdist": partial(timed, checkout, xdist, env=variables)})

    # Both were green, or `timed` would have raised. They must also have done the same work.
    tests = len(json.loads((bench.scratch / "out/report.json").read_text())["tests"])
    xdist_tests = len(ElementTree.parse(junit).findall(".//testcase"))
    if tests != xdist_tests:
        raise Failed(f"ci-run ran {tests} tests, and xdist {xdist_tests}")

    ratio = best["ours"].wall / best["xdist"].wall
    return Row(
        f"{SUITE}: {tests:,} tests that import torch, 2 parts",
        "at most 0.95 of xdist's time",
        f"{ratio:.2f}: {best['ours']}",
        f"xdist: {best['xdist']}",
        ratio <= 0.95,
    )
