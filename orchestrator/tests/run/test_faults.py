"""Whatever a test does to its process, it alone is blamed and the rest still run."""

import json
import os
import resource
import signal

import pytest
from scratch import eventually

AROUND = """
import ctypes, os, signal, subprocess, sys, threading, time, pytest
@pytest.fixture
def before():
    {setup}
    yield
    {teardown}
def test_1(): pass
def test_2(before):
    print("so far so good")
    {call}
def test_3(): pass
"""
FIRST, SECOND, THIRD = (f"test_a.py::test_{n}" for n in (1, 2, 3))


def around(project, setup="pass", call="pass", teardown="pass"):
    project.write("tests/test_a.py", AROUND.format(setup=setup, call=call, teardown=teardown))


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ({"call": "os.abort()"}, "SIGABRT"),
        ({"call": "os.kill(os.getpid(), signal.SIGKILL)"}, "out-of-memory"),
        ({"call": "os.killpg(0, signal.SIGKILL)"}, "SIGKILL"),
        ({"call": "pytest.exit('enough', 0)"}, "status 0"),
        ({"call": "raise KeyboardInterrupt"}, "status"),
        ({"call": "os.closerange(3, 4096)"}, "status"),
        ({"teardown": "os._exit(0)"}, "status 0"),
    ],
    ids=str,
)
def test_a_crash(project, code, reason):
    around(project, **code)
    said = project.run(code=1)
    assert said.outcomes == {FIRST: "passed", SECOND: "crashed", THIRD: "passed"}
    assert reason in said.rows[SECOND]["reason"] and "so far so good" in said.stdout
    assert project.started() == [FIRST, SECOND, THIRD]


@pytest.mark.parametrize("phase", ["setup", "teardown"])
def test_a_hang_keeps_stacks_processes_and_what_on_timeout_prints(project, phase):
    thread = "threading.Thread(target=lambda: time.sleep(99), daemon=True).start()"
    around(project, **{phase: f"subprocess.Popen(['sleep', '98']); {thread}; ctypes.PyDLL(None).sleep(99)"})
    project.listing([FIRST, f"{SECOND} TIMEOUT (2s)", THIRD], suite={"on_timeout": ["echo", "examined", "{pid}"]})
    said = project.run(code=1)
    assert said.outcomes == {FIRST: "passed", SECOND: "timed_out", THIRD: "passed"}
    for kept in ("in before", "in &lt;lambda&gt;", "sleep 98", f"examined {project.trace()[1]['pid']}"):
        assert kept in said.junit
    assert not project.survivors()


@pytest.mark.parametrize("code", ["import os; os.abort()", "import time; time.sleep(99)", "raise SystemExit(0)"])
def test_a_file_that_kills_or_hangs_the_collection_is_failed_alone(project, code):
    others = project.passing(1, "test_a.py") + project.passing(1, "test_z.py")
    project.write("tests/test_m.py", code)
    said = project.run("--timeout", "5s", code=1)
    assert said.outcomes == {"test_m.py": "failed", **dict.fromkeys(others, "passed")}


def dies_in_workers(project, file, times):
    """The collection is the first import, in a process of its own."""
    project.configure(suite={"import_all": False})
    count = f"log = open({str(project.root / 'imports')!r}, 'a'); log.write('x'); log.flush()"
    project.write(
        f"tests/{file}", f"import os\n{count}\nif 1 < log.tell() <= {1 + times}: os.abort()\ndef test_it(): pass\n"
    )


def test_a_worker_that_dies_at_its_start_is_tried_again(project):
    dies_in_workers(project, "test_a.py", times=2)
    said = project.run()
    assert said.outcomes == {"test_a.py::test_it": "passed"} and said.faults == ["worker-start"] * 2


def test_a_file_that_kills_every_worker_fails_its_own_tests_only(project):
    dies_in_workers(project, "test_a.py", times=99)
    (other,) = project.passing(1, "test_b.py")
    assert project.run(code=1).outcomes == {"test_a.py::test_it": "failed", other: "passed"}
    assert (project.root / "imports").read_text() == "x" * 4


