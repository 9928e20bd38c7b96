"""GPUs of each kind, alone and beside other programs, as NVIDIA's headers describe them."""

import os
import signal
import subprocess
import sys

import pytest
from nvidia import TAKES_MEMORY, gpu, jetson, mig_board
from scratch import BINARY, eventually

SERVER = (
    TAKES_MEMORY
    + """
import signal, socket, sys
take(3000)
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
signal.pause()
"""
)


def masks(project):
    return [seen["gpus"] for seen in project.trace()]


def start_with_console(project, *args):
    console = project.new_folder() / "console"
    with console.open("w") as output:
        return project.spawn("--stage", "Unit", *args, stdout=output, stderr=output), console


def two_in_turn(project, kind):
    """Two tests of one part, each with a server or a worker that needs most of a device of 5,000 MiB."""
    if kind == "servers":
        project.write("server.py", SERVER)
        command = [sys.executable, "server.py", "{port}"]
        servers = {name: {"command": command, "ready": {"tcp": True}, "tests": [f"test_{name}*"]} for name in "ab"}
        project.configure(stage={"gpu": "H100"}, servers=servers)
        for name in "ab":
            project.passing(1, f"test_{name}.py")
    else:
        project.write("tests/test_a.py", TAKES_MEMORY + "def test_1(): take(3000)\ndef test_2(): take(3000)\n")
        project.listing(["test_a.py::test_1 ISOLATION", "test_a.py::test_2 ISOLATION"], stage={"gpu": "H100"})


@pytest.mark.parametrize("kind", ["servers", "workers"])
def test_the_next_process_of_a_part_waits_for_the_last_ones_memory(project, install, kind):
    install(gpu(0, "keeps", total=5000))
    two_in_turn(project, kind)
    run, console = start_with_console(project)
    eventually(lambda: "memory of GPU 0" in console.read_text(), 60)
    assert len(project.started()) == 1
    install(gpu(0, total=5000))
    assert run.wait(60) == 0 and len(project.started()) == 2


@pytest.mark.parametrize("spare, code", [("", 3), (gpu(1, total=5000), 0)], ids=["last", "spare"])
def test_memory_that_never_comes_back_within_a_part_is_the_machines_fault(project, install, spare, code):
    install(gpu(0, "keeps", total=5000), spare)
    two_in_turn(project, "servers")
    project.env["CI_RUN_GPU_TIMEOUT"] = "2s"
    said = project.run(code=code)
    assert "stuck" in said.text and masks(project) == (["0"] if code else ["0", "1"])


def test_pages_that_the_kernel_keeps_on_a_numa_gpu_do_not_make_it_stuck(project, install):
    install(gpu(0, "numa,keeps", used=50000))
    two_in_turn(project, "workers")
    project.env["CI_RUN_GPU_TIMEOUT"] = "20s"
    assert project.run().faults == []


@pytest.mark.parametrize("traits", ["stranger", "stranger,numa"])
def test_an_idle_gpu_goes_first_and_a_wait_names_the_program(project, install, traits):
    project.passing(1)
    install(gpu(0, traits, used=20000), gpu(1))
    project.run()
    assert masks(project) == ["1"]

    install(gpu(0, traits, used=20000))
    assert "used by pid 4000000 (20000 MiB)" in project.call("machine").stdout
    run, console = start_with_console(project)
    eventually(lambda: "pid 4000000" in console.read_text())
    install(gpu(0))
    assert run.wait(60) == 0


def test_a_program_that_stays_is_exit_3_but_an_idle_notebook_is_not(project, install):
    project.passing(1)
    install(gpu(0, "stranger", used=400))
    project.run()
    install(gpu(0, "stranger", used=20000))
    project.env["CI_RUN_GPU_TIMEOUT"] = "1s"
    assert "pid 4000000" in project.run(code=3).text


