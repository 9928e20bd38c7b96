"""report.html, opened from disk in headless Chromium."""

import json
import os
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from playwright.sync_api import expect, sync_playwright
from wayward import server

# One browser serves them all.
pytestmark = pytest.mark.xdist_group("page")

MARKUP = "</script><img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI_RUN_REQUIRE_ALL") == "1" else pytest.skip)("no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser):
    """Opens a run's page. It may raise no error, and load nothing but itself."""
    errors, requests = [], []
    with browser.new_context(offline=True) as context:

        def show(folder):
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: requests.append(request.url))
            page.goto((folder / "report.html").as_uri())
            return page

        yield show
    assert not errors and all(url.endswith("/report.html") for url in requests)


def target(link):
    return Path(unquote(urlparse(link.evaluate("link => link.href")).path))


def test_failures_come_first_with_all_that_explains_them(machine, show):
    tests = """
        from helpers import *
        def test_fine(): pass
        def test_small(): raise MemoryError("tried 20 MiB")
        def test_large(): raise MemoryError("tried 1.5 GiB")
        def test_fatal():
            print("about to ask")
            get("/die")
    """
    machine.write("tests/test_a.py", tests)
    machine.configure(servers={"api": server()})
    page = show(machine.run("--retries", 1, code=1).folder)
    assert page.locator("h2").first.inner_text() == "Failures"
    shared, alone = page.locator("#failures .card").all()
    expect(shared).to_contain_text("2 tests")
    alone.get_by_text("test_a.py::test_fatal").click()
    for text in "about to ask", "Log of server api", "told to die", "Attempt 2":
        expect(alone).to_contain_text(text)
    assert target(alone.get_by_role("link").first).is_file()
    program, *args = shlex.split(alone.get_by_text("ci-run repro").inner_text())
    assert program == "ci-run" and "test_fatal" in machine.call(*args, code=1).stdout
    drawn = page.locator("[data-kind]").evaluate_all("paths => paths.map(path => path.dataset.kind)")
    assert {"server", "setup", "retry"} <= set(drawn)


def test_users_text_stays_text(project, show):
    tests = f"""
        import pytest
        @pytest.mark.parametrize("text", [{MARKUP!r}])
        def test_markup(text):
            print("<!-- @@data@@", text)
            pytest.fail(text)
    """
    project.write("tests/test_a.py", tests)
    page = show(project.run(code=1).folder)
    expect(page.locator("#failures pre")).to_contain_text(f"<!-- @@data@@ {MARKUP}")
    expect(page.locator("#tests")).to_contain_text(f"test_markup[{MARKUP}]")
    assert page.title() == "Unit: failed" and page.locator("img").count() == 0


def test_the_keyboard_searches_filters_and_walks_the_timeline(project, show):
    project.listing(project.passing(120))
    project.write("waives.txt", "test_a.py::test_07 SKIP (https://example.com/bugs/7)\n")
    page = show(project.run("--simulate-gpus", "B200:1").folder)
    expect(page.locator("#waivers")).to_contain_text("example.com/bugs/7")
    expect(page.locator("header")).to_contain_text("simulated")
    expect(page.locator("#tests tbody tr")).to_have_count(100)
    page.keyboard.press("/")
    page.keyboard.type("TEST_0")
    expect(page.locator("#count")).to_have_text("10 tests")
    page.keyboard.press("Tab")
    page.keyboard.press("End")
    expect(page.locator("#tests tbody")).to_contain_text("test_07")
    expect(page.locator("#count")).to_have_text("1 test")
    page.get_by_role("group", name="part0").focus()
    expect(page.locator(".readout")).to_contain_text("collection")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".readout")).not_to_contain_text("collection")


def test_it_follows_the_systems_colours(project, show):
    project.passing(1)
    page = show(project.run().folder)
    for scheme, is_dark in ("light", False), ("dark", True):
        page.emulate_media(color_scheme=scheme)
        reds = page.evaluate(
            "['backgroundColor', 'color'].map(key => parseInt(getComputedStyle(document.body)[key].slice(4)))"
        )
        assert [red < 128 for red in reds] == [is_dark, not is_dark]


def test_a_benchmark_is_plotted_against_its_baseline(project, show):
    project.configure(perf={"samples": 2})
    project.write("tests/test_a.py", "def test_step(record_metric): record_metric('step', 10, unit='ms')")
    project.call("perf", "accept", project.run().folder)
    project.write("tests/test_a.py", "def test_step(record_metric): record_metric('step', 15.0, unit='ms')")
    benchmarks = show(project.run(code=1).folder).locator("#benchmarks")
    for text in "regressed", "10 ms", "15 ms", "+50.0%":
        expect(benchmarks).to_contain_text(text)
    base, _, now, _ = benchmarks.locator("circle").evaluate_all("dots => dots.map(dot => dot.cx.baseVal.value)")
    assert base < now


def test_a_pipeline_has_one_page_that_leads_to_its_stages(project, show):
    for name in "ab":
        project.write(f"tests/test_{name}.py", "def test_it(): raise OSError('no weights')")
    lists = {name: [{"condition": {}, "tests": [f"test_{name}.py"]}] for name in "ab"}
    project.write("test-db/all.yml", json.dumps({"version": "0.0.1", **lists}))
    project.configure(stages={name.upper(): {"context": name, "gpu": "B200"} for name in "ab"})
    folder = project.run("--simulate-gpus", "B200:1", "--disable-fail-fast", verb="pipeline", code=1).folder
    page = show(folder)
    expect(page.locator("#failures .card")).to_have_count(1)
    expect(page.locator("#failures")).to_contain_text("2 tests")
    expect(page.locator("#timeline")).to_contain_text("GPU minutes")
    assert target(page.locator("#failures a").first).is_file()
    page.locator("#stages").get_by_role("link", name="B-1").click()
    expect(page).to_have_title("B-1: failed")


def test_merge_writes_one_for_all_parts(project, show):
    project.passing(4)
    parts = [project.run("--parts", 2, "--part", part).folder for part in range(2)]
    page = show(project.run("--plan", parts[0] / "plan.json", *parts, verb="merge").folder)
    expect(page.locator("header")).to_contain_text("4 passed")
    expect(page.locator("#timeline").get_by_role("group")).to_have_count(2)


def test_a_failed_setup_shows_its_last_words(project, show):
    project.passing(1)
    project.configure(suite={"setup": [["sh", "-c", "seq 1000; echo no $((2 * 21)) >&2; exit 3"]]})
    expect(show(project.run(code=1).folder).locator("#failures pre")).to_contain_text("1000\nno 42")


def test_messages_that_begin_with_a_newline_keep_their_cause(project, show):
    project.write(
        "tests/test_a.py", "".join(f"def test_{why}(): raise OSError('\\n{why}')\n" for why in ("oom", "nccl"))
    )
    cards = show(project.run(code=1).folder).locator("#failures .card")
    expect(cards).to_contain_text(["OSError: oom", "OSError: nccl"])
