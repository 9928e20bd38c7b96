"""Measures how long a large report.html takes to open in a browser."""

from __future__ import annotations

import shutil
import subprocess
import time
from pathlib import Path

from measure import ROOT, Bench, Failed, Row, pytest_project, timed
from playwright.sync_api import Playwright, sync_playwright

# The first of each file's hundred tests fails.
TEST_FILE = """
import pytest

@pytest.mark.parametrize("n", range(100))
def test_case(n):
    print("a line of output\\n" * 20)
    assert n
"""
# The second animation frame begins only after the first one has been painted.
WAIT_FOR_PAINT = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def seconds_to_open(playwright: Playwright, report: Path) -> float:
    with playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        tab = browser.new_page()
        began = time.monotonic()
        tab.goto(report.as_uri())
        tab.evaluate(WAIT_FOR_PAINT)
        seconds = time.monotonic() - began
        if tab.inner_text("#count") != "50,000 tests":
            raise Failed("the page does not hold every test")
    return seconds


def page(bench: Bench) -> Row:
    timed(ROOT, ["ci/setup-debian-packages"])
    files = {f"test_{number}.py": TEST_FILE for number in range(500)}
    project = pytest_project(bench.scratch / "many", files)
    # This run is red on purpose, so its exit code is ignored.
    subprocess.run(bench.command("--parts", "2"), cwd=project, capture_output=True)
    bench.require_passed(49_500)

    report = bench.out / "report.html"
    with sync_playwright() as playwright:
        slowest = max(seconds_to_open(playwright, report) for _ in range(bench.rounds))
    return Row(
        work="Opening the page of 50,000 tests, 500 of them failed",
        target="under 2 s",
        result=f"{slowest:.2f} s, {report.stat().st_size / 2**20:.1f} MiB",
        comparison="",
        holds=slowest < 2,
    )