def test_the_link_stub_does_not_hide_the_driver(project, install, driver):
    install(gpu(0))
    project.passing(1)
    project.env["LD_LIBRARY_PATH"] = f"{driver / 'stubs'}:{driver}"
    project.run()
    engine = os.path.join(os.path.dirname(BINARY), "engine")
    project.configure(
        stage={"gpu": "H100"},
        servers={
            "api": {"command": [engine, "serve", "--port", "{port}", "--device", "cuda"], "ready": {"http": "/health"}}
        },
    )
    project.run()


def test_a_jetson_runs_tests(project, install):
    install(jetson())
    project.passing(1)
    project.configure(stage={"gpu": "Orin"})
    assert not project.run().report["degraded"]


@pytest.mark.parametrize("traits", ["ok", "exclusive"])
def test_a_gpu_is_shared_unless_it_is_in_exclusive_process_mode(project, install, traits):
    install(gpu(0, traits))
    project.write("tests/test_a.py", "import time\ndef test_holds(): time.sleep(600)\n")
    project.passing(1, "test_b.py")
    project.configure(stage={"gpu": "H100"}, needs=[{"tests": ["*"], "gpu_memory": "1GiB"}])
    first, _ = start_with_console(project, "--test", "test_a.py")
    eventually(project.started, 60)
    second, console = start_with_console(project, "--test", "test_b.py")
    if traits == "exclusive":
        eventually(lambda: f"pid {first.pid}" in console.read_text(), 60)
        assert len(project.started()) == 1
        first.terminate()
    assert second.wait(60) == 0


def test_mig_slices_serve_one_gpu_tests_and_have_baselines_of_their_own(project, install):
    install(mig_board(2))
    project.write("tests/test_a.py", "def test_1(record_metric): record_metric('t', 1.0, unit='ms', better='lower')\n")
    project.call("perf", "accept", project.run().folder)
    assert masks(project)[0].startswith("MIG-")
    assert [file.name for file in (project.root / "ci/baselines").iterdir()] == ["H100-MIG-1g-10gb.json"]
    project.configure(stage={"gpu": "H100", "gpus": 2})
    assert "only one MIG slice" in project.run(code=3).text


@pytest.mark.parametrize(
    "stage, flags, code",
    [({}, [], 1), ({"all_skipped": "warn"}, [], 0), ({}, ["--simulate-gpus", "H100:1"], 0), ({}, ["-k", "test_1"], 0)],
)
def test_a_stage_that_skips_everything_on_a_real_gpu_is_red(project, install, stage, flags, code):
    install(gpu(0))
    project.write("tests/test_a.py", "import pytest\ndef test_1(): pytest.skip('CUDA is not available')\n")
    project.configure(stage={"gpu": "H100", **stage})
    assert project.run(*flags, code=code).faults == ["all-skipped"]


def test_a_waiting_run_ends_a_dead_runs_test_before_it_takes_its_gpu(project):
    project.write("tests/test_a.py", "import time\ndef test_holds(): time.sleep(600)\n")
    project.configure(stage={"gpu": "B200"})
    first, _ = start_with_console(project, "--simulate-gpus", "B200:1", "--test", "test_a.py")
    (holder,) = eventually(project.trace, 60)
    project.write(
        "tests/test_b.py", f"import os\ndef test_alone(): assert not os.path.exists('/proc/{holder['pid']}/cwd')\n"
    )
    second, console = start_with_console(project, "--simulate-gpus", "B200:1", "--test", "test_b.py")
    eventually(lambda: "waiting" in console.read_text(), 60)
    keepers = subprocess.check_output(["pgrep", "-P", str(first.pid)], text=True).split()
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in first.pid, *map(int, keepers):
            os.kill(pid, number)
    assert second.wait(60) == 0, console.read_text()


def with_server(project, **keys):
    project.write("server.py", SERVER)
    server = {"command": [sys.executable, "server.py", "{port}"], "ready": {"tcp": True}}
    project.configure(stage={"gpu": "H100"}, servers={"api": server}, **keys)


