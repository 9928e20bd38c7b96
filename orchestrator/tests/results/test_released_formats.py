"""This version can read what each release stored. The samples in fixtures/released are never edited."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from scratch import FIXTURES, read_json, results_in

# Each sample has this run folder, in which this test failed.
RUN = "results/Unit-1"
RED_TEST = "test_sample.py::test_red"


@pytest.fixture(autouse=True, params=sorted((FIXTURES / "released").iterdir()), ids=lambda folder: folder.name)
def copy_of_release(request, project):
    # The copies are new files, since a store takes old ones to have expired.
    shutil.copytree(request.param, project.root, dirs_exist_ok=True, copy_function=shutil.copy)


def test_stored_journals_give_the_same_report(project):
    stored = results_in(project.root / RUN)

    merged_stage = project.merge(f"{RUN}/plan.json", RUN, code=1)
    merged_pipeline = project.merge("results/pipeline.json", "results", code=1)

    assert merged_stage.outcomes == stored.outcomes
    assert results_in(merged_pipeline.folder / "Unit-1").report["benchmarks"] == stored.report["benchmarks"]


def test_the_stored_project_file_and_lists_pass_the_check(project):
    assert project.json("check", "--strict")["findings"] == []


def test_a_stored_run_can_be_repeated(project):
    part = results_in(project.root / RUN).rows[RED_TEST]["part"]

    assert project.run("--failed", RUN, code=1).outcomes == {RED_TEST: "failed"}
    assert project.run(RUN, "--part", part, verb="repro", code=1).outcomes[RED_TEST] == "failed"


def test_stored_durations_are_read(project):
    recorded = read_json(project.root / "ci/durations.json")["tests"]
    assert recorded

    planned = project.json("plan")["tests"]

    assert {test: planned[test]["estimate_s"] for test in recorded} == recorded


def test_a_stored_baseline_is_read(project):
    [baseline] = (project.root / "ci").glob("cpu-*.json")

    comparisons = project.json("perf", "compare", baseline, RUN)["comparisons"]

    assert [comparison["verdict"] for comparison in comparisons] == ["unchanged"]


def restore_history(project):
    (project.root / ".ci-run").mkdir()
    with closing(sqlite3.connect(project.root / ".ci-run/history.db")) as database:
        database.executescript(project.read("history.sql"))
        # A new run prunes old results.
        database.execute("UPDATE parts SET started = date('now')")
        database.commit()


def test_a_stored_history_is_read(project):
    restore_history(project)

    results = project.json("history", RED_TEST)["tests"][0]["results"]

    assert [result["outcome"] for result in results] == ["failed"]


@pytest.fixture
def with_stored_store(project):
    """Release 0.1 had no store, so its sample gets that of the first release that had one."""
    if not project.exists("store"):
        shutil.copytree(FIXTURES / "released/0.2/store", project.root / "store", copy_function=shutil.copy)
    project.env["CI_RUN_STORE"] = str(project.root / "store")


@pytest.mark.usefixtures("with_stored_store")
def test_a_stored_shared_run_is_merged(project):
    merged = project.run("--run-id", "sample", verb="merge", code=1)

    assert merged.report["totals"] == {"passed": 2, "failed": 1, "waived": 1}


@pytest.mark.usefixtures("with_stored_store")
def test_the_stores_history_times_and_records_are_read(project):
    results = project.json("history", RED_TEST)["tests"][0]["results"]
    assert [result["outcome"] for result in results] == ["failed"] * 3

    # Only a record that has been read can say what has changed since.
    assert project.call("why", "test_sample.py::test_green").stdout.endswith(" changed\n")

    project.write("ci-run.yml", project.read("ci-run.yml") + "durations: store\n")
    assert "guessed" not in project.json("plan")["tests"]["test_sample.py::test_green"]


def test_a_stored_history_takes_new_runs(project):
    restore_history(project)

    project.run(code=1)

    assert len(project.json("history", RED_TEST)["tests"][0]["results"]) == 2
