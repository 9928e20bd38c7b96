"""What the store remembers between checkouts: passes, failures, history, reports and durations."""

import os
import shutil

from noted_commands import clone, commands, ran
from scratch import eventually, files_under, read_json


def test_another_checkout_reuses_passes_until_they_fail_anywhere(shared):
    commands(shared, {"a": 0, "b": 0})
    other = clone(shared)
    # Neither a path into the checkout, nor the time of a file outside it, is part of a pass's key.
    library = shared.new_folder() / "library.py"
    library.write_text("x = 1")
    shared.env["PYTHONPATH"] = str(library.parent)
    shared.env["DATA"] = str(shared.root / "step.sh")
    shared.run()
    assert ran(shared) == ["a", "b"]
    os.utime(library, (1, 1))
    elsewhere = shared.env | {"DATA": str(other / "step.sh"), "SCRATCH": str(other)}
    shared.call("-C", other, "pipeline", env=elsewhere)
    assert ran(shared) == []

    shared.write("flag", "fail b")
    shared.run("--test", "b", code=1)
    shared.remove("flag")
    ran(shared)
    shared.call("-C", other, "pipeline", env=elsewhere)
    assert ran(shared) == ["b"]
    [history] = shared.json("-C", other, "history", "b")["tests"]
    assert [result["outcome"] for result in history["results"]] == ["passed", "failed", "passed"]

    library.write_text("x = 2")
    shared.call("-C", other, "pipeline", env=elsewhere)
    assert ran(shared) == ["a", "b"]


def test_a_pull_requests_results_reach_no_trusted_reader(shared):
    commands(shared, {"a": 0}, durations="store")
    untimed = shared.json("plan")
    shared.call("pipeline", "--pull-request", 7)
    shared.call("pipeline", "--pull-request", 7)
    assert ran(shared) == ["a"]
    assert shared.json("plan") == untimed != shared.json("plan", "--pull-request", 7)
    assert shared.json("history")["commits"] == []
    shared.call("pipeline")
    assert ran(shared) == ["a"]


def test_a_failure_that_the_store_never_got_still_cancels_the_pass(project, tmp_path):
    store = tmp_path / "store"
    project.env["CI_RUN_STORE"] = str(store)
    commands(project, {"a": 0, "b": 0})
    project.call("pipeline")
    ran(project)

    project.write("flag", "wait b")
    process, console = project.spawn_logged("--test", "b")
    eventually(lambda: project.exists("values"))
    store.rename(tmp_path / "away")
    store.write_text("not a folder")
    project.remove("flag")
    assert process.wait(60) == 3
    assert "the store lacks results of this run" in console.read_text()
    ran(project)
    for verb in ("run", "pipeline"):
        project.call(verb, code=3)
    assert ran(project) == []

    store.unlink()
    (tmp_path / "away").rename(store)
    assert "has not stored how it ended" in project.call("pipeline").stderr
    assert ran(project) == ["b"]


def test_a_merge_without_a_project_feeds_the_store_once(project, tmp_path):
    store = tmp_path / "store"
    project.env["CI_RUN_STORE"] = str(store)
    commands(project, {"a": 0, "b": 0}, durations="store")
    plan = project.save_plan("--parts", 2)
    parts = [project.run_part(plan, part) for part in range(2)]
    ran(project)
    merged = project.merge(plan, *parts, cwd=project.new_folder())
    learnt = project.json("plan")
    project.merge(plan, *parts, cwd=project.new_folder())

    assert not any(test.get("guessed") for test in learnt["tests"].values())
    assert project.json("plan") == learnt
    assert [test["runs"] for test in project.json("history", "--slowest")["tests"]] == [1, 1]
    [report] = files_under(store / "v1/trusted/results" / project.git("rev-parse", "HEAD") / "Unit")
    assert report.name.startswith("full-") and read_json(report) == merged.report
    project.call("pipeline")
    assert ran(project) == []


def test_times_are_learnt_by_gpu_and_a_snapshot_gives_the_same_plan_again(shared):
    commands(shared, {"long": 30, "short": 0, "other": 0}, durations="store")
    first = shared.json("plan", "--parts", 2)
    shared.run()

    second = shared.json("plan", "--parts", 2)
    assert ["long"] in [part["tests"] for part in second["parts"]]
    assert second["durations"]["gpu"] == "cpu"
    shared.run("--test", "short")
    for plan in (first, second):
        assert shared.json("plan", "--parts", 2, "--durations-snapshot", plan["durations"]["snapshot"]) == plan
    assert "no snapshot" in shared.call("plan", "--durations-snapshot", "../x", code=2).stderr
    assert not shared.exists("store")

    commands(shared, {"long": 30}, stage={"gpu": "NoSuchGpu", "gpus": 1}, durations="store", missing_gpus="run")
    assert shared.run().report["degraded"]
    assert shared.json("plan")["tests"]["long"]["guessed"]


def test_jobs_that_plan_for_themselves_agree_although_the_store_learns(shared):
    times = {"a": 20, "b": 0, "c": 0, "d": 0}
    commands(shared, times, stage={"splits": 2}, durations="store")
    jobs = [("--stage", "Unit-1"), ("--stage", "Unit-2"), ("--stage", "Unit", "--parts", 2, "--part", 0)]
    runs = [shared.run(*jobs[0])]
    shared.run("--stage", "Unit")
    runs += [shared.run(*job) for job in jobs[1:]]
    assert sorted([*runs[0].outcomes, *runs[1].outcomes]) == list(times)
    [pinned] = {read_json(run.folder / "plan.json")["durations"]["snapshot"] for run in runs}
    assert shared.json("plan", "--stage", "Unit")["durations"]["snapshot"] != pinned

    shutil.rmtree(shared.root / ".git")
    assert "--run-id" in shared.run(*jobs[2], code=2).stderr


def test_times_in_the_store_need_a_store_unless_it_is_turned_off(project):
    commands(project, {"a": 0}, durations="store")
    refusal = project.run(code=2).stderr
    assert "ci-run.yml:" in refusal and "none is named" in refusal
    assert "notice: without the store" in project.run("--store", "none").stderr
    assert "unmatched-path" not in project.call("check", "--store", "none").text


def test_a_deleted_test_is_forgotten(shared):
    shared.passing(2)
    shared.configure(durations="store")
    shared.commit()
    shared.run()
    shared.passing(1)
    shared.commit()
    assert read_json(shared.run().folder / "plan.json")["gone"] == ["test_a.py::test_01"]
    assert shared.json("plan")["gone"] == []


def test_a_slow_machine_is_named_and_its_times_are_not_learnt(shared):
    commands(shared, dict.fromkeys("abcdef", 10), durations="store")
    shared.run()
    plan = shared.save_plan("--parts", 2)
    parts = [shared.run_part(plan, part, env=shared.env | {"DRAG": drag}) for part, drag in enumerate(["1", "15"])]
    merged = shared.merge(plan, *parts)

    [machine] = merged.report["slow_machines"]
    assert machine["parts"] == ["part1"] and machine["factor"] > 2
    for text in (merged.text, (merged.folder / "report.html").read_text()):
        assert "(part1) is a slow machine" in text
    before = read_json(plan)
    after = shared.json("plan")["tests"]
    for test in before["parts"][1]["tests"]:
        assert after[test]["estimate_s"] == before["tests"][test]["estimate_s"]
