"""`merge` proves that a plan ran, from parts that ran apart."""

import json
import shutil
import xml.etree.ElementTree as ET

import pytest
from scratch import eventually


def write_plan(project, parts):
    return project.write("plan.json", json.dumps(project.json("plan", "--stage", "Unit", "--parts", parts)))


def merge(project, *folders, **how):
    return project.run("--plan", project.root / "plan.json", *folders, verb="merge", **how)


@pytest.fixture
def folders(project):
    """The results of both parts of a plan of four tests."""
    project.passing(4)
    plan = write_plan(project, 2)
    return [project.run("--plan", plan, "--part", part).folder for part in range(2)]


def test_downloaded_parts_make_a_whole_run_folder_with_no_project(project, folders, tmp_path):
    downloads = tmp_path / "downloads"
    shutil.copytree(folders[0], downloads / "whole run")
    shutil.copytree(folders[1] / "part1", downloads / "part alone")
    for _ in range(2):
        said = merge(project, downloads, "--json", cwd=tmp_path)
        assert list(said.outcomes.values()) == ["passed"] * 4
        assert json.loads(said.stdout) == said.report
        assert json.loads((said.folder / "plan.json").read_text())["id"] == said.report["plan_id"]
        downloads = said.folder


def test_out_may_be_an_input_again_and_again(project, folders):
    for _ in range(2):
        said = project.call("merge", "--plan", "plan.json", *folders, "--out", folders[1])
        assert said.stdout.endswith("4 passed, 0 failed, 0 skipped\n")


def test_a_runs_own_results_are_never_overwritten(project, folders):
    other = project.run("--plan", "plan.json", "--part", 0).folder
    before = (other / "part0/journal.jsonl").read_bytes()
    said = project.call("merge", "--plan", "plan.json", *folders, "--out", other, code=2)
    assert "would overwrite" in said.stderr
    assert (other / "part0/journal.jsonl").read_bytes() == before


def test_a_missing_repeated_or_foreign_part_is_red_and_named(project, folders):
    foreign = project.run("--stage", "Unit", "--parts", 3, "--part", 1).folder
    for given, faults, not_run in [
        ([folders[0], "never-uploaded"], ["missing-part", "no-results"], 2),
        ([*folders, folders[1]], ["repeated-part"], 0),
        ([folders[0], foreign], ["foreign-part", "missing-part"], 2),
    ]:
        said = merge(project, *given, code=1)
        assert said.faults == faults
        assert f"FAULT {faults[0]} (part1)" in said.stdout
        assert list(said.outcomes.values()).count("not_run") == not_run
        assert ET.fromstring(said.junit).get("errors") != "0"


def test_a_damaged_journal_is_red(project, folders):
    journal = folders[1] / "part1/journal.jsonl"
    journal.write_text(journal.read_text().replace("\n", "\n\0\0\0\n", 1))
    said = merge(project, *folders, code=1)
    assert said.faults == ["damaged-journal"]
    assert "journal.jsonl is damaged at line 2" in said.stdout


def test_a_part_that_was_killed_gives_a_true_report(project):
    project.write(
        "tests/test_a.py", "import time\ndef test_1(): pass\ndef test_2(): time.sleep(60)\ndef test_3(): pass"
    )
    folder = project.new_folder()
    run = project.spawn("--plan", write_plan(project, 1), "--out", folder)
    journal = folder / "part0/journal.jsonl"
    eventually(lambda: journal.exists() and "test_2" in journal.read_text())
    run.kill()
    run.wait()
    with journal.open("a") as torn:
        torn.write('{"at":9,"event":"end","test":"test_a.py::test_2","ending":"pas')
    said = merge(project, folder, code=1)
    assert said.faults == ["unfinished-part"]
    assert list(said.outcomes.values()) == ["passed", "not_run", "not_run"]
    assert said.rows["test_a.py::test_2"]["reason"] == "ci-run died while it ran"


def test_a_failures_output_comes_along_as_text(project):
    project.write("tests/test_a.py", r"def test_1(): print('\0\x1b[31m]]>\n::error::last words'); assert False")
    said = merge(project, project.run("--plan", write_plan(project, 1), code=1).folder, code=1)
    assert "]]>\n::error::last words" in ET.fromstring(said.junit).find(".//failure").text
    assert "\n  | ::error::last words\n" in said.stdout
    assert f"ci-run repro {said.folder} --part 0" in said.stdout
