"""`ci-run machine --check` passes on healthy machines, and each check fails on a machine with its kind of fault."""

import pytest
from nvidia import gpu, jetson, mig_board
from scratch import eventually

MEMORY_CHECKS = ["memory-after-cancel", "memory-after-kill", "memory-after-ci-run-killed"]
ALL_CHECKS = ["inventory", "mask", "probe", "contention", "sharing", *MEMORY_CHECKS]


def checks_with_result(project, result, code):
    """Checks the machine, which needs no project file, and returns the names of the checks with this result."""
    project.remove("ci-run.yml")
    report = project.json("machine", "--check", code=code)
    assert [check["name"] for check in report["checks"]] == ALL_CHECKS
    assert report["passed"] == (code == 0)
    eventually(lambda: not project.survivors())
    return [check["name"] for check in report["checks"] if check["result"] == result]


@pytest.mark.parametrize(
    ("devices", "skipped"),
    [
        pytest.param(gpu(0) + gpu(1), [], id="two"),
        pytest.param(gpu(0, "stranger", used=40000) + gpu(1), [], id="one in use"),
        pytest.param(gpu(0, "numa,keeps"), [], id="numa"),
        pytest.param(gpu(0, "lags,unlisted"), [], id="slow in a container"),
        pytest.param(mig_board(2), [], id="mig"),
        pytest.param(gpu(0, "exclusive"), ["sharing"], id="exclusive"),
        pytest.param(jetson(), ["sharing", *MEMORY_CHECKS], id="jetson"),
    ],
)
def test_a_healthy_machine_passes(project, set_gpus, devices, skipped):
    set_gpus(devices)

    assert checks_with_result(project, "skipped", code=0) == skipped


@pytest.mark.parametrize(
    ("devices", "failed"),
    [
        pytest.param("", ["inventory"], id="none"),
        pytest.param(gpu(0) + gpu(1, "lost"), ["inventory"], id="lost"),
        pytest.param(gpu(0, "silent"), ["inventory", "probe"], id="silent"),
        pytest.param(gpu(0) + gpu(1, "misnumbered"), ["mask", "probe"], id="misnumbered"),
        pytest.param(gpu(0, "wrong"), ["probe"], id="wrong"),
        pytest.param(gpu(0, "hangs"), ["probe"], id="hangs"),
        pytest.param(gpu(0, "unshareable"), ["sharing"], id="unshareable"),
        pytest.param(gpu(0, "leaks-on-term"), ["memory-after-cancel"], id="term"),
        pytest.param(gpu(0, "leaks-on-kill"), ["memory-after-kill"], id="kill"),
        pytest.param(gpu(0, "leaks-when-orphaned"), ["memory-after-ci-run-killed"], id="orphaned"),
    ],
)
def test_each_check_fails_on_its_fault(project, set_gpus, devices, failed):
    set_gpus(devices)
    project.env["CI_RUN_GPU_TIMEOUT"] = "5s"

    assert checks_with_result(project, "failed", code=3) == failed


def test_the_contention_check_fails_where_file_locks_have_no_effect(project, set_gpus, driver_folder):
    set_gpus(gpu(0))
    project.env.update(LD_PRELOAD=str(driver_folder / "no_locks.so"), CI_RUN_GPU_TIMEOUT="5s")

    assert "contention" in checks_with_result(project, "failed", code=3)


def test_the_console_has_a_line_for_each_check_and_names_the_driver(project, set_gpus):
    set_gpus(gpu(0))

    lines = project.call("machine", "--check").stdout.splitlines()

    assert [line.split()[:2] for line in lines] == [["PASSED", name] for name in ALL_CHECKS]
    assert "stand-in" in lines[0]
