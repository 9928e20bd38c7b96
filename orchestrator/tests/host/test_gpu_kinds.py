"""Runs on special kinds of GPUs and installations: Jetson, MIG slices, exclusive mode, and CUDA's link stub."""

import pytest
from nvidia import gpu, jetson, mig_board
from scratch import ENGINE, eventually


def test_cudas_link_stub_on_the_library_path_does_not_hide_the_driver(project, set_gpus, driver_folder):
    set_gpus(gpu(0))
    project.passing(1)
    project.env["LD_LIBRARY_PATH"] = f"{driver_folder / 'stubs'}:{driver_folder}"
    project.run()

    # The engine loads the driver too.
    server = {"command": [ENGINE, "serve", "--port", "{port}", "--device", "cuda"], "ready": {"http": "/health"}}
    project.configure(stage={"gpu": "H100"}, servers={"api": server})
    project.run()


def test_a_jetson_runs_tests(project, set_gpus):
    set_gpus(jetson())
    project.passing(1)
    project.configure(stage={"gpu": "Orin"})

    assert not project.run().report["degraded"]


@pytest.mark.parametrize("traits", ["ok", "exclusive"])
def test_a_gpu_is_shared_unless_it_is_in_exclusive_process_mode(project, set_gpus, traits):
    set_gpus(gpu(0, traits))
    project.write("tests/test_a.py", "import time\ndef test_holds(): time.sleep(600)\n")
    project.passing(1, "test_b.py")
    project.configure(stage={"gpu": "H100"}, needs=[{"tests": ["*"], "gpu_memory": "1GiB"}])
    first, _ = project.spawn_logged("--stage", "Unit", "--test", "test_a.py")
    eventually(project.started, 60)

    second, console = project.spawn_logged("--stage", "Unit", "--test", "test_b.py")

    if traits == "exclusive":
        eventually(lambda: f"pid {first.pid}" in console.read_text(), 60)
        assert len(project.started()) == 1
        first.terminate()
    assert second.wait(60) == 0


def test_mig_slices_run_only_single_gpu_tests_and_have_their_own_baselines(project, set_gpus):
    set_gpus(mig_board(2))
    project.write("tests/test_a.py", "def test_1(record_metric): record_metric('t', 1.0, unit='ms', better='lower')\n")

    project.call("perf", "accept", project.run().folder)

    assert project.traced("gpus")[0].startswith("MIG-")
    assert [file.name for file in (project.root / "ci/baselines").iterdir()] == ["H100-MIG-1g-10gb.json"]

    project.configure(stage={"gpu": "H100", "gpus": 2})
    assert "only one MIG slice" in project.run(code=3).text
