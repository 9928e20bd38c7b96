"""A suspension of ci-run, a low limit on open files, or a very large plan changes no result."""

import json
import resource
import signal
import time

import pytest
from wayward import notes, server, start_run, write_gpu_tests


def limit_open_files(soft, hard):
    """Returns a `preexec_fn`."""
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.usefixtures("with_wayward")
def test_time_during_which_ci_run_is_suspended_does_not_count_towards_a_timeout(project):
    write_gpu_tests(project, 1, "note_and_wait()")
    project.write("test-db/all.txt", "test_a.py TIMEOUT (4s)\n")
    project.configure(stage={"context": "all"})
    process, _ = start_run(project)

    process.send_signal(signal.SIGSTOP)
    # The suspension must really outlast the timeout.
    time.sleep(4.5)
    process.send_signal(signal.SIGCONT)

    project.write("go", "")
    assert process.wait(60) == 0


def test_the_soft_limit_on_open_files_is_raised_for_ci_run_and_not_for_tests(project):
    project.write(
        "tests/test_a.py",
        """
        import resource
        def test_a(): assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 100
        """,
    )
    plan = project.save_plan("--parts", 200)

    project.run("--plan", plan, preexec_fn=limit_open_files(100, 4096))


@pytest.mark.usefixtures("with_wayward")
def test_many_parts_with_servers_run_under_a_low_limit_on_open_files_which_their_tests_keep(project):
    parts = 12
    soft_limit = 104
    hard_limit = 512
    project.write(
        "tests/test_a.py",
        f"""
        import resource
        from helpers import *
        @pytest.mark.parametrize("n", range({parts}))
        def test_a(n):
            note_and_meet({parts}, resource.getrlimit(resource.RLIMIT_NOFILE))
        """,
    )
    project.configure(servers={"api": server()}, timeout="2m")

    project.run("--parts", parts, "--no-steal", "--fail-fast", preexec_fn=limit_open_files(soft_limit, hard_limit))

    assert notes(project) == [[soft_limit, hard_limit]] * parts


def test_a_hard_limit_on_open_files_that_is_too_low_is_named(project):
    project.passing(1)
    plan = project.save_plan("--parts", 200)

    run = project.run("--plan", plan, code=3, preexec_fn=limit_open_files(100, 100))

    assert "ulimit -Hn" in run.text


def test_the_size_limit_for_users_files_does_not_apply_to_a_plan(project):
    project.passing(1)
    padding = " " * (65 << 20)
    plan = project.write("plan.json", json.dumps(project.json("plan")) + padding)

    project.run("--plan", plan)