@pytest.mark.parametrize("traits", ["lags", "lags,unlisted", "lags,mps"])
def test_a_server_that_dies_beside_a_worker_starts_again_when_its_memory_is_back(project, install, traits):
    install(gpu(0, traits, total=5000))
    with_server(project, retries=1)
    project.write(
        "server.py", SERVER.replace("signal.pause()", "while not (peer := listener.accept()[0]).recv(1): pass")
    )
    project.write(
        "tests/test_a.py",
        """
        import os, socket
        def test_kills_it_once():
            if not os.path.exists("../flag"):
                open("../flag", "w")
                port = int(os.environ["CI_RUN_SERVER_API_URL"].rpartition(":")[2])
                connection = socket.create_connection(("127.0.0.1", port))
                connection.send(b"x")
                assert connection.recv(1)
        def test_next(): pass
        """,
    )
    project.env["CI_RUN_GPU_TIMEOUT"] = "5s"
    said = project.run()
    assert "closed connections" not in said.text
    assert said.outcomes == {"test_a.py::test_kills_it_once": "flaky", "test_a.py::test_next": "passed"}


@pytest.mark.parametrize("traits", ["ok", "unlisted", "mps", "unsized"])
def test_a_live_servers_memory_is_not_taken_for_stuck(project, install, traits):
    install(gpu(0, traits))
    with_server(project)
    project.write("tests/test_a.py", "def test_1(): raise RuntimeError('misaligned address')\ndef test_2(): pass\n")
    project.env["CI_RUN_GPU_TIMEOUT"] = "3s"
    said = project.run(code=1)
    assert list(said.outcomes.values()) == ["failed", "passed"] and said.faults == []


@pytest.mark.parametrize("parts", [1, 2])
def test_a_sharer_waits_until_its_amount_is_free(project, install, parts):
    install(gpu(0, "lags", total=5000))
    two_in_turn(project, "workers")
    entries = ["test_a.py::test_1 ISOLATION", "test_a.py::test_2 ISOLATION"]
    project.listing(entries, stage={"gpu": "H100"}, needs=[{"tests": ["*"], "gpu_memory": "3300MiB"}])
    project.run("--parts", parts, "--no-steal")


def test_another_runs_memory_is_not_taken_for_the_devices_lowest(project, install):
    install(gpu(0, "unlisted,lags", total=10000))
    project.write(
        "tests/test_a.py",
        TAKES_MEMORY + "import time\ndef test_1(): take(4000); open('../flag', 'w'); time.sleep(600)\n",
    )
    project.write("tests/test_b.py", TAKES_MEMORY + "def test_1(): take(8000)\n")
    first, _ = start_with_console(project, "--test", "test_a.py")
    eventually((project.root / "flag").exists, 60)
    second, console = start_with_console(project, "--test", "test_b.py")
    eventually(lambda: "waiting" in console.read_text(), 60)
    first.terminate()
    assert second.wait(60) == 0, console.read_text()


def test_an_idle_program_of_unknown_size_is_not_charged_with_the_desktop(project, install):
    install(gpu(0, "stranger,unsized", used=2844, total=8192))
    project.passing(1)
    assert project.run().faults == []


def test_of_slices_that_share_their_memory_only_one_is_used(project, install):
    install(mig_board(1), gpu(2, "slice,sibling", prefix="MIG-"), gpu(3, "slice", prefix="MIG-"))
    assert [device["uuid"][:5] for device in project.json("machine")["devices"]] == ["MIG-1", "MIG-3"]


def test_a_driver_that_stops_answering_is_a_machine_fault_and_blocks_no_cancel(project, install):
    install(gpu(0, "silent"))
    project.passing(1)
    run, console = start_with_console(project)
    eventually(lambda: "the driver to answer" in console.read_text(), 60)
    run.terminate()
    assert run.wait(30) == 128 + signal.SIGTERM
    project.env["CI_RUN_GPU_TIMEOUT"] = "2s"
    assert "no answer" in project.run(code=3).text
