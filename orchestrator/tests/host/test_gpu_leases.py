"""GPU leases in a run, on simulated devices."""

import pytest
from scratch import eventually
from wayward import events, notes, start, write_gpu_tests

STAGE = {"gpu": "B200"}


def test_two_runs_get_different_devices_within_the_mask(machine):
    write_gpu_tests(machine, 1, "meet(2, MASK)")
    machine.configure(stage={**STAGE, "gpus": 2})
    machine.env["CUDA_VISIBLE_DEVICES"] = "1,2,5,7"
    first, _ = start(machine, "--simulate-gpus", "B200:8")
    machine.run("--simulate-gpus", "B200:8")
    assert first.wait(60) == 0 and sorted(",".join(notes(machine)).split(",")) == ["1", "2", "5", "7"]


@pytest.mark.parametrize(
    "need, obstacle, mask",
    [
        ({"gpus": 2}, "2 GPUs (1 of 2 free)", "0,1"),
        ({"exclusive": True}, "the whole machine", None),
        ({"locks": ["hub"]}, "the lock `hub`", "0"),
    ],
)
def test_a_run_waits_for_another_and_says_what_for(machine, need, obstacle, mask):
    write_gpu_tests(machine, 1, "hold(MASK)")
    write_gpu_tests(machine, 1, "note(MASK)", "b")
    machine.configure(stage=STAGE, needs=[{"tests": ["test_b*"], **need}, {"tests": ["*"], "locks": ["hub"]}])
    first, _ = start(machine, "--simulate-gpus", "B200:2", "--test", "test_a*")
    with open(machine.root / "console", "w") as console:
        second, _ = start(machine, "--simulate-gpus", "B200:2", "--test", "test_b*", stderr=console)
    eventually(lambda: f"waiting: {obstacle}" in (machine.root / "console").read_text(), 60)
    assert f"pid {first.pid}" in (machine.root / "console").read_text() and notes(machine) == ["0"]
    machine.write("go", "")
    assert first.wait(60) == second.wait(60) == 0 and notes(machine) == ["0", mask]


def test_parts_share_a_device_as_far_as_its_memory_goes(machine):
    write_gpu_tests(machine, 3, "hold(MASK)")
    machine.configure(stage=STAGE, needs=[{"tests": ["*"], "gpu_memory": "70GiB"}])
    run, folder = start(machine, "--parts", 3, "--no-steal", "--simulate-gpus", "B200:1", noted=2)
    assert "71680 MiB on a GPU" in eventually(lambda: events(folder, "waiting"))[0]["reason"]
    assert notes(machine) == ["0", "0"]
    machine.write("go", "")
    assert run.wait(60) == 0


def test_a_stage_of_several_nodes_is_not_run_on_one(project):
    project.passing(1)
    project.configure(stages={"CPU-2_Nodes": {}}, missing_gpus="run")
    plan = project.write("plan.json", project.call("plan", "--json").stdout)
    for flags in [], ["--plan", plan, "--part", 0]:
        assert "spans 2 nodes" in project.run(*flags, code=2).stderr and not project.started()
