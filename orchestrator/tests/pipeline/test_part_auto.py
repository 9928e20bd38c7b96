"""`--part auto` takes the part, and the number of parts, from the variables of a CI system's parallel jobs."""

import json

import pytest

# The variables of the second of three jobs.
GITLAB = {"GITLAB_CI": "true", "CI_NODE_INDEX": "2", "CI_NODE_TOTAL": "3"}
BUILDKITE = {"BUILDKITE_PARALLEL_JOB": "1", "BUILDKITE_PARALLEL_JOB_COUNT": "3"}
# The variables of a job that is not parallel.
ALONE_ON_GITLAB = {"GITLAB_CI": "true", "CI_NODE_TOTAL": "1"}


def split(project, variables, *flags, code=0):
    """Runs `split --part auto` on the ids a, b and c, which three parts get in that order."""
    durations = project.write("times.json", json.dumps({"a": 3, "b": 2, "c": 1}))
    env = {**project.env, **variables}
    return project.call("split", "--durations", durations, "--part", "auto", *flags, env=env, code=code)


@pytest.mark.parametrize(
    ("variables", "flags", "ids"),
    [
        (GITLAB, [], ["b"]),
        (BUILDKITE, ["--parts", 3], ["b"]),
        ({"CIRCLE_NODE_INDEX": " 1\r", "CIRCLE_NODE_TOTAL": "3"}, [], ["b"]),
        ({"SLURM_ARRAY_TASK_ID": "1", "SLURM_ARRAY_TASK_COUNT": "1", **ALONE_ON_GITLAB}, ["--parts", 3], ["b"]),
        ({"JOB_COMPLETION_INDEX": "1", "CIRCLE_NODE_INDEX": ""}, ["--parts", 3], ["b"]),
        (ALONE_ON_GITLAB, [], ["a", "b", "c"]),
    ],
)
def test_the_variables_of_each_ci_system_give_the_part(project, variables, flags, ids):
    assert split(project, variables, *flags).stdout.split() == ids


def test_bazels_status_file_is_created_to_confirm_that_only_its_shard_ran(project, tmp_path):
    status_file = tmp_path / "status"
    variables = {"TEST_SHARD_INDEX": "1", "TEST_TOTAL_SHARDS": "3", "TEST_SHARD_STATUS_FILE": str(status_file)}

    assert split(project, variables).stdout == "b\n"
    assert status_file.exists()


@pytest.mark.parametrize(
    ("variables", "flags", "cause"),
    [
        ({}, [], "no CI system"),
        (GITLAB, ["--parts", 4], "CI_NODE_TOTAL is 3, but the plan's parts number 4"),
        (ALONE_ON_GITLAB, ["--parts", 4], "CI_NODE_TOTAL is 1"),
        ({**GITLAB, "CI_NODE_INDEX": "0"}, [], "counts from 1"),
        ({**GITLAB, "GITLAB_CI": ""}, [], "without GITLAB_CI"),
        ({**GITLAB, "CI_NODE_TOTAL": "9999999"}, [], "4096 parts at most"),
        ({**GITLAB, **BUILDKITE}, [], "both CI_NODE_INDEX and BUILDKITE_PARALLEL_JOB"),
        ({**BUILDKITE, "BUILDKITE_PARALLEL_JOB": "3"}, [], "none of the jobs"),
        ({**BUILDKITE, "BUILDKITE_PARALLEL_JOB": "%n"}, [], "no whole number"),
        ({"BUILDKITE_PARALLEL_JOB": "1"}, [], "BUILDKITE_PARALLEL_JOB_COUNT is not"),
        ({"SLURM_ARRAY_TASK_ID": "3"}, ["--parts", 3], "from 0 to 2"),
        ({"SLURM_ARRAY_TASK_ID": "0"}, [], "give --parts"),
        ({"GITHUB_ACTIONS": "true"}, [], "matrix.part"),
    ],
)
def test_missing_or_contradictory_variables_are_refused(project, variables, flags, cause):
    assert cause in split(project, variables, *flags, code=2).stderr


def test_the_number_of_jobs_is_the_number_of_parts_and_a_plan_that_differs_is_refused(project):
    project.passing(6)
    project.env.update(GITLAB)
    planned = project.json("plan", "--parts", 3)["parts"][1]["tests"]

    assert list(project.run("--part", "auto").rows) == planned
    assert project.started() == planned

    # The refusal comes before the set-up.
    plan = project.save_plan("--parts", 2)
    project.configure(suite={"setup": [["touch", "built"]]})
    assert "CI_NODE_TOTAL is 3" in project.run("--plan", plan, "--part", "auto", code=2).stderr
    assert not project.exists("built")
