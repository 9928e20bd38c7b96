"""Finding one's way on the page: its top, its addresses, its timeline under a finger, and its files."""

import re

import pytest
from links import linked_file
from pipelines import WAITS_FOR_FLAG, configure_stages, run_pipeline
from playwright.sync_api import expect
from triaging import commit

pytestmark = pytest.mark.xdist_group("page")

PHONE = {"width": 375, "height": 700}
MANY_FAILURES = """
    import pytest
    @pytest.mark.parametrize("n", range(30))
    def test_case(n): assert print(f"output of {n}.")
    def test_fine(): pass
"""


def test_the_top_names_the_failed_stage_its_causes_and_their_labels(project, open_report):
    project.write("tests/test_a.py", WAITS_FOR_FLAG)
    project.write("tests/test_z.py", "def test_it(): assert False")
    configure_stages(project, A={}, Z={})
    base = commit(project)

    page = open_report(run_pipeline(project, "--triage", "--base", base, code=1))

    header = page.locator("header")
    expect(header).to_contain_text("1 stage failed:Z-11 stopped by fail-fast")
    expect(header).to_contain_text("1 cause in 1 failed testbroken on base")
    expect(page.locator("#stages tbody tr").first).to_contain_text("Z-1")
    expect(page.locator("#failures")).to_contain_text("on the base, in the same way")


def test_an_address_leads_to_one_failure(project, open_report):
    project.write("tests/test_a.py", MANY_FAILURES)
    folder = project.run(code=1).folder
    page = open_report(folder)
    page.locator("#failures").get_by_role("button", name="Show more").click()
    page.locator("#failures").get_by_text("test_case[17]").click()
    expect(page).to_have_url(re.compile("#test="))

    other = open_report(folder, "#" + page.url.split("#")[1])

    expect(other.locator("#failures pre", has_text="output of 17.")).to_be_in_viewport()


def test_reload_and_back_keep_the_search_the_filters_and_what_was_open(project, open_report):
    project.write("tests/test_a.py", MANY_FAILURES)
    page = open_report(project.run(code=1).folder)
    page.locator("#search").fill("case[2")
    page.locator("#outcome").select_option("failed")
    page.locator("#files summary").click()
    page.locator("#failures").get_by_text("test_case[3]").click()
    expect(page).to_have_url(re.compile("test="))

    def expect_the_same_view():
        expect(page.locator("#search")).to_have_value("case[2")
        expect(page.locator("#outcome")).to_have_value("failed")
        expect(page.locator("#count")).to_have_text("11 tests")
        expect(page.locator("#files")).to_contain_text("junit.xml")
        expect(page.locator("#failures")).to_contain_text("output of 3.")

    page.reload()
    expect_the_same_view()
    page.locator("nav").get_by_text("Timeline").click()
    expect_the_same_view()
    page.locator("#failures").get_by_role("link", name="Address of this test").first.click()
    expect(page.locator("#search")).to_have_value("")
    page.go_back()
    expect_the_same_view()
    page.goto("about:blank")
    page.go_back()
    expect_the_same_view()


def test_a_crashs_stack_opens_at_the_users_frame(project, open_report):
    project.write(
        "tests/test_a.py",
        """
        import os
        def descend(depth): descend(depth - 1) if depth else crash()
        def crash(): os.abort()
        def test_it():
            print("noise\\n" * 200)
            descend(60)
        """,
    )

    page = open_report(project.run(code=1).folder)

    expect(page.locator("#failures mark")).to_contain_text("line 3 in crash")
    expect(page.locator("#failures mark")).to_be_in_viewport()


def test_on_a_phone_parts_can_be_told_apart_and_a_tap_describes_what_is_under_it(project, open_report):
    project.write("tests/test_a.py", "import time\ndef test_quick(): pass\ndef test_slow(): time.sleep(3)\n")
    name = "B200-4_GPUs-PyTorch-Post-Merge"
    project.configure(stages={name: {"gpu": "B200", "parts": 2}})
    page = open_report(run_pipeline(project, "--simulate-gpus", "B200:2", "--no-steal"))
    page.set_viewport_size(PHONE)

    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    readouts = []
    for part in "part0", "part1":
        lane = page.get_by_role("group", name=part)
        assert lane.locator("span").evaluate("label => label.scrollWidth <= label.clientWidth")
        bar = lane.locator("svg")
        bar.tap(position={"x": bar.bounding_box()["width"] * 0.8, "y": 5})
        readouts.append(page.locator(".readout").inner_text())
    assert sum("test_slow" in readout for readout in readouts) == 1
    assert not any("test_quick" in readout for readout in readouts)


def test_artifacts_are_tied_to_their_tests_and_a_flood_is_counted(project, open_report):
    project.write(
        "tests/test_a.py",
        """
        import os, pathlib
        FOLDER = pathlib.Path(os.environ["CI_RUN_ARTIFACTS"])
        def test_plots(): (FOLDER / "a:plot.txt").write_text("x")
        def test_floods():
            for number in range(600): (FOLDER / f"frame{number}").write_text("x")
        def test_dumps():
            (FOLDER / "z.txt").write_text("x")
            assert False
        """,
    )

    page = open_report(project.run(code=1).folder)

    assert linked_file(page.locator("#failures").get_by_role("link", name="z.txt")).is_file()
    expect(page.locator("#failures")).not_to_contain_text("frame")
    page.locator("#files summary").click()
    expect(page.locator("#files")).to_contain_text(re.compile(r"Not listed: 10\d more files in part0/"))
    expect(page.locator("#files p", has_text="a_plot.txt")).to_contain_text("from test_a.py::test_plots")
