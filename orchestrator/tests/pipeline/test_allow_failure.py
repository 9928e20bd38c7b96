"""A stage with `allow_failure` is run and shown as red, and decides nothing."""

from pipelines import emit_matrix, pipeline_state
from scratch import results_in
from script_stages import configure_script_stages

MAY_FAIL = {"allow_failure": True}


def verdicts(folder):
    return {name: details["verdict"] for name, details in pipeline_state(folder)["details"].items()}


def test_its_failure_is_reported_and_neither_blocks_nor_stops_nor_is_reused(project):
    configure_script_stages(project, {"Red": MAY_FAIL, "Absent": MAY_FAIL | {"gpu": "NoSuchGpu"}, "Green": {}})
    project.commit()
    summary = project.new_folder() / "summary.md"
    project.env.update(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(summary))

    run = project.run("--jobs", 1, verb="pipeline")

    assert verdicts(run.folder) == {"Red-1": "failed", "Absent-1": "machine_fault", "Green-1": "passed"}
    assert "1 failed, 0 skipped (allowed to fail)" in run.stdout
    assert "**failed**, allowed to fail" in summary.read_text()
    assert "allowed to fail: Red-1, Absent-1" in (run.folder / "report.html").read_text()
    assert "::warning" in run.stderr
    assert "::error" not in run.stderr

    details = project.json("pipeline", "--dry-run")["details"]
    assert (details["Red-1"]["reused"], details["Green-1"]["reused"]) == (0, 1)
    project.call("pipeline", "--resume", run.folder)
    project.run("--stage", "Red", code=1)


def test_its_failed_setup_does_not_end_the_pipeline(project):
    configure_script_stages(project, {"Trial": MAY_FAIL | {"env": {"BROKEN": "1"}}, "Green": {}})
    setup = 'runner: script\n    setup: [[sh, -c, test -z "$BROKEN"]]'
    project.write("ci-run.yml", project.read("ci-run.yml").replace("runner: script", setup))
    project.commit()

    run = project.run(verb="pipeline")

    assert verdicts(run.folder) == {"Trial-1": "failed", "Green-1": "passed"}
    assert results_in(run.folder / "Trial-1").faults == ["setup"]
    project.call("pipeline", "--resume", run.folder)
    assert verdicts(run.folder)["Trial-1"] == "failed"

    # The pass of Green is reused, so the matrix has no job.
    plans = project.new_folder()
    assert emit_matrix(project, plans) == []
    merged = project.merge(plans / "pipeline.json", project.new_folder())
    assert verdicts(merged.folder) == {"Trial-1": "failed", "Green-1": "passed"}


def test_the_matrix_marks_its_jobs_and_the_merge_needs_only_the_other_stages(project):
    stages = {
        "Red": MAY_FAIL,
        "Lost": MAY_FAIL | {"gpus": 1},
        "Wide": MAY_FAIL | {"gpu": "B200", "nodes": 2},
        "Green": {},
    }
    configure_script_stages(project, stages)
    plans = project.new_folder()
    results = project.new_folder()

    cells = emit_matrix(project, plans, "--add-multi-gpu-test")

    assert [(cell["runner"], cell["nodes"], cell["allow_failure"]) for cell in cells] == [
        ("cpu", 1, True),
        ("gpu", 1, True),
        ("B200", 2, True),
        ("cpu", 1, False),
    ]
    project.call("--plan", plans / "Red-1/plan.json", "--part", 0, "--out", results / "red", code=1)
    project.merge(plans / "pipeline.json", results, code=1)
    project.call("--plan", plans / "Green-1/plan.json", "--part", 0, "--out", results / "green")
    merged = project.merge(plans / "pipeline.json", results)
    assert verdicts(merged.folder) == {"Red-1": "failed", "Lost-1": "failed", "Wide-1": "failed", "Green-1": "passed"}
