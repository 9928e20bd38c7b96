"""report.html, opened from disk in headless Chromium."""

import shlex

import pytest
from links import linked_file
from pipelines import configure_stages, run_pipeline
from playwright.sync_api import expect
from wayward import server

# The group keeps these tests in one xdist worker, so that they share one browser.
pytestmark = pytest.mark.xdist_group("page")


@pytest.mark.usefixtures("with_wayward")
def test_failures_come_first_grouped_by_cause_and_with_all_that_explains_them(project, open_report):
    project.write(
        "tests/test_a.py",
        """
        from helpers import *
        def test_fine(): pass
        def test_small(): raise MemoryError("tried 20 MiB")
        def test_large(): raise MemoryError("tried 1.5 GiB")
        def test_fatal():
            print("about to ask")
            get("/die")
        """,
    )
    project.configure(servers={"api": server()})

    page = open_report(project.run("--retries", 1, code=1).folder)

    assert page.locator("h2").first.inner_text() == "Failures"
    memory_card, fatal_card = page.locator("#failures .card").all()
    expect(memory_card).to_contain_text("2 tests")

    fatal_card.get_by_text("test_a.py::test_fatal").click()
    for text in "about to ask", "Log of server api", "told to die", "Attempt 2":
        expect(fatal_card).to_contain_text(text)
    assert linked_file(fatal_card.get_by_role("link", name=".log").first).is_file()

    # The command on the card repeats the failure.
    program, *args = shlex.split(fatal_card.get_by_text("ci-run repro").inner_text())
    assert program == "ci-run"
    assert "test_fatal" in project.call(*args, code=1).stdout

    timeline_kinds = page.locator("[data-kind]").evaluate_all("paths => paths.map(path => path.dataset.kind)")
    assert {"server", "setup", "retry"} <= set(timeline_kinds)


def test_markup_in_ids_and_output_is_shown_as_text(project, open_report):
    markup = "</script><img src=x onerror=document.title=1>"
    project.write(
        "tests/test_a.py",
        f"""
        import pytest
        @pytest.mark.parametrize("text", [{markup!r}])
        def test_markup(text):
            print("<!-- @@data@@", text)
            pytest.fail(text)
        """,
    )

    page = open_report(project.run(code=1).folder)

    expect(page.locator("#failures pre")).to_contain_text(f"<!-- @@data@@ {markup}")
    expect(page.locator("#tests")).to_contain_text(f"test_markup[{markup}]")
    assert page.title() == "Unit: failed"
    assert page.locator("img").count() == 0


def test_the_keyboard_can_search_filter_and_walk_the_timeline(project, open_report):
    project.listing(project.passing(120))
    project.write("waives.txt", "test_a.py::test_07 SKIP (https://example.com/bugs/7,https://example.com/bugs/8.)\n")
    page = open_report(project.run("--simulate-gpus", "B200:1").folder)
    links = page.locator("#waivers a").evaluate_all("links => links.map(link => link.href)")
    assert links == ["https://example.com/bugs/7", "https://example.com/bugs/8"]
    expect(page.locator("header")).to_contain_text("simulated")
    expect(page.locator("#tests tbody tr")).to_have_count(100)

    # The slash moves the focus to the search box.
    page.keyboard.press("/")
    page.keyboard.type("TEST_0")
    expect(page.locator("#count")).to_have_text("10 tests")

    # The next control filters by outcome, and its last choice is `waived`.
    page.keyboard.press("Tab")
    page.keyboard.press("End")
    expect(page.locator("#tests tbody")).to_contain_text("test_07")
    expect(page.locator("#count")).to_have_text("1 test")

    # The arrow keys move along a part's row of the timeline.
    page.get_by_role("group", name="part0").focus()
    expect(page.locator(".readout")).to_contain_text("collection")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".readout")).not_to_contain_text("collection")


def test_the_page_follows_the_systems_colour_scheme(project, open_report):
    project.passing(1)
    page = open_report(project.run().folder)

    def is_dark(css_property):
        colour = page.evaluate("name => getComputedStyle(document.body)[name]", css_property)
        red = int(colour.removeprefix("rgb(").split(",")[0])
        return red < 128

    page.emulate_media(color_scheme="light")
    assert not is_dark("backgroundColor")
    assert is_dark("color")

    page.emulate_media(color_scheme="dark")
    assert is_dark("backgroundColor")
    assert not is_dark("color")


