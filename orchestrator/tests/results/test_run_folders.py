"""The folders for results. ci-run deletes only what it wrote itself, and only for a command that it accepts."""

import os
import shutil
import time

import pytest
from pipelines import WAITS_FOR_FLAG, start_and_wait
from scratch import QUIET, eventually, folder_contents

SECONDS_PER_DAY = 86400


def test_only_old_folders_whose_names_ci_run_chose_are_pruned(project):
    project.passing(1)
    runs = project.root / ".ci-run/runs"
    project.call("run")
    [default_folder] = runs.iterdir()
    shutil.copytree(default_folder, runs / "a-copy")
    project.call("--out", runs / "20200101-000000-1")
    project.write(".ci-run/runs/notes/todo.txt", "mine")
    long_ago = time.time() - 40 * SECONDS_PER_DAY
    for folder in runs.iterdir():
        os.utime(folder, (long_ago, long_ago))

    project.run()

    assert sorted(folder.name for folder in runs.iterdir()) == ["20200101-000000-1", "a-copy", "notes"]


@pytest.mark.parametrize(
    ("verb", "bad_args"),
    [
        ("run", ["--test", "test_absent.py"]),
        ("run", ["--", "--no-such-option"]),
        ("run", ["--parts", 2, "--part", 5]),
        ("pipeline", ["--stage-list", "Absent"]),
        ("pipeline", ["--test", "test_absent.py"]),
    ],
)
def test_a_refused_command_neither_changes_nor_creates_its_folder(project, verb, bad_args):
    project.passing(2)
    folder = project.run(verb=verb).folder
    contents_before = folder_contents(folder)

    project.call(verb, "--out", folder, *bad_args, code=2)
    assert folder_contents(folder) == contents_before

    project.call(verb, "--out", folder / "new/deep", *bad_args, code=2)
    assert not (folder / "new").exists()


def test_a_command_that_is_refused_after_its_workers_started_keeps_the_earlier_journals(project):
    project.passing(2)
    folder = project.run("--parts", 2).folder

    def journals():
        return {file: file.read_bytes() for file in folder.glob("*/journal.jsonl")}

    journals_before = journals()

    project.call("--parts", 3, "-k", "no_such_test", "--out", folder, code=2)

    assert journals() == journals_before
    assert not project.survivors()


def test_a_folder_that_is_used_again_holds_only_the_last_run_that_was_not_refused(project):
    project.passing(3)
    folder = project.run("--parts", 3).folder

    project.call("--out", folder)
    assert [part.name for part in folder.glob("part*")] == ["part0"]

    report_before = (folder / "report.json").read_text()
    project.write("waives.txt", "<<<<<<< HEAD\n")
    project.call("--out", folder, code=2)
    assert (folder / "report.json").read_text() == report_before


@pytest.mark.parametrize("name", ["junit.xml", "report.html", "report.json", "plan.json", "part0/weights.bin"])
def test_another_tools_file_is_never_replaced(project, name):
    project.passing(1)
    file = project.write(f"results/{name}", "not ci-run's")

    assert "ci-run did not write it" in project.call("--out", "results", code=2).stderr
    assert file.read_text() == "not ci-run's"
    assert not project.started()


def test_other_files_stay_beside_the_results(project):
    project.passing(1)
    file = project.write("results/coverage.xml", "mine")

    for _ in range(2):
        project.call("--out", "results")

    assert file.read_text() == "mine"


def test_a_file_in_the_place_of_the_folder_gets_an_error_that_says_what_to_do(project):
    project.passing(1)
    file = project.write(".ci-run", "")

    assert "give --out" in project.call(code=3).stderr
    assert "must be a folder" in project.call("--out", file, code=2).stderr
    assert project.run().report["verdict"] == "passed"


@pytest.mark.parametrize("first_verb", ["run", "pipeline"])
def test_two_live_commands_never_share_a_folder(project, first_verb):
    project.write("tests/test_a.py", WAITS_FOR_FLAG)
    process, folder = start_and_wait(project, first_verb)
    later_commands = [["run", "--out", folder], ["pipeline", "--out", folder]]
    if first_verb == "pipeline":
        later_commands += [["pipeline", "--resume", folder], ["run", "--out", folder / "Unit-1"]]

    for command in later_commands:
        assert "still running" in project.call(*command, code=2).stderr

    project.write("flag", "")
    assert process.wait(60) == 0


def test_a_killed_run_leaves_no_earlier_report_that_could_be_mistaken_for_its_own(project):
    project.passing(1)
    project.configure(suite={"setup": [["sh", "-c", "if test -e flag; then touch building; sleep 100; fi"]]})
    folder = project.run().folder
    project.write("flag", "")
    process = project.spawn("--out", folder, **QUIET)
    eventually(lambda: project.exists("building"))

    process.kill()
    process.wait()

    visible_files = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    assert visible_files in ([], ["plan.json"], ["part0", "plan.json"])
