"""How long report.html takes to open."""

from __future__ import annotations

import shutil
import subprocess
import time

from measure import ROOT, Bench, Failed, Row, pytest_project, timed
from playwright.sync_api import sync_playwright

FILE = """
import pytest

@pytest.mark.parametrize("n", range(100))
def test_case(n):
    print("a line of output\\n" * 20)
    assert n
"""
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def page(bench: Bench) -> Row:
    timed(ROOT, ["ci/setup-chromium"])
    project = pytest_project(bench.scratch / "many", {f"test_{number}.py": FILE for number in range(500)})
    subprocess.run(bench.command("--parts", "2"), cwd=project, capture_output=True)
    bench.check(49_500)
    file, seconds = bench.scratch / "out/report.html", []
    with sync_playwright() as playwright:
        for _ in range(bench.rounds):
            with playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser:
                tab = browser.new_page()
                began = time.monotonic()
                tab.goto(file.as_uri())
                tab.evaluate(PAINTED)
                seconds.append(time.monotonic() - began)
                if tab.inner_text("#count") != "50,000 tests":
                    raise Failed("the page does not hold every test")
    ours = f"{max(seconds):.2f} s, {file.stat().st_size / 2**20:.1f} MiB"
    return Row("Opening the page of 50,000 tests, 500 of them failed", "under 2 s", ours, "", max(seconds) < 2)
