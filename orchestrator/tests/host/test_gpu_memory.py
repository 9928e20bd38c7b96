"""A GPU is handed to the next process only when its memory is free, whoever used it before.

The traits of the devices, such as `keeps`, `lags` and `stranger`, are explained in fixtures/nvidia/machine.h.
"""

import sys

import pytest
from nvidia import TAKES_MEMORY, gpu
from sample_code import define, source
from scratch import eventually
from wayward import notes, write_gpu_tests

SERVER = {"command": [sys.executable, "server.py", "{port}"], "ready": {"tcp": True}}


def write_server(project, after_listening="signal.pause()"):
    """Writes the program of SERVER, which takes 3,000 MiB."""
    start = """
        import signal, socket, sys
        take(3000)
        listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    """
    project.write("server.py", source(TAKES_MEMORY, start, after_listening))


def two_servers_in_turn(project):
    """Writes two tests, each with a server of its own that takes most of a device of 5,000 MiB."""
    write_server(project)
    project.passing(1, "test_a.py")
    project.passing(1, "test_b.py")
    servers = {"a": {**SERVER, "tests": ["test_a*"]}, "b": {**SERVER, "tests": ["test_b*"]}}
    project.configure(stage={"gpu": "H100"}, servers=servers)


def two_workers_in_turn(project, **settings):
    """Writes two tests, each with a worker of its own that takes most of a device of 5,000 MiB."""
    project.write("tests/test_a.py", source(TAKES_MEMORY, "def test_1(): take(3000)", "def test_2(): take(3000)"))
    project.listing(["test_a.py::test_1 ISOLATION", "test_a.py::test_2 ISOLATION"], stage={"gpu": "H100"}, **settings)


# Memory that was in use before the run


def test_a_run_waits_until_the_memory_of_its_device_is_free(project, set_gpus):
    set_gpus(gpu(0, used=70000))
    tests = project.passing(1)

    process, console = project.spawn_logged("--stage", "Unit")
    eventually(lambda: "memory of GPU 0" in console.read_text())
    assert not project.started()

    set_gpus(gpu(0))
    assert process.wait(60) == 0
    assert project.started() == tests


@pytest.mark.parametrize("traits", ["stranger", "stranger,numa"])
def test_an_idle_gpu_is_preferred_and_a_wait_names_the_other_program(project, set_gpus, traits):
    project.passing(1)
    busy_gpu = gpu(0, traits, used=20000)

    set_gpus(busy_gpu, gpu(1))
    project.run()
    assert project.traced("gpus") == ["1"]

    set_gpus(busy_gpu)
    assert "used by pid 4000000 (20000 MiB)" in project.call("machine").stdout
    process, console = project.spawn_logged("--stage", "Unit")
    eventually(lambda: "pid 4000000" in console.read_text())
    set_gpus(gpu(0))
    assert process.wait(60) == 0


def test_another_program_is_a_machine_fault_only_if_it_keeps_much_memory(project, set_gpus):
    project.passing(1)

    # An idle notebook holds about this much.
    set_gpus(gpu(0, "stranger", used=400))
    project.run()

    set_gpus(gpu(0, "stranger", used=20000))
    project.env["CI_RUN_GPU_TIMEOUT"] = "1s"
    assert "pid 4000000" in project.run(code=3).text


def test_the_desktops_memory_is_not_attributed_to_an_idle_program_of_unknown_size(project, set_gpus):
    set_gpus(gpu(0, "stranger,unsized", used=2844, total=8192))
    project.passing(1)

    assert project.run().faults == []


def test_memory_that_another_run_holds_is_not_mistaken_for_the_devices_idle_level(project, set_gpus):
    set_gpus(gpu(0, "unlisted,lags", total=10000))
    holds_memory = define("test_1()", "take(4000)", "open('../flag', 'w')", "time.sleep(600)")
    project.write("tests/test_a.py", source(TAKES_MEMORY, "import time", holds_memory))
    project.write("tests/test_b.py", source(TAKES_MEMORY, "def test_1(): take(8000)"))
    first, _ = project.spawn_logged("--stage", "Unit", "--test", "test_a.py")
    eventually(lambda: project.exists("flag"), 60)
    second, console = project.spawn_logged("--stage", "Unit", "--test", "test_b.py")
    eventually(lambda: "waiting" in console.read_text(), 60)

    first.terminate()

    assert second.wait(60) == 0, console.read_text()


# Memory that the run's own processes leave


