"""Stages that span both nodes of a real Slurm cluster. After each test, no job and no process may be left."""

import json
import sys
import tempfile

import pytest
from processes import has_variable
from scratch import ENGINE, eventually
from slurm_pipeline import Pipeline

pytestmark = pytest.mark.xdist_group("slurm-nodes")

SERVER = {"command": [ENGINE, "serve", "--host", "{host}", "--port", "{port}"], "ready": {"http": "/health"}}
SERVERS = {"context": SERVER | {"node": 0}, "generation": SERVER | {"node": 1}}
ONE_RANK_PER_NODE = {"wrapper": ["srun", "--ntasks={nodes}", "--ntasks-per-node=1"], "ranks": "nodes"}

# Every rank leaves a daemon, and so does a step that the test starts itself. Slurm would lose track of both.
GATED_TESTS = """
import os, pathlib, subprocess, time

def test_before(): pass

def test_gate():
    root = pathlib.Path(os.environ["SCRATCH"])
    job = os.environ["SLURM_JOB_ID"]
    daemon = ["setsid", "--fork", "sh", "-c", "exec sleep 600 </dev/null >/dev/null 2>&1"]
    subprocess.run(daemon, check=True)
    if os.environ["RANK"] == "1":
        subprocess.run(["srun", "--nodes=1", "--ntasks=1", "--nodelist=n2", *daemon], check=True)
        (root / f"held-{job}").touch()
    while not (root / "go-all").exists():
        time.sleep(0.02)
"""


def processes_on(project, node):
    return [pid for pid in project.survivors() if has_variable(pid, "SLURMD_NODENAME", node)]


def test_ranks_and_servers_run_on_their_nodes(project, slurm, cluster_gpus, request):
    # On the second node, an empty file system hides the first node's temporary files.
    temporary = tempfile.TemporaryDirectory(dir="/tmp")
    request.addfinalizer(temporary.cleanup)
    project.env["TMPDIR"] = temporary.name
    hide = project.write_executable(
        "hide.sh",
        """
        #!/bin/sh
        [ "$SLURMD_NODENAME" = n2 ] || exec "$@"
        exec unshare --map-root-user --mount sh -c 'mount -t tmpfs none "$TMPDIR" && exec "$@"' sh "$@"
        """,
    )
    project.write(
        "tests/test_a.py",
        """
        import json, os, pathlib, urllib.request

        def test_servers(tmp_path):
            for name in "CONTEXT", "GENERATION":
                assert urllib.request.urlopen(os.environ[f"CI_RUN_SERVER_{name}_URL"] + "/health").status == 200
            (tmp_path / "file").touch()
            pathlib.Path(os.environ["SCRATCH"], "rank" + os.environ["RANK"]).write_text(json.dumps(dict(os.environ)))

        def test_wrong_on_last_rank():
            assert os.environ["RANK"] != "3", "wrong on " + os.environ["SLURMD_NODENAME"]
        """,
    )
    project.write_addopts("--junitxml=../own.xml")
    project.remove_proxy_variables()
    note_node = ["sh", "-c", 'echo "$SLURMD_NODENAME" > "server$CI_RUN_NODE"; exec "$@"', "sh"]
    servers = {name: server | {"command": note_node + server["command"]} for name, server in SERVERS.items()}
    stage = {"gpu": "B200", "gpus": 4, "nodes": 2, "wrapper": ["srun", str(hide)], "ranks": "gpus"}
    project.configure(stage=stage, servers=servers)

    pipeline = Pipeline(project, "--add-multi-gpu-test", "--disable-fail-fast")
    pipeline.wait_for_exit(1)

    results = pipeline.stage()
    assert list(results.outcomes.values()) == ["passed", "failed"]
    assert results.reasons["test_a.py::test_wrong_on_last_rank"] == "rank 3: AssertionError: wrong on n2"
    assert "wrong on n2" in project.read("own.xml")
    assert not results.report["degraded"]
    assert "gpu:b200:2" in slurm.job_field(pipeline.jobs[0]["id"], "tres-per-node")
    assert [project.read(f"server{node}").strip() for node in range(2)] == ["n1", "n2"]

    ranks = [json.loads(project.read(f"rank{rank}")) for rank in range(4)]
    assert [env["SLURMD_NODENAME"] for env in ranks] == ["n1", "n1", "n2", "n2"]
    assert [env["CI_RUN_NODE"] + env["LOCAL_RANK"] for env in ranks] == ["00", "01", "10", "11"]
    assert {env["CI_RUN_NODES"] for env in ranks} == {"n1,n2"}
    assert len({(env["MASTER_ADDR"], env["MASTER_PORT"]) for env in ranks}) == 1
    assert ranks[0]["CI_RUN_HOSTS"].split(",")[0] == ranks[0]["MASTER_ADDR"]
    assert ranks[0]["CI_RUN_PORTS"] != ranks[2]["CI_RUN_PORTS"]


def test_a_launcher_may_run_pytest_on_rank_0_alone(project, slurm):
    launcher = project.write_executable(
        "launch.sh",
        """
        #!/bin/sh
        touch "$SCRATCH/task$SLURM_PROCID"
        [ "$SLURM_PROCID" != 0 ] || $@
        """,
    )
    tests = project.passing(2)
    project.configure(stage={"nodes": 2, "wrapper": ["srun", str(launcher)]}, slurm={"wrapper": ["srun"]})

    pipeline = Pipeline(project)
    pipeline.wait_for_exit(0)

    assert project.started() == tests
    assert project.exists("task0")


def test_no_test_is_blamed_for_a_killed_node(project, slurm):
    project.write("tests/test_a.py", GATED_TESTS)
    project.configure(stage={"nodes": 2, **ONE_RANK_PER_NODE}, servers=SERVERS)
    pipeline = Pipeline(project)
    first_job = pipeline.next_job_at_gate()

    # Slurm is not told, as it would take minutes to notice.
    slurm.kill_processes_of_node("n2", processes_on(project, "n2"))
    eventually(lambda: "node n2 no longer answers" in (pipeline.out / "Unit-1/job-0.log").read_text(), 60)
    slurm.up()
    pipeline.next_job_at_gate()
    pipeline.open_gate()

    assert first_job in pipeline.wait_for_exit(0)
    assert set(pipeline.stage().outcomes.values()) == {"passed"}
    assert project.started().count("test_a.py::test_before") == 2


@pytest.mark.parametrize("by", ["scancel", "signal"])
def test_a_cancel_leaves_nothing_on_any_node(project, slurm, by):
    project.write("tests/test_a.py", GATED_TESTS)
    project.configure(stage={"nodes": 2, **ONE_RANK_PER_NODE}, servers=SERVERS)
    pipeline = Pipeline(project)
    job = pipeline.next_job_at_gate()
    assert processes_on(project, "n2")

    if by == "scancel":
        slurm.call("scancel", job)
        pipeline.wait_for_exit(1)
    else:
        pipeline.process.terminate()
        pipeline.wait_for_exit(143)

    assert list(pipeline.stage().outcomes.values()) == ["passed", "not_run"]


def test_off_slurm_several_nodes_are_refused_or_degraded(project):
    script = "import os; assert os.environ['CI_RUN_HOSTS'] == '127.0.0.1'"
    project.write("tests/test_a.py", script)
    suite = {"runner": "script", "python": sys.executable}

    project.configure(suite, stages={"CPU-2_Nodes": {}})
    assert "spans 2 nodes" in project.run(code=3).text

    project.configure(suite, stage={"nodes": 2}, missing_gpus="run")
    run = project.run()
    assert run.report["degraded"]
    assert "spans 2 nodes" in run.text
