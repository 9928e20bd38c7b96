"""`ci-run machine --check` passes on sound machines, and each of its lines fails on one that is broken in that way."""

import pytest
from nvidia import gpu, jetson, mig_board
from scratch import eventually

MEMORY = ["memory-after-cancel", "memory-after-kill", "memory-after-ci-run-killed"]
ALL = ["inventory", "mask", "probe", "contention", "sharing", *MEMORY]


def checks_with(result, project, code):
    (project.root / "ci-run.yml").unlink()
    said = project.json("machine", "--check", code=code)
    assert [check["name"] for check in said["checks"]] == ALL and said["passed"] == (code == 0)
    eventually(lambda: not project.survivors())
    return [check["name"] for check in said["checks"] if check["result"] == result]


@pytest.mark.parametrize(
    "devices, skipped",
    [
        (gpu(0) + gpu(1), []),
        (gpu(0, "stranger", used=40000) + gpu(1), []),
        (gpu(0, "numa,keeps"), []),
        (gpu(0, "lags,unlisted"), []),
        (mig_board(2), []),
        (gpu(0, "exclusive"), ["sharing"]),
        (jetson(), ["sharing", *MEMORY]),
    ],
    ids=["two", "one in use", "numa", "slow in a container", "mig", "exclusive", "jetson"],
)
def test_a_sound_machine_passes(project, install, devices, skipped):
    install(devices)
    assert checks_with("skipped", project, code=0) == skipped


@pytest.mark.parametrize(
    "devices, failed",
    [
        ("", ["inventory"]),
        (gpu(0) + gpu(1, "lost"), ["inventory"]),
        (gpu(0, "silent"), ["inventory", "probe"]),
        (gpu(0) + gpu(1, "misnumbered"), ["mask", "probe"]),
        (gpu(0, "wrong"), ["probe"]),
        (gpu(0, "hangs"), ["probe"]),
        (gpu(0, "unshareable"), ["sharing"]),
        (gpu(0, "leaks-on-term"), ["memory-after-cancel"]),
        (gpu(0, "leaks-on-kill"), ["memory-after-kill"]),
        (gpu(0, "leaks-when-orphaned"), ["memory-after-ci-run-killed"]),
    ],
    ids=["none", "lost", "silent", "misnumbered", "wrong", "hangs", "unshareable", "term", "kill", "orphaned"],
)
def test_each_line_fails_on_its_fault(project, install, devices, failed):
    install(devices)
    project.env["CI_RUN_GPU_TIMEOUT"] = "5s"
    assert checks_with("failed", project, code=3) == failed


def test_contention_fails_where_locks_exclude_nobody(project, install, driver):
    install(gpu(0))
    project.env.update(LD_PRELOAD=str(driver / "no_locks.so"), CI_RUN_GPU_TIMEOUT="5s")
    assert "contention" in checks_with("failed", project, code=3)


def test_the_console_has_a_line_for_each_check_and_names_the_driver(project, install):
    install(gpu(0))
    lines = project.call("machine", "--check").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [["PASSED", name] for name in ALL]
    assert "stand-in" in lines[0]
