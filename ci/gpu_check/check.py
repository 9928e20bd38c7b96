"""Tries ci-run and its engine on this machine's GPU. Needs Python 3.9 or later, and no network."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TIME_FOR_ALL_S = 460
STICKY_TESTS = ["test_before", "test_illegal_address", "test_after"]


class Failed(Exception):
    pass


class Checker:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.machine: dict[str, Any] = {}
        self._deadline = time.monotonic() + TIME_FOR_ALL_S
        self._env = {**os.environ, "PYTHONPATH": str(HERE / "packages"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def _call(self, name: str, folder: Path, *words: str) -> dict[str, Any]:
        """Returns what ci-run printed as JSON. The rest of its output goes to a log."""
        with (self.out / f"{name}.log").open("w") as log:
            command = [str(HERE / "ci-run"), *words, "--json"]
            process = subprocess.Popen(command, cwd=folder, env=self._env, stdout=subprocess.PIPE, stderr=log)
            try:
                printed, _ = process.communicate(timeout=max(0, self._deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.terminate()
                process.communicate()
                raise Failed(f"the time for all checks ran out; see {name}.log") from None
        if not printed:
            raise Failed(f"ci-run ended with status {process.returncode}; see {name}.log")
        return dict(json.loads(printed))

    def _run(self, name: str, folder: Path, settings: dict[str, Any], stage: str) -> dict[str, Any]:
        for suite in settings["suites"].values():
            suite["python"] = sys.executable
        (folder / "ci-run.yml").write_text(json.dumps(settings, indent=2))
        return self._call(name, folder, "run", "--stage", stage, "--out", str(self.out / name))

    def self_test(self) -> str:
        self.machine = self._call("machine", HERE, "machine", "--check")
        checks = self.machine["checks"]
        failures = [f"{check['name']}: {check['detail']}" for check in checks if check["result"] == "failed"]
        if failures:
            raise Failed("; ".join(failures))
        passed = sum(check["result"] == "passed" for check in checks)
        return f"{passed} of {len(checks)} checks apply to {checks[0]['detail']}"

    def stage(self, name: str) -> str:
        report = self._run(name, HERE / "engine-project", engine_settings(), name)
        if report["verdict"] != "passed" or list(report["totals"]) != ["passed"]:
            raise Failed(f"{report['verdict']}, with {report['totals']}; see {name}/report.html")
        return f"{report['totals']['passed']} tests passed"

    def sticky_error(self) -> str:
        # Without a new worker the error must spread, or it was not sticky and shows nothing.
        cases: list[tuple[str, dict[str, Any], list[str]]] = [
            ("sticky-error", {}, ["passed", "failed", "passed"]),
            ("sticky-error-control", {"restart_on": []}, ["passed", "failed", "failed"]),
        ]
        for name, keys, expected in cases:
            suite = {"runner": "pytest", "root": "tests", **keys}
            settings = {"version": 1, "suites": {"cuda": suite}, "stages": {"Sticky": {"device": "*"}}}
            rows = self._run(name, HERE / "sticky-project", settings, "Sticky")["tests"]
            by_name = {row["id"].rpartition("::")[2]: row["outcome"] for row in rows}
            if [by_name.get(test) for test in STICKY_TESTS] != expected:
                raise Failed(f"expected {expected}, found {by_name}; see {name}/report.html")
        return "an illegal address failed one test; with no new worker it failed the next too"


def engine_settings() -> dict[str, Any]:
    return dict(json.loads((HERE / "engine-project/settings.json").read_text()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE / "results", help="for logs, reports and result.json")
    checker = Checker(parser.parse_args().out.resolve())
    checker.out.mkdir(parents=True, exist_ok=True)
    steps: dict[str, Any] = {"machine --check": checker.self_test, "sticky error": checker.sticky_error}
    for stage in engine_settings()["stages"]:
        steps[stage] = lambda stage=stage: checker.stage(stage)

    results = []
    for name, step in steps.items():
        began = time.monotonic()
        try:
            result, detail = "passed", step()
        except Failed as failure:
            result, detail = "failed", str(failure)
        seconds = round(time.monotonic() - began, 1)
        print(f"{result.upper():<8}{name:<26}{seconds:>6} s  {detail}", flush=True)
        results.append({"name": name, "result": result, "detail": detail, "duration_s": seconds})

    if "stand-in" in checker.machine.get("origin", ""):
        print("This was a stand-in driver, and no real GPU.")
    (checker.out / "result.json").write_text(json.dumps({"steps": results, "machine": checker.machine}, indent=2))
    print(f"Logs and reports: {checker.out}")
    return int(any(result["result"] == "failed" for result in results))


if __name__ == "__main__":
    sys.exit(main())
