"""Leases on GPUs and named locks, between the parts of a run and between runs. The GPUs are simulated."""

import shutil

import pytest
from processes import children_of, kill_together
from scratch import eventually
from wayward import journal_events, notes, start_run, write_gpu_tests

pytestmark = pytest.mark.usefixtures("with_wayward")

STAGE = {"gpu": "B200"}
ONE_GPU = ("--simulate-gpus", "B200:1")
TWO_GPUS = ("--simulate-gpus", "B200:2")


def test_two_runs_get_different_devices_from_cuda_visible_devices(project):
    write_gpu_tests(project, 1, "note_and_meet(2, MASK)")
    project.configure(stage={**STAGE, "gpus": 2})
    project.env["CUDA_VISIBLE_DEVICES"] = "1,2,5,7"

    first, _ = start_run(project, "--simulate-gpus", "B200:8")
    project.run("--simulate-gpus", "B200:8")

    assert first.wait(60) == 0
    devices = [device for mask in notes(project) for device in mask.split(",")]
    assert sorted(devices) == ["1", "2", "5", "7"]


@pytest.mark.parametrize(
    ("need", "obstacle", "mask"),
    [
        ({"gpus": 2}, "2 GPUs (1 of 2 free)", "0,1"),
        ({"exclusive": True}, "the whole machine", None),
        ({"locks": ["hub"]}, "the lock `hub`", "0"),
    ],
)
def test_a_run_waits_for_another_and_says_what_it_waits_for(project, need, obstacle, mask):
    write_gpu_tests(project, 1, "note_and_wait(MASK)")
    write_gpu_tests(project, 1, "note(MASK)", name="b")
    project.configure(stage=STAGE, needs=[{"tests": ["test_b*"], **need}, {"tests": ["*"], "locks": ["hub"]}])
    first, _ = start_run(project, *TWO_GPUS, "--test", "test_a*")

    with open(project.root / "stderr", "w") as stderr:
        second, _ = start_run(project, *TWO_GPUS, "--test", "test_b*", stderr=stderr)

    eventually(lambda: f"waiting: {obstacle}" in project.read("stderr"), 60)
    assert f"pid {first.pid}" in project.read("stderr")
    assert notes(project) == ["0"]

    project.write("go", "")

    assert first.wait(60) == 0
    assert second.wait(60) == 0
    assert notes(project) == ["0", mask]


def test_as_many_parts_share_a_device_as_fit_into_its_memory(project):
    write_gpu_tests(project, 3, "note_and_wait(MASK)")
    project.configure(stage=STAGE, needs=[{"tests": ["*"], "gpu_memory": "70GiB"}])

    process, folder = start_run(project, "--parts", 3, "--no-steal", *ONE_GPU, wait_for_notes=2)

    waits = eventually(lambda: journal_events(folder, "waiting"))
    assert "71680 MiB on a GPU" in waits[0]["reason"]
    assert notes(project) == ["0", "0"]
    project.write("go", "")
    assert process.wait(60) == 0


def test_a_lease_outlasts_the_removal_of_the_lock_folder(project):
    write_gpu_tests(project, 1, "note_and_wait(MASK)")
    write_gpu_tests(project, 1, "note(MASK)", name="b")
    project.configure(stage=STAGE)
    first, _ = start_run(project, *TWO_GPUS, "--test", "test_a*")

    # A job that cleans /tmp does this.
    shutil.rmtree(project.env["CI_RUN_LOCK_DIR"])
    project.run(*TWO_GPUS, "--test", "test_b*")

    project.write("go", "")
    assert first.wait(60) == 0
    assert sorted(notes(project)) == ["0", "1"]


def test_a_waiting_run_kills_the_test_of_a_dead_run_before_it_takes_its_gpu(project):
    project.write("tests/test_a.py", "import time\ndef test_holds(): time.sleep(600)\n")
    project.configure(stage=STAGE)
    first, _ = project.spawn_logged("--stage", "Unit", *ONE_GPU, "--test", "test_a.py")
    [holder] = eventually(project.trace, 60)
    project.write(
        "tests/test_b.py",
        f"""
        import os
        def test_alone(): assert not os.path.exists("/proc/{holder["pid"]}/cwd")
        """,
    )
    second, console = project.spawn_logged("--stage", "Unit", *ONE_GPU, "--test", "test_b.py")
    eventually(lambda: "waiting" in console.read_text(), 60)

    # The first run's keepers die with it, so its test lives on.
    keepers = children_of(first.pid)
    assert keepers
    kill_together([first.pid, *keepers])

    assert second.wait(60) == 0, console.read_text()
