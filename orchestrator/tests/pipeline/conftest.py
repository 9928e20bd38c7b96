"""Fixtures for the tests on a real Slurm cluster. Each test file that uses them starts a cluster of its own."""

import tempfile

import pytest
from nvidia import gpu
from scratch import eventually
from slurm_cluster import Cluster


@pytest.fixture(scope="module")
def cluster():
    # munged needs a short path that everyone may enter, which tmp_path is not.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        cluster = Cluster(folder)
        try:
            cluster.up()
        except AssertionError as error:
            pytest.skip(f"Slurm cannot start here: {error}")
        yield cluster
        cluster.down()


@pytest.fixture
def slurm(cluster, project):
    """The cluster, for the project. It is reset for the next test, whatever this one did to it."""
    project.env["SLURM_CONF"] = cluster.env["SLURM_CONF"]
    try:
        yield cluster
        assert cluster.live_jobs() == []
        eventually(lambda: not project.survivors())
    finally:
        for process in project.background:
            process.kill()
        cluster.reset()


@pytest.fixture
def cluster_gpus(project, set_gpus):
    """The GPUs that ci/slurm declares. Its nodes have no cgroups, so a job's mask counts from the first of all six."""
    project.env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    b200s = [gpu(number, name="NVIDIA B200") for number in range(4)]
    h100s = [gpu(number, name="NVIDIA H100 SXM") for number in range(4, 6)]
    set_gpus(*b200s, *h100s)
