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