def test_a_wrapper_that_cannot_start_leaves_tests_not_run(project):
    tests = project.passing(3)
    project.configure(suite={"wrapper": ["no-such-sanitizer"]})
    said = project.run(code=1)
    assert said.outcomes == dict.fromkeys(tests, "not_run") and "no-such-sanitizer" in said.stdout


@pytest.mark.parametrize(
    ("suite", "hint"), [({"python": "no-such-python"}, "no-such-python"), ({"args": ["--wat"]}, "--wat")]
)
def test_a_suite_that_cannot_work_is_wrong_input(project, suite, hint):
    project.passing(1)
    project.configure(suite=suite)
    assert hint in project.call(code=2).stderr


def test_retries_are_fresh_processes_and_keep_every_attempts_output(project):
    tries = "log = open('../tries', 'a'); log.write('x'); log.flush(); print('attempt', log.tell())"
    around(project, call=f"{tries}; assert log.tell() > 1; log.tell() > 2 or os.abort()")
    said = project.run("--retries", 3)
    assert (said.outcomes[SECOND], said.rows[SECOND]["attempts"]) == ("flaky", 3)
    assert len({seen["pid"] for seen in project.trace()}) == 3
    assert said.junit.count("<flaky") == 2 and "attempt 1" in said.junit and "attempt 2" in said.junit


def test_only_on_limits_what_is_retried(project):
    project.write("tests/test_a.py", "def test_net(): raise OSError('reset by peer')\ndef test_sum(): assert 1 == 2\n")
    project.configure(retries={"count": 1, "delay": "100ms", "only_on": ["reset by"]})
    assert [row["attempts"] for row in project.run(code=1).rows.values()] == [2, 1]


def test_restart_on_also_heeds_an_expected_failure(project):
    around(project, call="print('the device is wedged'); pytest.xfail()")
    project.configure(suite={"restart_on": ["wedged"]})
    project.run()
    first, second, third = (seen["pid"] for seen in project.trace())
    assert first == second != third


def test_fail_fast_stops_the_other_parts(project):
    project.write(
        "tests/test_a.py",
        """
        import os, time
        def test_bad():
            while not os.path.exists("../waiting"): time.sleep(0.01)
            assert 0
        def test_long():
            open("../waiting", "w")
            time.sleep(99)
        """,
    )
    said = project.run("--parts", 2, "--fail-fast", code=1)
    assert said.outcomes == {"test_a.py::test_bad": "failed", "test_a.py::test_long": "not_run"}


def test_a_slow_test_is_named_while_it_runs_and_a_signal_leaves_a_report(project):
    around(project, call="time.sleep(99)")
    project.configure(slow="300ms")
    out, console = project.new_folder(), project.root / "console"
    with console.open("w") as file:
        run = project.spawn("--out", out, stderr=file, stdout=file)
    eventually(lambda: console.read_text().count(f"slow: {SECOND}") >= 2)
    run.send_signal(signal.SIGTERM)
    assert run.wait(10) == 143
    report = json.loads((out / "report.json").read_text())
    assert [row["outcome"] for row in report["tests"]] == ["passed", "not_run", "not_run"]
    assert report["verdict"] == "cancelled" and not project.survivors()


@pytest.mark.parametrize("where", ["setup", "collection"])
@pytest.mark.parametrize("how", ["signal", "global_timeout"])
def test_a_stop_before_the_first_test_leaves_a_report(project, where, how):
    wait = f"import time; open({str(project.root / 'waiting')!r}, 'w'); time.sleep(99)"
    project.write("tests/test_a.py", wait)
    limit = {"global_timeout": "2s"} if how == "global_timeout" else {}
    project.configure(suite={"setup": [["python3", "-c", wait]] if where == "setup" else []}, **limit)
    out = project.new_folder()
    run = project.spawn("--out", out)
    if how == "signal":
        eventually((project.root / "waiting").exists)
        run.send_signal(signal.SIGINT)
    ended = run.wait(20), json.loads((out / "report.json").read_text())["verdict"]
    assert ended == ((130, "cancelled") if how == "signal" else (1, "failed")) and not project.survivors()