@pytest.mark.parametrize("write_project", [two_servers_in_turn, two_workers_in_turn])
def test_the_next_process_of_a_part_waits_for_the_memory_of_the_previous_one(project, set_gpus, write_project):
    set_gpus(gpu(0, "keeps", total=5000))
    write_project(project)

    process, console = project.spawn_logged("--stage", "Unit")
    eventually(lambda: "memory of GPU 0" in console.read_text(), 60)
    assert len(project.started()) == 1

    set_gpus(gpu(0, total=5000))
    assert process.wait(60) == 0
    assert len(project.started()) == 2


@pytest.mark.parametrize(
    ("spare_gpu", "code", "masks"),
    [("", 3, ["0"]), (gpu(1, total=5000), 0, ["0", "1"])],
    ids=["last", "spare"],
)
def test_a_part_gives_up_a_device_whose_memory_is_never_freed(project, set_gpus, spare_gpu, code, masks):
    set_gpus(gpu(0, "keeps", total=5000), spare_gpu)
    two_servers_in_turn(project)
    project.env["CI_RUN_GPU_TIMEOUT"] = "2s"

    run = project.run(code=code)

    assert "stuck" in run.text
    assert project.traced("gpus") == masks


@pytest.mark.usefixtures("with_wayward")
@pytest.mark.parametrize(
    ("spare_gpu", "code", "masks", "outcome"),
    [("", 3, ["0"], "not_run"), (gpu(1), 0, ["0", "1"], "passed")],
    ids=["last", "spare"],
)
def test_a_device_whose_memory_stays_in_use_is_not_leased_again(project, set_gpus, spare_gpu, code, masks, outcome):
    set_gpus(gpu(0), spare_gpu)
    # The first test swaps the driver's devices for these.
    project.write("full", gpu(0, used=9000) + spare_gpu)
    write_gpu_tests(project, 1, source("note(MASK)", "os.rename(ROOT + '/full', ROOT + '/gpus')"))
    write_gpu_tests(project, 1, "note(MASK)", name="b")
    # The tests have different needs, which makes the part release its device between the two.
    project.configure(stage={"gpu": "H100"}, needs=[{"tests": ["test_a*"], "locks": ["first"]}])
    project.env["CI_RUN_GPU_TIMEOUT"] = "3s"

    run = project.run(code=code)

    assert notes(project) == masks
    assert run.outcomes["test_b.py::test_b[0]"] == outcome
    had_to_wait = not spare_gpu
    assert ("stuck: 9000 of 81559 MiB" in run.text) == had_to_wait


def test_pages_that_the_kernel_keeps_on_a_numa_gpu_do_not_make_it_stuck(project, set_gpus):
    set_gpus(gpu(0, "numa,keeps", used=50000))
    two_workers_in_turn(project)
    project.env["CI_RUN_GPU_TIMEOUT"] = "20s"

    assert project.run().faults == []


@pytest.mark.parametrize("traits", ["lags", "lags,unlisted", "lags,mps"])
def test_a_server_that_dies_beside_a_live_worker_is_restarted_once_its_memory_is_free(project, set_gpus, traits):
    set_gpus(gpu(0, traits, total=5000))
    exit_on_first_byte = """
        while True:
            connection, _ = listener.accept()
            if connection.recv(1):
                break
    """
    write_server(project, after_listening=exit_on_first_byte)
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
    project.configure(stage={"gpu": "H100"}, servers={"api": SERVER}, retries=1)
    project.env["CI_RUN_GPU_TIMEOUT"] = "5s"

    run = project.run()

    assert "closed connections" not in run.text
    assert run.outcomes == {"test_a.py::test_kills_it_once": "flaky", "test_a.py::test_next": "passed"}


@pytest.mark.parametrize("traits", ["ok", "unlisted", "mps", "unsized"])
def test_the_memory_of_a_live_server_is_not_mistaken_for_stuck_memory(project, set_gpus, traits):
    set_gpus(gpu(0, traits))
    write_server(project)
    project.configure(stage={"gpu": "H100"}, servers={"api": SERVER})
    # This CUDA error makes ci-run replace the worker, and keep the server.
    project.write("tests/test_a.py", "def test_1(): raise RuntimeError('misaligned address')\ndef test_2(): pass\n")
    project.env["CI_RUN_GPU_TIMEOUT"] = "3s"

    run = project.run(code=1)

    assert list(run.outcomes.values()) == ["failed", "passed"]
    assert run.faults == []


@pytest.mark.parametrize("parts", [1, 2])
def test_a_test_on_a_shared_gpu_waits_until_the_memory_that_it_declared_is_free(project, set_gpus, parts):
    set_gpus(gpu(0, "lags", total=5000))
    two_workers_in_turn(project, needs=[{"tests": ["*"], "gpu_memory": "3300MiB"}])

    project.run("--parts", parts, "--no-steal")