def test_a_benchmark_is_plotted_against_its_baseline(project, open_report):
    project.configure(perf={"samples": 2})
    project.write("tests/test_a.py", "def test_step(record_metric): record_metric('step', 10, unit='ms')")
    project.call("perf", "accept", project.run().folder)
    project.write("tests/test_a.py", "def test_step(record_metric): record_metric('step', 15.0, unit='ms')")

    page = open_report(project.run(code=1).folder)

    expect(page.locator("#failures")).to_contain_text("Sample 2")
    expect(page.locator("#failures")).not_to_contain_text("ttempt")
    benchmarks = page.locator("#benchmarks")

    for text in "regressed", "10 ms", "15 ms", "+50.0%":
        expect(benchmarks).to_contain_text(text)
    # The plot has a dot for each of the baseline's two samples, and then for each of the run's.
    baseline_x, _, run_x, _ = benchmarks.locator("circle").evaluate_all("dots => dots.map(dot => dot.cx.baseVal.value)")
    assert baseline_x < run_x
    page.set_viewport_size({"width": 375, "height": 700})
    assert benchmarks.locator(".table").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_a_pipeline_has_one_page_that_links_to_its_stages(project, open_report):
    project.write("tests/hub.py", "def load(): raise OSError('no weights')")
    for name in "ab":
        project.write(f"tests/test_{name}.py", "import hub\ndef test_it(): hub.load()")
    configure_stages(project, A={"gpu": "B200"}, B={"gpu": "B200"})

    page = open_report(run_pipeline(project, "--simulate-gpus", "B200:1", "--disable-fail-fast", code=1))

    expect(page.locator("#failures .card")).to_have_count(1)
    expect(page.locator("#failures")).to_contain_text("2 tests")
    expect(page.locator("#timeline")).to_contain_text("GPU minutes")
    assert linked_file(page.locator("#failures").get_by_role("link", name="worker-1.log")).is_file()
    page.locator("#stages").get_by_role("link", name="B-1").click()
    expect(page).to_have_title("B-1: failed")
    page.get_by_role("link", name="Pipeline").click()
    expect(page).to_have_title("Pipeline of 2 stages: failed")


def test_merge_writes_one_page_for_all_parts(project, open_report):
    project.passing(4)
    folders = [project.run("--parts", 2, "--part", part).folder for part in range(2)]

    page = open_report(project.merge(folders[0] / "plan.json", *folders).folder)

    expect(page.locator("header")).to_contain_text("4 passed")
    expect(page.locator("#timeline").get_by_role("group")).to_have_count(2)


def test_a_failed_setup_shows_the_end_of_its_output(project, open_report):
    project.passing(1)
    # The shell computes the 42, so that the page's copy of the command does not contain it.
    project.configure(suite={"setup": [["sh", "-c", "seq 1000; echo no $((2 * 21)) >&2; exit 3"]]})

    page = open_report(project.run(code=1).folder)

    expect(page.locator("#failures pre")).to_contain_text("1000\nno 42")


def test_errors_whose_messages_begin_with_a_newline_are_not_grouped_together(project, open_report):
    project.write(
        "tests/test_a.py",
        r"""
        def test_oom(): raise OSError("\noom")
        def test_nccl(): raise OSError("\nnccl")
        """,
    )

    page = open_report(project.run(code=1).folder)

    expect(page.locator("#failures .card")).to_contain_text(["OSError: oom", "OSError: nccl"])


def test_a_commands_cases_are_listed_as_text_with_the_failed_first(project, open_report):
    cases = "<testcase name='good'/><testcase name='&lt;b>bad'><failure message='why'>the trace</failure></testcase>"
    project.write("made.xml", f"<testsuite>{cases}</testsuite>")
    command = {"run": ["cp", "made.xml", "out.xml"], "junit": "out.xml"}
    project.configure(suites={"e2e": {"runner": "command", "commands": {"kernels": command}}})

    page = open_report(project.run(code=1).folder)

    rows = page.locator("#failures tbody tr")
    expect(rows.locator("code")).to_have_text(["<b>bad", "good"])
    rows.first.locator("summary").click()
    expect(rows.first.locator("pre")).to_have_text("the trace")
