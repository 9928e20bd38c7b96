"""A broken GPU or driver is the machine's fault: no test runs on it, and no such run is green."""

import signal

import pytest
from nvidia import gpu, uuid
from scratch import eventually


@pytest.mark.parametrize(
    ("trait", "message"),
    [
        ("wrong", "wrong result"),
        ("crashes", "SIGABRT"),
        ("hangs", "no answer"),
    ],
)
def test_a_device_that_fails_the_probe_is_a_machine_fault_and_runs_no_test(project, set_gpus, trait, message):
    set_gpus(gpu(0, trait))
    project.passing(2)
    project.env["CI_RUN_GPU_TIMEOUT"] = "1s" if trait == "hangs" else "60s"

    run = project.run("--stage", "Unit", code=3)

    assert message in run.text
    assert uuid(0) in run.text
    assert not project.started()
    eventually(lambda: not project.survivors())


@pytest.mark.parametrize(("trait", "message"), [("wrong", "wrong result"), ("lost", "fell off the bus")])
def test_a_bad_device_beside_a_healthy_one_is_left_out_and_named_in_the_report(project, set_gpus, trait, message):
    set_gpus(gpu(0, trait), gpu(1))
    project.passing(2)

    run = project.run()

    assert set(project.traced("gpus")) == {"1"}
    [fault] = run.report["faults"]
    assert fault["code"] == "gpu-left-out"
    assert fault["message"].startswith("GPU 0")
    assert message in fault["message"]
    assert message in run.text


def test_a_driver_that_stops_answering_is_a_machine_fault_and_does_not_block_a_cancel(project, set_gpus):
    set_gpus(gpu(0, "silent"))
    project.passing(1)

    process, console = project.spawn_logged("--stage", "Unit")
    eventually(lambda: "the driver to answer" in console.read_text(), 60)
    process.terminate()
    assert process.wait(30) == 128 + signal.SIGTERM

    project.env["CI_RUN_GPU_TIMEOUT"] = "2s"
    assert "no answer" in project.run(code=3).text


@pytest.mark.parametrize(
    ("stage", "flags", "code"),
    [
        ({}, [], 1),
        ({"all_skipped": "warn"}, [], 0),
        ({}, ["--simulate-gpus", "H100:1"], 0),
        ({}, ["-k", "test_1"], 0),
    ],
)
def test_a_whole_stage_that_skips_every_test_on_a_real_gpu_is_red(project, set_gpus, stage, flags, code):
    set_gpus(gpu(0))
    project.write("tests/test_a.py", "import pytest\ndef test_1(): pytest.skip('CUDA is not available')\n")
    project.configure(stage={"gpu": "H100", **stage})

    assert project.run(*flags, code=code).faults == ["all-skipped"]
