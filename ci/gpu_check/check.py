"""Tries ci-run and its engine on this machine's GPU. Needs Python 3.9 or later, and no network."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TOTAL_TIME_LIMIT_S = 460
STICKY_TESTS = ["test_before", "test_illegal_address", "test_after"]


class Failed(Exception):
    """A step failed. The remaining steps still run."""


class Checker:
    """Each public method is one step. A step returns a line about its success, or raises `Failed`."""

    def __init__(self, out: Path) -> None:
        self.out = out
        # The output of `ci-run machine --check`, once `self_test` has run.
        self.machine: dict[str, Any] = {}
        self._deadline = time.monotonic() + TOTAL_TIME_LIMIT_S
        self._env = {**os.environ, "PYTHONPATH": str(HERE / "packages"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def _call_ci_run(self, name: str, folder: Path, *args: str) -> dict[str, Any]:
        """Returns the JSON that ci-run printed on stdout. Its stderr goes to NAME.log."""
        with (self.out / f"{name}.log").open("w") as log:
            command = [str(HERE / "ci-run"), *args, "--json"]
            process = subprocess.Popen(command, cwd=folder, env=self._env, stdout=subprocess.PIPE, stderr=log)
            try:
                stdout, _ = process.communicate(timeout=max(0, self._deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.terminate()
                process.communicate()
                raise Failed(f"the time for all checks ran out; see {name}.log") from None
        if not stdout:
            raise Failed(f"ci-run ended with status {process.returncode}; see {name}.log")
        return dict(json.loads(stdout))

    def _run_stage(self, name: str, folder: Path, settings: dict[str, Any], stage: str) -> dict[str, Any]:
        """Writes `settings` as the folder's project file, runs the stage with this Python, and returns the report."""
        for suite in settings["suites"].values():
            suite["python"] = sys.executable
        (folder / "ci-run.yml").write_text(json.dumps(settings, indent=2))
        return self._call_ci_run(name, folder, "run", "--stage", stage, "--out", str(self.out / name))

    def self_test(self) -> str:
        self.machine = self._call_ci_run("machine", HERE, "machine", "--check")
        checks = self.machine["checks"]
        failures = [f"{check['name']}: {check['detail']}" for check in checks if check["result"] == "failed"]
        if failures:
            raise Failed("; ".join(failures))
        passed = sum(check["result"] == "passed" for check in checks)
        return f"{passed} of {len(checks)} checks apply to {checks[0]['detail']}"

    def engine_stage(self, name: str) -> str:
        report = self._run_stage(name, HERE / "engine-project", engine_settings(), name)
        # Every test must pass. A skipped test could mean that the engine found no GPU.
        if report["verdict"] != "passed" or list(report["totals"]) != ["passed"]:
            raise Failed(f"{report['verdict']}, with {report['totals']}; see {name}/report.html")
        return f"{report['totals']['passed']} tests passed"

    def sticky_error(self) -> str:
        """Checks that ci-run replaces a worker after a CUDA error that makes all its later CUDA calls fail."""
        self._expect_sticky_outcomes("sticky-error", ["passed", "failed", "passed"])
        # With restarts turned off, the next test must fail too. Otherwise the error was not sticky and proves nothing.
        self._expect_sticky_outcomes("sticky-error-control", ["passed", "failed", "failed"], restart_on=[])
        return "an illegal address failed one test; with no new worker it failed the next too"

    def _expect_sticky_outcomes(self, name: str, expected: list[str], **suite_settings: Any) -> None:
        suite = {"runner": "pytest", "root": "tests", **suite_settings}
        settings = {"version": 1, "suites": {"cuda": suite}, "stages": {"Sticky": {"device": "*"}}}
        report = self._run_stage(name, HERE / "sticky-project", settings, "Sticky")
        outcomes = {test["id"].rpartition("::")[2]: test["outcome"] for test in report["tests"]}
        if [outcomes.get(test) for test in STICKY_TESTS] != expected:
            raise Failed(f"expected {expected}, found {outcomes}; see {name}/report.html")


def engine_settings() -> dict[str, Any]:
    return dict(json.loads((HERE / "engine-project/settings.json").read_text()))


def run_step(name: str, step: Callable[[], str]) -> dict[str, Any]:
    """Prints the step's line, and returns its entry for result.json."""
    began = time.monotonic()
    try:
        detail = step()
        result = "passed"
    except Failed as failure:
        detail = str(failure)
        result = "failed"
    seconds = round(time.monotonic() - began, 1)
    print(f"{result.upper():<8}{name:<26}{seconds:>6} s  {detail}", flush=True)
    return {"name": name, "result": result, "detail": detail, "duration_s": seconds}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE / "results", help="for logs, reports and result.json")
    checker = Checker(parser.parse_args().out.resolve())
    checker.out.mkdir(parents=True, exist_ok=True)

    results = []
    results.append(run_step("machine --check", checker.self_test))
    results.append(run_step("sticky error", checker.sticky_error))
    for stage in engine_settings()["stages"]:
        results.append(run_step(stage, partial(checker.engine_stage, stage)))

    if "stand-in" in checker.machine.get("origin", ""):
        print("This was a stand-in driver, and no real GPU.")
    (checker.out / "result.json").write_text(json.dumps({"steps": results, "machine": checker.machine}, indent=2))
    print(f"Logs and reports: {checker.out}")
    any_failed = any(result["result"] == "failed" for result in results)
    return 1 if any_failed else 0


if __name__ == "__main__":
    sys.exit(main())
