"""Reads what does not vary between runs from the reports that pytest and its plugins write."""

from __future__ import annotations

import html
import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from .install import Installed

# Each test's name and outcome, in the report's own words.
Tests = list[tuple[str, str]]


def coverage_data(installed: Installed, checkout: Path) -> str:
    command = [str(installed.python), "-m", "coverage", "json", "--quiet", "--fail-under=0", "-o", "-"]
    ended = subprocess.run(command, cwd=checkout, env=installed.variables(checkout), capture_output=True, text=True)
    if ended.returncode:
        raise ValueError(ended.stdout + ended.stderr)
    totals = json.loads(ended.stdout)["totals"]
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
        tests.append((f"{case.get('classname')}.{case.get('name')}", "+".join(endings) or "passed"))
    return tests


def html_report(path: Path) -> Tests:
    # pytest-html keeps its results as JSON in this attribute.
    attribute = path.read_text().split('data-jsonblob="')[1].partition('"')[0]
    tests = json.loads(html.unescape(attribute))["tests"]
    return [(name, result["result"].lower()) for name, results in tests.items() for result in results]


def json_report(path: Path) -> Tests:
    return [(test["nodeid"], test["outcome"]) for test in json.loads(path.read_text())["tests"]]


def ctrf(path: Path) -> Tests:
    return [(test["name"], test["status"]) for test in json.loads(path.read_text())["results"]["tests"]]


def benchmarks(path: Path) -> Tests:
    return [(test["fullname"], "measured") for test in json.loads(path.read_text())["benchmarks"]]


def split_durations(path: Path) -> Tests:
    return [(name, "timed") for name in json.loads(path.read_text())]


def allure(folder: Path) -> Tests:
    results = [json.loads(path.read_text()) for path in folder.glob("*-result.json")]
    return [(f"{result.get('fullName')} {result['name']}", result.get("status", "unknown")) for result in results]


# By the file names that the options in catalog.py give.
TEST_READERS: dict[str, Callable[[Path], Tests]] = {
    "junit.xml": junit,
    "report.html": html_report,
    "report.json": json_report,
    "ctrf.json": ctrf,
    "benchmarks.json": benchmarks,
    ".test_durations": split_durations,
}
