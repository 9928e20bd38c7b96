"""Whatever a test does to its process, only that test is blamed, and the others still run."""

import resource
import signal

import pytest
from sample_code import source
from three_tests import FIRST, SECOND, THIRD, write_three_tests


@pytest.mark.parametrize(
    ("phase", "code", "reason"),
    [
        ("call", "os.abort()", "SIGABRT"),
        ("call", "os.kill(os.getpid(), signal.SIGKILL)", "out-of-memory"),
        ("call", "os.killpg(0, signal.SIGKILL)", "SIGKILL"),
        ("call", "pytest.exit('enough', 0)", "status 0"),
        ("call", "raise KeyboardInterrupt", "status"),
        ("call", "os.closerange(3, 4096)", "status"),
        ("teardown", "os._exit(0)", "status 0"),
    ],
)
def test_a_crash_is_blamed_on_the_test_that_was_running(project, phase, code, reason):
    write_three_tests(project, **{phase: code})

    run = project.run(code=1)

    assert run.outcomes == {FIRST: "passed", SECOND: "crashed", THIRD: "passed"}
    assert reason in run.reasons[SECOND]
    assert "so far so good" in run.stdout
    assert project.started() == [FIRST, SECOND, THIRD]


@pytest.mark.parametrize("phase", ["setup", "teardown"])
def test_a_timeout_records_stacks_child_processes_and_the_output_of_on_timeout(project, phase):
    # PyDLL keeps the interpreter lock during the call, as a hung C extension would.
    hang = """
        subprocess.Popen(["sleep", "98"])
        threading.Thread(target=lambda: time.sleep(99), daemon=True).start()
        ctypes.PyDLL(None).sleep(99)
    """
    write_three_tests(project, **{phase: hang})
    project.listing([FIRST, f"{SECOND} TIMEOUT (2s)", THIRD], suite={"on_timeout": ["echo", "examined", "{pid}"]})

    run = project.run(code=1)

    assert run.outcomes == {FIRST: "passed", SECOND: "timed_out", THIRD: "passed"}
    hung_pid = project.traced("pid")[1]
    for evidence in "in around", "in &lt;lambda&gt;", "sleep 98", f"examined {hung_pid}":
        assert evidence in run.junit
    assert not project.survivors()


@pytest.mark.parametrize("code", ["import os\nos.abort()", "import time\ntime.sleep(99)", "raise SystemExit(0)"])
def test_a_file_that_kills_or_hangs_the_collection_fails_alone(project, code):
    others = project.passing(1, "test_a.py") + project.passing(1, "test_z.py")
    project.write("tests/test_m.py", code)

    run = project.run("--timeout", "5s", code=1)

    assert run.outcomes == {"test_m.py": "failed", **dict.fromkeys(others, "passed")}


def write_file_that_kills_workers(project, times):
    """Writes test_a.py, whose import kills that many workers. Each import adds a character to the file `imports`."""
    project.configure(suite={"import_all": False})
    # The first import is that of the collection, in a process of its own.
    project.write(
        "tests/test_a.py",
        f"""
        import os
        with open(os.environ["SCRATCH"] + "/imports", "a") as imports:
            imports.write("x")
            earlier_imports = imports.tell() - 1
        if 1 <= earlier_imports <= {times}:
            os.abort()
        def test_it(): pass
        """,
    )


def test_a_worker_that_dies_as_it_starts_is_started_again(project):
    write_file_that_kills_workers(project, times=2)

    run = project.run()

    assert run.outcomes == {"test_a.py::test_it": "passed"}
    assert run.faults == ["worker-start"] * 2


def test_a_file_that_kills_every_worker_fails_only_its_own_tests(project):
    write_file_that_kills_workers(project, times=99)
    [other] = project.passing(1, "test_b.py")

    assert project.run(code=1).outcomes == {"test_a.py::test_it": "failed", other: "passed"}
    assert project.read("imports") == "x" * 4


def test_a_wrapper_that_cannot_start_leaves_its_tests_not_run(project):
    tests = project.passing(3)
    project.configure(suite={"wrapper": ["no-such-sanitizer"]})

    run = project.run(code=1)

    assert run.outcomes == dict.fromkeys(tests, "not_run")
    assert "no-such-sanitizer" in run.stdout


@pytest.mark.parametrize(("policy", "code"), [("fail", 1), ("warn", 0)])
def test_a_worker_that_crashes_as_it_exits_blames_no_test(project, policy, code):
    write_three_tests(project, call=source("import atexit", "atexit.register(os.abort)"))
    project.configure(suite={"unclean_exit": policy})

    run = project.run(code=code)

    assert set(run.outcomes.values()) == {"passed"}
    assert run.faults == ["unclean-exit"]
    assert "SIGABRT" in run.text


@pytest.mark.parametrize(("policy", "code"), [("fail", 1), ("warn", 0)])
def test_a_stage_in_which_every_test_skipped_has_a_fault(project, policy, code):
    project.write("tests/test_a.py", "import pytest\ndef test_it(): pytest.skip('no GPU')\n")
    project.configure(stage={"all_skipped": policy})

    assert project.run(code=code).faults == ["all-skipped"]


def limit_file_size():
    """Makes writes beyond 1 MiB fail as on a full disk, which needs no privilege."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))


def test_a_full_disk_is_a_machine_fault(project):
    # The test lifts the limit for its own process, so the write that fails is ci-run's.
    write_three_tests(
        project,
        call="""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        print("x" * (2 << 20))
        time.sleep(99)
        """,
    )

    run = project.run(code=3, preexec_fn=limit_file_size)

    assert run.report["verdict"] == "machine_fault"
    assert run.outcomes[THIRD] == "not_run"
