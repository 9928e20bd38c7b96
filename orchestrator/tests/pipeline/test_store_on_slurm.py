"""A Slurm pipeline's jobs get the store, and their tests do not."""

from scratch import files_holding
from stores import KEY_ID, SECRET_KEY


def test_no_rank_on_any_node_gets_the_stores_keys(project, slurm, aws):
    seen = project.new_folder()
    project.env.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET_KEY, CI_RUN_PULL_REQUEST="7")
    project.write("tests/test_a.py", f"import os\ndef test_env(): os.system('env >{seen}/$RANK')\n")
    project.configure(suite={"wrapper": ["srun", "--ntasks=2"], "ranks": 2}, stage={"nodes": 2})
    project.commit()

    project.run("--executor", "slurm", "--store", "s3://bucket", verb="pipeline")

    assert sorted(file.name for file in seen.iterdir()) == ["0", "1"]
    assert files_holding(SECRET_KEY, seen) == []
    assert any(path.startswith("/bucket/v1/pulls/7/") for path in aws.paths)
    assert not any(path.startswith("/bucket/v1/trusted/") for path in aws.paths)


def test_jobs_share_a_stage_on_nodes_that_cannot_reach_the_store(project, slurm, aws):
    project.env.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET_KEY)
    # Nothing listens on this port.
    wrapper = ["env", "AWS_ENDPOINT_URL=http://127.0.0.1:1", "AWS_ENDPOINT_URL_S3=http://127.0.0.1:1"]
    suite = {"runner": "command", "commands": {"a": ["true"], "b": ["true"]}}
    project.configure(suites={"e2e": suite}, stage={"parts": 2}, slurm={"wrapper": wrapper}, durations="store")

    state = project.json("pipeline", "--executor", "slurm", "--store", "s3://bucket")

    assert state["details"]["Unit-1"]["totals"] == {"passed": 2}
    assert [job["shared_run"] for job in state["jobs"]] == [0, 0]
