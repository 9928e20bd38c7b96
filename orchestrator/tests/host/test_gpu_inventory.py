"""Which GPUs and facts `ci-run machine` finds. It makes real NVML and CUDA calls, to the stand-in driver."""

import pytest
from nvidia import gpu, mig_board, uuid
from scratch import eventually
from wayward import notes, write_gpu_tests


def device_field(project, field, *args):
    """One field of each device in the output of `ci-run machine`."""
    return [device[field] for device in project.json("machine", *args)["devices"]]


def test_devices_and_facts_come_from_the_driver(project, set_gpus):
    set_gpus(gpu(0, used=12), gpu(1))

    machine = project.json("machine")

    assert [device["uuid"] for device in machine["devices"]] == [uuid(0), uuid(1)]
    assert [device["memory_used_mib"] for device in machine["devices"]] == [12, 0]
    expected_facts = {
        "gpu": "H100 PCIe",
        "gpu_memory": "81559.0",
        "compute_capability": "9.0",
        "system_gpu_count": "2",
        "supports_fp8": "true",
        "sysname": "Linux",
    }
    assert machine["facts"].items() >= expected_facts.items()
    assert "12 of 81559 MiB used" in project.call("machine").stdout


@pytest.mark.usefixtures("set_gpus")
def test_a_driver_that_does_not_start_leaves_only_the_hosts_facts(project):
    machine = project.json("machine")

    assert machine["devices"] == []
    assert "driver does not start" in machine["origin"]
    assert machine["facts"]["system_gpu_count"] == "0"
    assert "gpu" not in machine["facts"]


@pytest.mark.parametrize(
    ("mask", "indices"),
    [
        ("", []),
        ("2, 0", [2, 0]),
        ("1,9,0", [1]),
        (f"GPU-2,{uuid(1)}", [2, 1]),
    ],
)
def test_cuda_visible_devices_narrows_the_devices(project, set_gpus, mask, indices):
    set_gpus(gpu(0), gpu(1), gpu(2))
    project.env["CUDA_VISIBLE_DEVICES"] = mask

    assert device_field(project, "index") == indices


def test_among_different_models_an_index_means_what_it_means_to_cuda(project, set_gpus):
    set_gpus(gpu(0, name="NVIDIA T400"), gpu(1))
    project.env["CUDA_VISIBLE_DEVICES"] = "0"

    # By default, CUDA numbers the fastest device first.
    assert device_field(project, "uuid") == [uuid(1)]

    project.env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    assert device_field(project, "uuid") == [uuid(0)]


def test_a_forbidden_device_gets_no_index_and_a_lost_one_shows_its_fault(project, set_gpus):
    set_gpus(gpu(0, "forbidden"), gpu(1), gpu(2, "lost"))

    healthy, lost = project.json("machine")["devices"]

    assert healthy["index"] == 0
    assert healthy["uuid"] == uuid(1)
    assert healthy["fault"] is None
    assert lost["index"] == 1
    assert "fell off the bus" in lost["fault"]


def test_a_board_in_mig_mode_is_listed_as_its_slices(project, set_gpus):
    set_gpus(mig_board(2))
    slices = [uuid(1, "MIG-"), uuid(2, "MIG-")]
    assert device_field(project, "uuid") == slices

    project.env["CUDA_VISIBLE_DEVICES"] = slices[1]
    assert device_field(project, "uuid") == [slices[1]]


def test_only_one_of_the_mig_slices_that_share_their_memory_is_used(project, set_gpus):
    set_gpus(mig_board(1), gpu(2, "slice,sibling", prefix="MIG-"), gpu(3, "slice", prefix="MIG-"))

    assert device_field(project, "uuid") == [uuid(1, "MIG-"), uuid(3, "MIG-")]


@pytest.mark.usefixtures("with_wayward")
@pytest.mark.parametrize(
    "variable", ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK", "ASCEND_RT_VISIBLE_DEVICES"]
)
def test_the_devices_of_other_vendors_are_those_in_the_vendors_variable(project, set_gpus, variable):
    project.env[variable] = "4,6"
    assert device_field(project, "index") == [4, 6]

    # Each part gets one device in the same variable, and no CUDA_VISIBLE_DEVICES.
    write_gpu_tests(project, 2, f"note_and_meet(2, [os.environ[{variable!r}], MASK])")
    project.run("--parts", 2, "--no-steal")
    assert sorted(notes(project)) == [["4", None], ["6", None]]

    # NVIDIA's devices take precedence.
    set_gpus(gpu(0))
    assert device_field(project, "uuid") == [uuid(0)]


def test_simulated_devices_are_labelled_and_obey_cuda_visible_devices(project):
    project.env["CUDA_VISIBLE_DEVICES"] = "2,3"

    assert device_field(project, "index", "--simulate-gpus", "B200:4") == [2, 3]
    assert "simulated" in project.call("machine", "--simulate-gpus", "B200:4").stdout
    assert "such as B200:4" in project.call("machine", "--simulate-gpus", "B200", code=2).stderr


def test_a_healthy_device_is_probed_once_and_shows_the_run_that_holds_it(project, set_gpus):
    set_gpus(gpu(0))
    project.passing(1)
    project.write(
        "tests/test_b.py",
        """
        import os, time
        def test_b():
            while not os.path.exists("go"):
                time.sleep(0.02)
        """,
    )

    process = project.spawn("--stage", "Unit", "--parts", 2, "--no-steal")
    eventually(lambda: "test_b.py::test_b" in project.started())
    assert device_field(project, "holders") == [[process.pid]]

    project.write("tests/go", "")
    assert process.wait(60) == 0
    assert device_field(project, "holders") == [[]]
    # The stand-in driver logs each kernel launch.
    assert project.read("gpus.launches").split() == [uuid(0)]


def test_a_declared_fact_that_the_machine_contradicts_is_a_machine_fault(project, set_gpus):
    set_gpus(gpu(0))
    project.passing(1)
    project.configure(stage={"gpu": "H100", "facts": {"compute_capability": "10.0"}})

    run = project.run(code=3)

    assert "declares compute_capability: 10.0, but here it is 9.0" in run.text
    assert not project.started()
