"""ci-run deletes only what it made, and only for a command that is good."""

import os
import shutil
import subprocess
import time

import pytest
import scratch
from scratch import eventually
from test_pipeline import WAITING, state
from test_provenance import QUIET, start_waiting


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_only_folders_that_ci_run_chose_itself_are_pruned(project):
    project.passing(1)
    runs = project.root / ".ci-run/runs"
    project.call("run")
    (chosen,) = runs.iterdir()
    shutil.copytree(chosen, runs / "a-copy")
    project.call("--out", runs / "20200101-000000-1")
    project.write(".ci-run/runs/notes/todo.txt", "mine")
    long_ago = time.time() - 40 * 86400
    for folder in runs.iterdir():
        os.utime(folder, (long_ago, long_ago))
    project.run()
    assert sorted(folder.name for folder in runs.iterdir()) == ["20200101-000000-1", "a-copy", "notes"]


@pytest.mark.parametrize(
    "verb, mistake",
    [
        ("run", ["--test", "test_absent.py"]),
        ("run", ["--", "--no-such-option"]),
        ("run", ["--parts", 2, "--part", 5]),
        ("pipeline", ["--stage-list", "Absent"]),
        ("pipeline", ["--test", "test_absent.py"]),
    ],
)
def test_a_refused_command_leaves_the_folder_as_it_was(project, verb, mistake):
    project.passing(2)
    folder = project.run(verb=verb).folder
    before = contents(folder)
    project.call(verb, "--out", folder, *mistake, code=2)
    assert contents(folder) == before
    project.call(verb, "--out", folder / "new/deep", *mistake, code=2)
    assert not (folder / "new").exists()


@pytest.mark.parametrize("name", ["junit.xml", "report.html", "report.json", "plan.json", "part0/weights.bin"])
def test_another_tools_file_is_never_replaced(project, name):
    project.passing(1)
    file = project.write(f"results/{name}", "not ci-run's")
    assert "ci-run did not write it" in project.call("--out", "results", code=2).stderr
    assert file.read_text() == "not ci-run's" and not project.started()


def test_other_files_stay_beside_the_results(project):
    project.passing(1)
    file = project.write("results/coverage.xml", "mine")
    for _ in range(2):
        project.call("--out", "results")
    assert file.read_text() == "mine"


@pytest.mark.parametrize("first", ["run", "pipeline"])
def test_two_live_commands_never_share_a_folder(project, first):
    project.write("tests/test_a.py", WAITING)
    process, folder = start_waiting(project, first)
    others = [["run", "--out", folder], ["pipeline", "--out", folder]]
    if first == "pipeline":
        others += [["pipeline", "--resume", folder], ["run", "--out", folder / "Unit-1"]]
    for other in others:
        assert "still running" in project.call(*other, code=2).stderr
    project.write("flag", "")
    assert process.wait(60) == 0


def test_a_pipeline_outlasts_the_replacement_of_its_binary(project, monkeypatch):
    installed = project.new_folder() / "ci-run"
    shutil.copy(scratch.BINARY, installed)
    monkeypatch.setattr(scratch, "BINARY", str(installed))
    project.write("tests/test_a.py", WAITING)
    project.write("tests/test_b.py", "def test_b(): pass\n")
    project.write("test-db/all.txt", "test_a.py\ntest_b.py ISOLATION\n")
    project.configure(stages={"A": {"context": "all"}, "B": {"context": "all"}})
    process, folder = start_waiting(project, "pipeline", "--jobs", 1)
    installed.unlink()
    installed.write_text("#!/bin/sh\nexit 9\n")
    installed.chmod(0o755)
    project.write("flag", "")
    assert process.wait(60) == 0 and state(folder)["verdict"] == "passed"


def test_a_killed_run_leaves_no_earlier_report_to_be_taken_for_its_own(project):
    project.passing(1)
    project.configure(suite={"setup": [["sh", "-c", "test ! -e flag || { touch building; sleep 100; }"]]})
    folder = project.run().folder
    project.write("flag", "")
    process = project.spawn("--out", folder, **QUIET)
    eventually((project.root / "building").exists)
    process.kill()
    process.wait()
    assert subprocess.check_output(["ls", folder], text=True).split() in ([], ["plan.json"], ["part0", "plan.json"])
