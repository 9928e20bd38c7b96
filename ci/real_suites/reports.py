"""Reads the reports that pytest and its plugins write, and keeps only the parts that do not vary between runs."""

from __future__ import annotations

import html
import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from .install import Installed

# The name and outcome of each test, spelled as the report spells them.
Tests = list[tuple[str, str]]


def coverage_data(installed: Installed, checkout: Path) -> str:
    command = [str(installed.python), "-m", "coverage", "json", "--quiet", "--fail-under=0", "-o", "-"]
    completed = subprocess.run(command, cwd=checkout, env=installed.variables(checkout), capture_output=True, text=True)
    if completed.returncode:
        raise ValueError(completed.stdout + completed.stderr)
    totals = json.loads(completed.stdout)["totals"]
    lines = f"{totals['covered_lines']} of {totals['num_statements']} lines"
    branches = f"{totals.get('covered_branches', 0)} of {totals.get('num_branches', 0)} branches"
    return f"{lines}, {branches}"


def coverage_xml(path: Path) -> str:
    totals = ElementTree.parse(path).getroot().attrib
    lines = f"{totals['lines-covered']} of {totals['lines-valid']} lines"
    branches = f"{totals['branches-covered']} of {totals['branches-valid']} branches"
    return f"{lines}, {branches}"


def junit(path: Path) -> Tests:
    tests = []
    for case in ElementTree.parse(path).iter("testcase"):
        endings = [child.tag for child in case if child.tag in ("failure", "error", "skipped")]
        name = f"{case.get('classname')}.{case.get('name')}"
        outcome = "+".join(endings) or "passed"
        tests.append((name, outcome))
    return tests


def html_report(path: Path) -> Tests:
    # pytest-html keeps its results as JSON in this attribute.
    attribute = path.read_text().split('data-jsonblob="')[1].partition('"')[0]
    results_by_name = json.loads(html.unescape(attribute))["tests"]
    tests = []
    for name, results in results_by_name.items():
        for result in results:
            tests.append((name, result["result"].lower()))
    return tests


def json_report(path: Path) -> Tests:
    return [(test["nodeid"], test["outcome"]) for test in json.loads(path.read_text())["tests"]]


def ctrf(path: Path) -> Tests:
    return [(test["name"], test["status"]) for test in json.loads(path.read_text())["results"]["tests"]]


def benchmarks(path: Path) -> Tests:
    return [(test["fullname"], "measured") for test in json.loads(path.read_text())["benchmarks"]]


def split_durations(path: Path) -> Tests:
    return [(name, "timed") for name in json.loads(path.read_text())]


def allure(folder: Path) -> Tests:
    tests = []
    for path in folder.glob("*-result.json"):
        result = json.loads(path.read_text())
        name = f"{result.get('fullName')} {result['name']}"
        tests.append((name, result.get("status", "unknown")))
    return tests


# The keys are the file names that the options in catalog.py give to these reports.
TEST_READERS: dict[str, Callable[[Path], Tests]] = {
    "junit.xml": junit,
    "report.html": html_report,
    "report.json": json_report,
    "ctrf.json": ctrf,
    "benchmarks.json": benchmarks,
    ".test_durations": split_durations,
}
