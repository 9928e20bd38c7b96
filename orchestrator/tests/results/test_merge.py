"""`ci-run merge` joins the results of parts that ran separately, and is red unless they cover the whole plan."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from scratch import eventually, read_json


@pytest.fixture
def plan(project):
    """A saved plan of four passing tests in two parts."""
    project.passing(4)
    return project.save_plan("--stage", "Unit", "--parts", 2)


@pytest.fixture
def folders(project, plan):
    """The results of both parts of that plan."""
    return [project.run_part(plan, part) for part in range(2)]


def test_downloaded_parts_merge_into_a_whole_run_folder_without_a_project(project, plan, folders, tmp_path):
    downloads = tmp_path / "downloads"
    shutil.copytree(folders[0], downloads / "whole run")
    shutil.copytree(folders[1] / "part1", downloads / "part alone")

    merged = project.merge(plan, downloads, "--json", cwd=tmp_path)
    merged_again = project.merge(plan, merged.folder, "--json", cwd=tmp_path)

    for result in merged, merged_again:
        assert list(result.outcomes.values()) == ["passed"] * 4
        assert json.loads(result.stdout) == result.report
        assert read_json(result.folder / "plan.json")["id"] == result.report["plan_id"]


def test_the_output_folder_may_be_one_of_the_inputs_repeatedly(project, plan, folders):
    for _ in range(2):
        output = project.call("merge", "--plan", plan, *folders, "--out", folders[1])
        assert output.stdout.endswith("4 passed, 0 failed, 0 skipped\n")


def test_merge_never_overwrites_the_results_of_another_run(project, plan, folders):
    other_folder = project.run_part(plan, 0)
    journal = other_folder / "part0/journal.jsonl"
    journal_before = journal.read_bytes()

    output = project.call("merge", "--plan", plan, *folders, "--out", other_folder, code=2)

    assert "would overwrite" in output.stderr
    assert journal.read_bytes() == journal_before


def test_a_part_that_is_missing_repeated_or_from_another_plan_is_red_and_named(project, plan, folders):
    first, second = folders
    from_another_plan = project.run("--stage", "Unit", "--parts", 3, "--part", 1).folder

    def assert_merge_is_red(inputs, faults, tests_not_run):
        merged = project.merge(plan, *inputs, code=1)
        assert merged.faults == faults
        assert f"FAULT {faults[0]} (part1)" in merged.stdout
        assert list(merged.outcomes.values()).count("not_run") == tests_not_run
        assert ElementTree.fromstring(merged.junit).get("errors") != "0"

    assert_merge_is_red([first, "never-uploaded"], ["missing-part", "no-results"], tests_not_run=2)
    assert_merge_is_red([first, second, second], ["repeated-part"], tests_not_run=0)
    assert_merge_is_red([first, from_another_plan], ["foreign-part", "missing-part"], tests_not_run=2)


def test_a_damaged_journal_is_red(project, plan, folders):
    journal = folders[1] / "part1/journal.jsonl"
    journal.write_text(journal.read_text().replace("\n", "\n\0\0\0\n", 1))

    merged = project.merge(plan, *folders, code=1)

    assert merged.faults == ["damaged-journal"]
    assert "journal.jsonl is damaged at line 2" in merged.stdout


def test_a_part_that_was_killed_in_the_middle_of_a_line_gives_a_true_report(project):
    project.write(
        "tests/test_a.py",
        """
        import time
        def test_1(): pass
        def test_2(): time.sleep(60)
        def test_3(): pass
        """,
    )
    plan = project.save_plan("--stage", "Unit", "--parts", 1)
    folder = project.new_folder()
    journal = folder / "part0/journal.jsonl"
    process = project.spawn("--plan", plan, "--out", folder)
    eventually(lambda: journal.exists() and "test_2" in journal.read_text())
    process.kill()
    process.wait()
    with journal.open("a") as file:
        file.write('{"at":9,"event":"end","test":"test_a.py::test_2","ending":"pas')

    merged = project.merge(plan, folder, code=1)

    assert merged.faults == ["unfinished-part"]
    assert list(merged.outcomes.values()) == ["passed", "not_run", "not_run"]
    assert merged.reasons["test_a.py::test_2"] == "ci-run died while it ran"


def test_the_output_of_a_failure_is_carried_over_as_plain_text(project):
    project.write(
        "tests/test_a.py",
        r"""
        def test_1():
            print('\0\x1b[31m]]>\n::error::last words')
            assert False
        """,
    )
    plan = project.save_plan("--stage", "Unit", "--parts", 1)
    folder = project.run("--plan", plan, code=1).folder

    merged = project.merge(plan, folder, code=1)

    assert "]]>\n::error::last words" in ElementTree.fromstring(merged.junit).find(".//failure").text
    assert "\n  | ::error::last words\n" in merged.stdout
    assert f"ci-run repro {merged.folder} --part 0" in merged.stdout


def test_parts_merge_although_a_skipped_file_gives_another_reason_each_time(project):
    [test] = project.passing(1)
    project.write(
        "tests/test_s.py",
        """
        import os, pytest
        pytest.skip(f"no GPU: {os.getpid()}", allow_module_level=True)
        """,
    )
    plan = project.save_plan()
    # This part makes its own plan, whose id must be the same.
    folder = project.run("--part", 0).folder

    assert project.merge(plan, folder).outcomes == {test: "passed"}
