"""Runs pipelines in a scratch project, and reads their results."""

import json

from scratch import QUIET, eventually, read_json, results_in

# Three scratch tests, of which the second waits for the file `flag`.
WAITS_FOR_FLAG = """
    import os, time
    def test_first(): pass
    def test_waits():
        while not os.path.exists("../flag"):
            time.sleep(0.02)
    def test_last(): pass
"""


def configure_stages(project, **stages):
    """Gives the project these stages and settings. The stage `A` takes the file test_a.py, and so on."""
    lists = {name: [{"condition": {}, "tests": [f"test_{name.lower()}.py"]}] for name in stages}
    project.write("test-db/all.yml", json.dumps({"version": "0.0.1", **lists}))
    project.configure(stages={name: {"context": name, **settings} for name, settings in stages.items()})


def run_pipeline(project, *args, **options):
    """Returns the pipeline's folder."""
    return project.run(*args, verb="pipeline", **options).folder


def start_and_wait(project, *args):
    """Starts a command, and returns the process and its folder once `test_waits` of WAITS_FOR_FLAG is running."""
    folder = project.new_folder()
    process = project.spawn(*args, "--out", folder, **QUIET)
    eventually(lambda: any(test.endswith("test_waits") for test in project.started()), 60)
    return process, folder


def emit_matrix(project, plans_folder, *flags):
    """Plans a pipeline for GitHub Actions. Returns the cells of its matrix, each with a `stage` and a `part`."""
    output = project.call("pipeline", "--emit", "github", "--out", plans_folder, *flags)
    return json.loads(output.stdout)["include"]


def run_cell(project, plans_folder, cell, out):
    """Runs the job for one cell of `emit_matrix`."""
    plan = plans_folder / cell["stage"] / "plan.json"
    project.call("--plan", plan, "--part", cell["part"], "--out", out)


def pipeline_state(folder):
    return read_json(folder / "pipeline.json")


def stage_rows(folder, stage="Unit-1"):
    """The rows of one stage's report, by the names of the test functions."""
    return {test.split("::")[-1]: row for test, row in results_in(folder / stage).rows.items()}


def stage_outcomes(folder, stage="Unit-1"):
    """The outcomes of one stage, by the names of the test functions."""
    return {name: row["outcome"] for name, row in stage_rows(folder, stage).items()}
