"""The file of recorded durations: what `--store-durations` measures, keeps and drops."""

import json

import pytest
from scratch import read_json


def stored_durations(project, name="ci/durations.json"):
    return read_json(project.root / name)


def test_shared_setup_is_measured_separately_and_failed_tests_are_not_measured(project):
    project.write(
        "tests/test_a.py",
        """
        import time, pytest
        @pytest.fixture(scope="session", autouse=True)
        def everyone(): time.sleep(1)
        @pytest.fixture(scope="module")
        def model(): time.sleep(1)
        class TestServed:
            def setup_class(cls): time.sleep(0.5)
            def teardown_class(cls): time.sleep(0.5)
            def test_one(self, model): pass
            def test_two(self): pass
        """,
    )
    project.write("tests/test_b.py", "def test_bad(): assert False\n")

    project.run("--store-durations", code=1)

    durations = stored_durations(project)
    assert list(durations["tests"]) == ["test_a.py::TestServed::test_one", "test_a.py::TestServed::test_two"]
    assert list(durations["setup"]) == ["test_a.py", "test_a.py::TestServed"]
    assert max(durations["tests"].values()) < 0.5
    assert min(durations["setup"].values()) >= 1


def test_a_full_run_drops_tests_that_no_longer_exist_and_keeps_those_of_other_stages(project):
    listed, unlisted = project.passing(2)
    [in_other_file] = project.passing(1, "test_b.py")
    project.listing([listed])
    existing = [unlisted, in_other_file, 'test_a.py -k "01"']
    gone = ["test_a.py::test_renamed", "test_deleted.py::test_x"]
    project.write_durations({"version": 1, "tests": dict.fromkeys(existing + gone, 7.0)})

    project.run("--store-durations", "--test", listed)
    assert set(stored_durations(project)["tests"]) == {listed, *existing, *gone}, "a partial run drops nothing"

    project.run("--store-durations")
    assert set(stored_durations(project)["tests"]) == {listed, *existing}


def test_a_test_that_exists_only_under_another_stages_variables_is_kept(project):
    project.write("tests/test_a.py", "import os\nglobals()['test_' + os.environ['KIND']] = lambda: None\n")
    project.configure(stages={"old": {"env": {"KIND": "old"}}, "new": {"env": {"KIND": "new"}}})

    project.run("--stage", "old", "--store-durations")
    project.run("--stage", "new", "--store-durations")

    assert set(stored_durations(project)["tests"]) == {"test_a.py::test_old", "test_a.py::test_new"}


def test_a_file_in_the_format_of_pytest_split_stays_in_that_format(project):
    known, new = project.passing(2)
    project.write("times.json", json.dumps({known: 100, "test_a.py::test_gone": 1, "elsewhere.py::test": 0.123456}))
    project.configure(durations="times.json")

    project.run("--store-durations")

    # A new measurement is averaged with the recorded one.
    assert stored_durations(project, "times.json") == {
        known: pytest.approx(50, abs=1),
        new: pytest.approx(0, abs=1),
        "elsewhere.py::test": 0.123456,
    }


def test_merge_stores_what_separate_parts_measured(project):
    tests = project.passing(4)
    plan = project.save_plan("--parts", 2)
    folders = [project.run_part(plan, part) for part in range(2)]

    project.merge(plan, *folders, "--store-durations")

    assert list(stored_durations(project)["tests"]) == tests


def test_a_run_on_simulated_gpus_stores_nothing_under_a_gpus_name(project):
    project.passing(1)
    project.configure(stage={"gpu": "B200"}, durations="times/{gpu}.json")

    run = project.run("--store-durations", "--simulate-gpus", "B200:1")

    assert "stored no durations" in run.stderr
    assert not project.exists("times")


def test_a_run_says_when_the_recorded_durations_were_far_off(project):
    [test] = project.passing(1)
    project.write_durations({test: 600})

    run = project.run()

    assert "far off for 1 test" in run.text
    assert "--store-durations" in run.text
    assert run.report["drift"]["recorded_s"] == 600

    project.write("ci/durations.json", "")
    assert "far off" not in project.run().text, "the estimate for a test without a record is only a guess"


def test_storing_changes_only_the_lines_of_the_tests_that_were_measured(project):
    measured, unmeasured = project.passing(2)
    project.listing([measured])
    file = project.write_durations({"version": 1, "tests": {unmeasured: 0.123456, measured: 1000}})

    project.run("--store-durations")
    first_lines = file.read_text().splitlines()
    project.run("--store-durations")
    second_lines = file.read_text().splitlines()

    stored = list(stored_durations(project)["tests"].items())
    assert stored == [(measured, pytest.approx(250, abs=1)), (unmeasured, 0.1235)]
    changed_test_lines = [line for line in first_lines if line not in second_lines and "::" in line]
    assert changed_test_lines == [line for line in first_lines if measured in line]
