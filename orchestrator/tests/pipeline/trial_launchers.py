"""Ranks under real launchers, with torch's gloo backend. pytest does not collect this file: run ci/launchers."""

import os
import re

import pytest
from slurm_pipeline import Pipeline

BIN = os.environ.get("CI_RUN_TEST_LAUNCHERS", "")
LAUNCHERS = {
    "torchrun": ["torchrun", "--nproc-per-node=2"],
    "torchrun --no-python": ["torchrun", "--nproc-per-node=2", "--no-python"],
    "torchrun --standalone": ["torchrun", "--standalone", "--nproc-per-node=2"],
    "mpirun": ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"],
}
SLURM_LAUNCHERS = {
    "srun": ["srun"],
    "srun torchrun": [
        *["srun", "--ntasks-per-node=1", "torchrun", "--nnodes={nodes}", "--nproc-per-node=1"],
        *["--rdzv-backend=c10d", "--rdzv-endpoint={master_addr}:{master_port}"],
    ],
}

# As many real suites do, this one joins its process group while the conftest is imported.
CONFTEST = """
import torch.distributed

torch.distributed.init_process_group("gloo")

def pytest_unconfigure():
    torch.distributed.destroy_process_group()
"""
TESTS = """
import os
import torch
import torch.distributed as dist

def total():
    value = torch.tensor([dist.get_rank() + 1])
    dist.all_reduce(value)
    return value.item()

def test_all_reduce():
    assert total() == 3

def test_fails_on_rank_1():
    assert dist.get_rank() == 0, "wrong on the second"
    total()

def test_dies_on_rank_1():
    if dist.get_rank() == 1:
        os.abort()
    total()

def test_deadlock():
    dist.recv(torch.zeros(1), src=1 - dist.get_rank())

def test_all_reduce_again():
    assert total() == 3
"""


@pytest.fixture(autouse=True)
def launchers(project):
    project.prepend_path(BIN)
    project.env["OMP_NUM_THREADS"] = "1"
    project.env["GLOO_SOCKET_IFNAME"] = "lo"


def write_gloo_suite(project, wrapper, stage=()):
    project.write("tests/conftest.py", CONFTEST)
    project.write("tests/test_a.py", TESTS)
    entries = ["test_a.py", "test_a.py::test_deadlock TIMEOUT (3s)"]
    project.listing(entries, stage, suite={"wrapper": wrapper, "ranks": 2})


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_gloo_on_two_ranks(project, launcher):
    write_gloo_suite(project, LAUNCHERS[launcher])
    check_gloo_results(project, project.run(code=1))


@pytest.mark.parametrize("launcher", SLURM_LAUNCHERS)
def test_gloo_on_two_nodes(project, slurm, launcher):
    write_gloo_suite(project, SLURM_LAUNCHERS[launcher], stage={"nodes": 2})
    pipeline = Pipeline(project, "--disable-fail-fast")
    assert pipeline.process.wait(300) == 1
    check_gloo_results(project, pipeline.stage())


def check_gloo_results(project, run):
    assert list(run.outcomes.values()) == ["passed", "failed", "crashed", "timed_out", "passed"]
    assert run.reasons["test_a.py::test_fails_on_rank_1"] == "rank 1: AssertionError: wrong on the second"
    assert run.reasons["test_a.py::test_dies_on_rank_1"] == "rank 1: its process was killed by SIGABRT mid-test"
    assert "ranks 0, 1 hung" in run.junit
    assert set(re.findall(r"\[rank (\d)\].* in test_deadlock", run.junit)) == {"0", "1"}
    assert not project.survivors()
    print({row["id"]: row["duration_s"] for row in run.report["tests"]})


def test_parts_side_by_side_do_not_share_torchruns_port(project):
    project.write("tests/conftest.py", CONFTEST)
    for name in "ab":
        project.write(f"tests/test_{name}.py", TESTS.partition("def test_fails")[0])
    project.configure({"wrapper": LAUNCHERS["torchrun"], "ranks": 2}, stage={"parts": 2})

    run = project.run()

    assert set(run.outcomes.values()) == {"passed"}
    assert not run.faults


def test_mpi_reaches_its_launcher_through_the_agent(project):
    project.write("tests/test_a.py", "from mpi4py import MPI\ndef test_sum(): assert MPI.COMM_WORLD.allreduce(1) == 2")
    project.configure({"wrapper": LAUNCHERS["mpirun"], "ranks": 2})

    assert project.run().outcomes == {"test_a.py::test_sum": "passed"}


def test_coverage_counts_the_lines_of_every_rank(project):
    project.load_plugins()
    project.write("tests/paths.py", "def take(rank):\n    if rank == '0':\n        return 0\n    return 1\n")
    project.write("tests/test_a.py", "import os, paths\ndef test_it(): paths.take(os.environ['RANK'])")
    project.write_addopts("--cov=paths --cov-fail-under=100")
    project.configure({"wrapper": LAUNCHERS["torchrun"], "ranks": 2})

    assert "100%" in project.run().text
