"""What each release stored must open in this one. A folder of fixtures/released is never edited."""

import json
import shutil
import sqlite3

import pytest
from scratch import FIXTURES, Said

RUN = "results/Unit-1"
RED = "test_sample.py::test_red"


@pytest.fixture(params=sorted((FIXTURES / "released").iterdir()), ids=lambda folder: folder.name)
def stored(request, project):
    shutil.copytree(request.param, project.root, dirs_exist_ok=True)
    return project


def test_its_journals_give_the_same_report(stored):
    then = Said("", "", stored.root / RUN)
    assert stored.run("--plan", f"{RUN}/plan.json", RUN, verb="merge", code=1).outcomes == then.outcomes
    merged = stored.run("--plan", "results/pipeline.json", "results", verb="merge", code=1)
    assert Said("", "", merged.folder / "Unit-1").report["benchmarks"] == then.report["benchmarks"]


def test_its_project_file_and_lists_pass_the_check(stored):
    assert stored.json("check", "--strict")["findings"] == []


def test_its_run_can_be_repeated(stored):
    assert stored.run("--failed", RUN, code=1).outcomes == {RED: "failed"}
    part = Said("", "", stored.root / RUN).rows[RED]["part"]
    assert stored.run(RUN, "--part", part, verb="repro", code=1).outcomes[RED] == "failed"


def test_its_durations_and_baselines_are_read(stored):
    recorded = json.loads((stored.root / "ci/durations.json").read_text())["tests"]
    planned = stored.json("plan")["tests"]
    assert recorded and all(planned[test]["estimate_s"] == seconds for test, seconds in recorded.items())
    [baseline] = (stored.root / "ci").glob("cpu-*.json")
    assert [one["verdict"] for one in stored.json("perf", "compare", baseline, RUN)["comparisons"]] == ["unchanged"]


def test_its_history_is_read(stored):
    (stored.root / ".ci-run").mkdir()
    sqlite3.connect(stored.root / ".ci-run/history.db").executescript((stored.root / "history.sql").read_text())
    assert [past["outcome"] for past in stored.json("history", RED)["tests"][0]["results"]] == ["failed"]