def test_a_flood_of_output_is_capped_and_keeps_its_head_and_tail(project):
    around(project, call="[os.write(1, b'x' * 65535 + b'\\n') for _ in range(5000)]; print('the end'); assert 0")
    out = project.new_folder()
    _, status, usage = os.wait4(project.spawn("--out", out).pid, 0)
    assert os.waitstatus_to_exitcode(status) == 1 and usage.ru_maxrss < 150 << 10
    assert sum(file.stat().st_size for file in out.rglob("*")) < 17 << 20
    junit = (out / "junit.xml").read_text()
    assert "so far so good" in junit and "the end" in junit


def test_a_full_disk_is_the_machines_fault(project):
    """A limit on file size fails writes as a full disk does, and needs no privilege."""

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))

    lift = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)"
    around(project, call=f"{lift}; print('x' * (2 << 20)); time.sleep(99)")
    said = project.run(code=3, preexec_fn=limit_files)
    assert said.report["verdict"] == "machine_fault" and said.outcomes[THIRD] == "not_run"


@pytest.mark.parametrize("error", ["an illegal memory access was encountered", "device-side assert triggered"])
def test_a_poisoned_process_fails_no_later_test(project, error):
    around(project, call=f"raise RuntimeError('CUDA error: {error}')")
    said = project.run(code=1)
    first, second, third = (seen["pid"] for seen in project.trace())
    assert first == second != third and "ci-run repro" in said.text


@pytest.mark.parametrize(("policy", "code"), [("fail", 1), ("warn", 0)])
def test_a_worker_that_crashes_as_it_ends_blames_no_test(project, policy, code):
    around(project, call="import atexit; atexit.register(os.abort)")
    project.configure(suite={"unclean_exit": policy})
    said = project.run(code=code)
    assert set(said.outcomes.values()) == {"passed"} and said.faults == ["unclean-exit"] and "SIGABRT" in said.text


@pytest.mark.parametrize(("policy", "code"), [("fail", 1), ("warn", 0)])
def test_a_stage_in_which_everything_skipped_says_so(project, policy, code):
    project.write("tests/test_a.py", "import pytest\ndef test_it(): pytest.skip('no GPU')\n")
    project.configure(stage={"all_skipped": policy})
    assert project.run(code=code).faults == ["all-skipped"]


def test_global_timeout_ends_a_test_that_ignores_signals(project):
    around(project, call="signal.signal(signal.SIGTERM, signal.SIG_IGN); ctypes.PyDLL(None).sleep(99)")
    project.configure(global_timeout="5s")
    said = project.run(code=1)
    assert said.outcomes[SECOND] == said.outcomes[THIRD] == "not_run"
    assert "global-timeout" in said.faults and not project.survivors()


@pytest.mark.parametrize(
    "flood",
    [
        "[os.write(2, b'x' * (1 << 20)) for _ in range(300)]",
        "[sys.stdout.write('x' * (1 << 20)) for _ in range(300)]",
        "import logging; [logging.error('x' * (1 << 20)) for _ in range(300)]",
    ],
    ids=["one-line", "sys.stdout", "logging"],
)
def test_no_kind_of_flood_is_held_in_memory(project, flood):
    peak = "import resource; open('../peak', 'w').write(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))"
    around(project, call=f"{flood}; {peak}; assert 0")
    said = project.run(code=1)
    assert int((project.root / "peak").read_text()) < 150 << 10
    assert sum(file.stat().st_size for file in said.folder.rglob("*")) < 17 << 20 and len(said.text) < 1 << 20


def test_caplog_keeps_every_record_of_a_flood(project):
    flood = "[logging.error('x' * (1 << 20)) for _ in range(6)]"
    project.write("tests/test_a.py", f"import logging\ndef test_it(caplog): {flood}; assert len(caplog.records) == 6\n")
    assert project.run().outcomes == {"test_a.py::test_it": "passed"}


def test_a_hang_that_prints_on_and_on_still_shows_its_stack(project):
    around(project, call="while True: print('still waiting ' * 100)")
    project.listing([FIRST, f"{SECOND} TIMEOUT (1s)", THIRD])
    said = project.run(code=1)
    assert said.outcomes[SECOND] == "timed_out" and "in test_2" in said.junit
