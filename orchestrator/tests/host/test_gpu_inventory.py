"""The real NVML and CUDA calls, against the stand-in driver in fixtures/nvidia."""

import pytest
from nvidia import gpu, mig_board, uuid
from scratch import eventually
from wayward import notes, write_gpu_tests


def shown(project, field, *args):
    return [device[field] for device in project.json("machine", *args)["devices"]]


def test_devices_and_facts_come_from_the_driver(project, install):
    install(gpu(0, used=12), gpu(1))
    machine = project.json("machine")
    assert [(one["uuid"], one["memory_used_mib"]) for one in machine["devices"]] == [(uuid(0), 12), (uuid(1), 0)]
    facts = {"gpu": "H100 PCIe", "gpu_memory": "81559.0", "compute_capability": "9.0", "system_gpu_count": "2"}
    assert machine["facts"].items() >= {**facts, "supports_fp8": "true", "sysname": "Linux"}.items()
    assert "12 of 81559 MiB used" in project.call("machine").stdout


def test_a_driver_that_does_not_start_leaves_the_hosts_facts(project, install):
    machine = project.json("machine")
    assert machine["devices"] == [] and "driver does not start" in machine["origin"]
    assert machine["facts"]["system_gpu_count"] == "0" and "gpu" not in machine["facts"]


@pytest.mark.parametrize("mask, indices", [("", []), ("2, 0", [2, 0]), ("1,9,0", [1]), (f"GPU-2,{uuid(1)}", [2, 1])])
def test_the_callers_mask_narrows_the_devices(project, install, mask, indices):
    install(gpu(0), gpu(1), gpu(2))
    project.env["CUDA_VISIBLE_DEVICES"] = mask
    assert shown(project, "index") == indices


def test_cuda_says_what_an_index_means_among_unlike_devices(project, install):
    install(gpu(0, name="NVIDIA T400"), gpu(1))
    project.env["CUDA_VISIBLE_DEVICES"] = "0"
    assert shown(project, "uuid") == [uuid(1)]
    project.env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    assert shown(project, "uuid") == [uuid(0)]


def test_a_forbidden_device_takes_no_number_and_a_lost_one_is_named(project, install):
    install(gpu(0, "forbidden"), gpu(1), gpu(2, "lost"))
    first, second = project.json("machine")["devices"]
    assert (first["index"], first["uuid"], first["fault"]) == (0, uuid(1), None)
    assert second["index"] == 1 and "fell off the bus" in second["fault"]


def test_a_board_in_mig_mode_is_its_slices(project, install):
    install(mig_board(2))
    slices = [uuid(1, "MIG-"), uuid(2, "MIG-")]
    assert shown(project, "uuid") == slices
    project.env["CUDA_VISIBLE_DEVICES"] = slices[1]
    assert shown(project, "uuid") == slices[1:]


@pytest.mark.parametrize(
    "mask", ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK", "ASCEND_RT_VISIBLE_DEVICES"]
)
def test_other_vendors_devices_are_those_that_the_caller_lists(machine, install, mask):
    machine.env[mask] = "4,6"
    assert shown(machine, "index") == [4, 6]
    write_gpu_tests(machine, 2, f"meet(2, [os.environ[{mask!r}], MASK])")
    machine.run("--parts", 2, "--no-steal")
    assert sorted(notes(machine)) == [["4", None], ["6", None]]
    install(gpu(0))
    assert shown(machine, "uuid") == [uuid(0)]


def test_simulated_devices_say_so_and_obey_the_mask(project):
    project.env["CUDA_VISIBLE_DEVICES"] = "2,3"
    assert shown(project, "index", "--simulate-gpus", "B200:4") == [2, 3]
    assert "simulated" in project.call("machine", "--simulate-gpus", "B200:4").stdout
    assert "such as B200:4" in project.call("machine", "--simulate-gpus", "B200", code=2).stderr


def test_a_sound_device_is_probed_once_and_shows_its_holder(project, install):
    install(gpu(0))
    project.passing(1)
    project.write(
        "tests/test_b.py", "import os, time\ndef test_b():\n    while not os.path.exists('go'): time.sleep(0.02)"
    )
    run = project.spawn("--stage", "Unit", "--parts", 2, "--no-steal")
    eventually(lambda: "test_b.py::test_b" in project.started())
    assert shown(project, "holders") == [[run.pid]]
    project.write("tests/go", "")
    assert run.wait(60) == 0 and shown(project, "holders") == [[]]
    assert (project.root / "gpus.launches").read_text().split() == [uuid(0)]


@pytest.mark.parametrize("state, why", [("wrong", "wrong result"), ("crashes", "SIGABRT"), ("hangs", "no answer")])
def test_a_dead_device_is_a_machine_fault_and_runs_no_test(project, install, state, why):
    install(gpu(0, state))
    project.passing(2)
    project.env["CI_RUN_GPU_TIMEOUT"] = "1s" if state == "hangs" else "60s"
    said = project.run("--stage", "Unit", code=3)
    assert why in said.text and uuid(0) in said.text and not project.started()
    eventually(lambda: not project.survivors())


@pytest.mark.parametrize("state, why", [("wrong", "wrong result"), ("lost", "fell off the bus")])
def test_a_bad_device_is_left_out_and_named_in_the_report(project, install, state, why):
    install(gpu(0, state), gpu(1))
    project.passing(2)
    said = project.run()
    (fault,) = said.report["faults"]
    assert {seen["gpus"] for seen in project.trace()} == {"1"} and fault["code"] == "gpu-left-out"
    assert fault["message"].startswith("GPU 0") and why in fault["message"] and why in said.text


@pytest.mark.parametrize("spare, code, masks", [("", 3, ["0"]), (gpu(1), 0, ["0", "1"])], ids=["last", "spare"])
def test_a_device_whose_memory_stays_in_use_is_not_handed_on(machine, install, spare, code, masks):
    install(gpu(0), spare)
    machine.write("full", gpu(0, used=9000) + spare)
    write_gpu_tests(machine, 1, "note(MASK); os.rename(ROOT + '/full', ROOT + '/gpus')")
    write_gpu_tests(machine, 1, "note(MASK)", "b")
    # Another need makes the part give its device back between the two.
    machine.configure(stage={"gpu": "H100"}, needs=[{"tests": ["test_a*"], "locks": ["first"]}])
    machine.env["CI_RUN_GPU_TIMEOUT"] = "3s"
    said = machine.run(code=code)
    assert notes(machine) == masks and ("stuck: 9000 of 81559 MiB" in said.text) == (not spare)
    assert said.outcomes["test_b.py::test_b[0]"] == ("not_run" if code else "passed")


def test_a_device_is_handed_on_when_its_memory_is_back(project, install):
    install(gpu(0, used=70000))
    tests, console = project.passing(1), project.root / "console"
    with console.open("w") as output:
        run = project.spawn("--stage", "Unit", stdout=output, stderr=output)
    eventually(lambda: "memory of GPU 0" in console.read_text())
    assert not project.started()
    install(gpu(0))
    assert run.wait(60) == 0 and project.started() == tests


def test_a_fact_that_the_machine_contradicts_is_its_fault(project, install):
    install(gpu(0))
    project.passing(1)
    project.configure(stage={"gpu": "H100", "facts": {"compute_capability": "10.0"}})
    assert "declares compute_capability: 10.0, but here it is 9.0" in project.run(code=3).text
    assert not project.started()
