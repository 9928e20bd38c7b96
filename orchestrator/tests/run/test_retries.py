"""Retries of failed tests, and errors after which the next test gets a new worker."""

import pytest
from sample_code import source
from three_tests import SECOND, write_three_tests


def assert_only_the_third_test_had_a_new_worker(project):
    first_pid, second_pid, third_pid = project.traced("pid")
    assert second_pid == first_pid
    assert third_pid != second_pid


def test_each_retry_gets_a_new_process_and_the_output_of_every_attempt_is_kept(project):
    write_three_tests(
        project,
        call="""
        with open("../attempts", "a") as attempts:
            attempts.write("x")
            attempt = attempts.tell()
        print("attempt", attempt)
        assert attempt > 1
        if attempt == 2:
            os.abort()
        """,
    )

    run = project.run("--retries", 3)

    assert run.outcomes[SECOND] == "flaky"
    assert run.rows[SECOND]["attempts"] == 3
    assert len(set(project.traced("pid"))) == 3
    assert run.junit.count("<flaky") == 2
    assert "attempt 1" in run.junit
    assert "attempt 2" in run.junit


def test_only_on_limits_which_failures_are_retried(project):
    project.write("tests/test_a.py", "def test_net(): raise OSError('reset by peer')\ndef test_sum(): assert 1 == 2\n")
    project.configure(retries={"count": 1, "delay": "100ms", "only_on": ["reset by"]})

    run = project.run(code=1)

    assert [row["attempts"] for row in run.rows.values()] == [2, 1]


def test_restart_on_also_applies_to_an_expected_failure(project):
    write_three_tests(project, call=source("print('the device is wedged')", "pytest.xfail()"))
    project.configure(suite={"restart_on": ["wedged"]})

    project.run()

    assert_only_the_third_test_had_a_new_worker(project)


@pytest.mark.parametrize("error", ["an illegal memory access was encountered", "device-side assert triggered"])
def test_after_a_sticky_cuda_error_the_next_test_gets_a_new_worker(project, error):
    write_three_tests(project, call=f"raise RuntimeError('CUDA error: {error}')")

    run = project.run(code=1)

    assert_only_the_third_test_had_a_new_worker(project)
    assert "ci-run repro" in run.text
