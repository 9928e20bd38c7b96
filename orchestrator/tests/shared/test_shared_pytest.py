"""A shared run of pytest is never greener than pytest, whatever its machines have and however its jobs end."""

from scratch import eventually, results_in
from shared_runs import merge, run_job, start_job


def test_each_case_runs_although_machines_name_and_order_them_differently(shared):
    shared.write(
        "tests/test_a.py",
        """
        import os, pytest
        ROOT = os.environ.get("ROOT", "/runner-1")
        FILES = sorted((f"{ROOT}/{number}.txt" for number in range(1, 5)), reverse="ROOT" in os.environ)

        @pytest.mark.parametrize("file", FILES)
        def test_it(file):
            assert not file.endswith("4.txt")
        """,
    )
    shared.commit()

    run_job(shared, 0, "--no-steal")
    run_job(shared, 1, code=1, ROOT="/home/runner-2")

    assert sorted(test[-6] for test in shared.started()) == list("1234")
    outcomes = {test[-6]: outcome for test, outcome in merge(shared, code=1).outcomes.items()}
    assert outcomes == {"1": "passed", "2": "passed", "3": "passed", "4": "failed"}


def test_splits_that_leave_a_test_to_each_other_are_red(shared):
    shared.passing(2)
    shared.write("tests/test_b.py", "import os\nif 'EXTRA' in os.environ:\n    def test_extra(): assert False")
    shared.write_durations({"test_a.py::test_00": 1, "test_a.py::test_01": 2, "test_b.py::test_extra": 9})
    shared.configure(stage={"splits": 2})
    shared.commit()

    run_job(shared, 0, "--stage", "Unit-1", parts=1)
    run_job(shared, 0, "--stage", "Unit-2", parts=1, EXTRA="1")

    merged = merge(shared, code=1)
    assert results_in(merged.folder / "Unit-1").faults == ["plan-mismatch"]
    assert "no split has run test_b.py::test_extra" in merged.text


def test_a_cancelled_jobs_passes_run_again_if_a_coverage_floor_needs_them(shared):
    shared.load_plugins()
    shared.write("tests/lib.py", "def f():\n    return 1\ndef g():\n    return 2\n")
    shared.write(
        "tests/test_a.py",
        """
        import os, time, lib
        def test_f(): lib.f()
        def test_g():
            while "HANG" in os.environ: time.sleep(0.05)
            lib.g()
        """,
    )
    shared.write_addopts("--cov=lib --cov-fail-under=100")
    shared.commit()
    cancelled = start_job(shared, 0, parts=1, HANG="1")
    eventually(lambda: "test_a.py::test_g" in shared.started())
    cancelled.terminate()
    cancelled.wait(60)

    run_job(shared, 0, parts=1)

    merged = merge(shared)
    assert set(merged.outcomes.values()) == {"passed"}
    assert "lost-job" in merged.faults
    assert shared.started().count("test_a.py::test_f") == 2


def test_a_machine_that_skips_everything_takes_no_work_and_a_rerun_can_make_up_for_it(shared):
    shared.write(
        "tests/test_a.py",
        """
        import os, pytest
        @pytest.mark.skipif("NO_CUDA" in os.environ, reason="no CUDA")
        @pytest.mark.parametrize("n", range(4))
        def test_it(n): pass
        """,
    )
    shared.configure(stage={"all_skipped": "fail"})
    shared.commit()

    run_job(shared, 0, NO_CUDA="1")
    assert len(shared.started()) == 2
    run_job(shared, 1, NO_CUDA="1")
    assert set(merge(shared, "--wait", code=1).outcomes.values()) == {"skipped"}

    run_job(shared, 1)
    assert set(merge(shared, "--wait").outcomes.values()) == {"passed"}


def test_a_rerun_plans_again_after_an_import_error(shared):
    tests = shared.passing(2)
    shared.write("tests/test_b.py", "import os\nassert 'DOWN' not in os.environ\ndef test_hub(): pass")
    shared.commit()
    run_job(shared, 0, code=1, DOWN="1")
    merge(shared, code=1)

    run_job(shared, 0)

    assert merge(shared, "--wait").outcomes == dict.fromkeys([*tests, "test_b.py::test_hub"], "passed")
