"""Recorded times: how they are measured, kept and used."""

import json

import pytest


def stored(project, name="ci/durations.json"):
    return json.loads((project.root / name).read_text())


def test_set_up_is_measured_apart_and_failures_are_not_measured(project):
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
    project.write("tests/test_b.py", "def test_bad(): assert 0\n")
    project.run("--store-durations", code=1)
    durations = stored(project)
    assert list(durations["tests"]) == ["test_a.py::TestServed::test_one", "test_a.py::TestServed::test_two"]
    assert list(durations["setup"]) == ["test_a.py", "test_a.py::TestServed"]
    assert max(durations["tests"].values()) < 0.5 and min(durations["setup"].values()) >= 1


def test_ids_that_are_gone_are_dropped_and_those_of_other_stages_kept(project):
    here, unlisted = project.passing(2)
    (other_file,) = project.passing(1, "test_b.py")
    kept, gone = [unlisted, other_file, 'test_a.py -k "01"'], ["test_a.py::test_renamed", "test_deleted.py::test_x"]
    project.listing([here])
    project.write("ci/durations.json", json.dumps({"version": 1, "tests": dict.fromkeys(kept + gone, 7.0)}))
    project.run("--store-durations", "--test", here)
    assert set(stored(project)["tests"]) == {here, *kept, *gone}, "a partial run drops nothing"
    project.run("--store-durations")
    assert set(stored(project)["tests"]) == {here, *kept}


def test_a_test_that_exists_only_under_another_stages_variables_is_kept(project):
    project.write("tests/test_a.py", "import os\nglobals()['test_' + os.environ['KIND']] = lambda: None\n")
    project.configure(stages={kind: {"env": {"KIND": kind}} for kind in ("old", "new")})
    for stage in "old", "new":
        project.run("--stage", stage, "--store-durations")
    assert set(stored(project)["tests"]) == {"test_a.py::test_old", "test_a.py::test_new"}


def test_a_file_of_pytest_splits_stays_in_its_format(project):
    known, new = project.passing(2)
    project.write("times.json", json.dumps({known: 100, "test_a.py::test_gone": 1, "elsewhere.py::test": 0.123456}))
    project.configure(durations="times.json")
    project.run("--store-durations")
    assert stored(project, "times.json") == {
        known: pytest.approx(50, abs=1),
        new: pytest.approx(0, abs=1),
        "elsewhere.py::test": 0.123456,
    }


def test_merge_stores_what_parts_measured_apart(project):
    tests = project.passing(4)
    plan = project.write("plan.json", project.call("plan", "--parts", 2, "--json").stdout)
    folders = [project.run("--plan", plan, "--part", part).folder for part in (0, 1)]
    project.run("--plan", plan, *folders, "--store-durations", verb="merge")
    assert list(stored(project)["tests"]) == tests


def test_simulated_gpus_store_nothing_under_a_gpus_name(project):
    project.passing(1)
    project.configure(stage={"gpu": "B200"}, durations="times/{gpu}.json")
    assert "stored no durations" in project.run("--store-durations", "--simulate-gpus", "B200:1").stderr
    assert not (project.root / "times").exists()


def test_an_entrys_time_is_spread_over_its_tests(project):
    tests = project.passing(4)
    project.listing(['test_a.py -k "not 03"'])
    times = {'test_unittests.py::test_unittests_v2[test_a.py -k "not 03"]': 100, tests[0]: 40}
    project.write("ci/durations.json", json.dumps(times))
    assert [test["estimate_s"] for test in project.json("plan")["tests"].values()] == [40, 30, 30]


def test_auto_takes_the_fewest_parts_that_meet_the_target(project):
    tests = project.passing(6)
    project.write(
        "ci/durations.json", json.dumps({"version": 1, "tests": dict.fromkeys(tests, 600), "setup": {"test_a.py": 60}})
    )
    assert [part["estimate_s"] for part in project.json("plan", "--parts", "auto", "--target", "30m")["parts"]] == [
        1260
    ] * 3
    assert "test_a.py::test_0" in project.call("plan", "--parts", "auto", "--target", "10m", code=2).stderr


def test_an_idle_part_takes_over_another_file_and_the_report_follows(project):
    project.write(
        "tests/test_held.py",
        """
        import os, time
        def test_first():
            open("../held", "w")
            while not os.path.exists("../released"): time.sleep(0.01)
        def test_second(): pass
        def test_last(): open("../released", "w")
        """,
    )
    project.write(
        "tests/test_quick.py",
        "import os, time\ndef test_it():\n    while not os.path.exists('../held'): time.sleep(0.01)\n",
    )
    times = {f"test_held.py::test_{name}": 100 for name in ("first", "second", "last")}
    project.write("ci/durations.json", json.dumps({**times, "test_quick.py::test_it": 300}))
    said = project.run("--parts", 2, "--timeout", "60s")
    assert said.rows["test_held.py::test_last"]["part"] == said.rows["test_quick.py::test_it"]["part"]
    assert {seen["id"]: seen["part"] for seen in project.trace()} == {
        test: row["part"] for test, row in said.rows.items()
    }


def test_a_run_says_when_its_estimates_were_far_off(project):
    (test,) = project.passing(1)
    project.write("ci/durations.json", json.dumps({test: 600}))
    said = project.run()
    assert "far off for 1 test" in said.text and "--store-durations" in said.text
    assert said.report["drift"]["recorded_s"] == 600
    project.write("ci/durations.json", "")
    assert "far off" not in project.run().text, "a guess is no record"


def test_storing_changes_only_the_lines_of_what_was_measured(project):
    measured, unmeasured = project.passing(2)
    project.listing([measured])
    times = {unmeasured: 0.123456, measured: 1000}
    file = project.write("ci/durations.json", json.dumps({"version": 1, "tests": times}))

    def lines():
        project.run("--store-durations")
        return file.read_text().splitlines()

    first, second = lines(), lines()
    assert list(stored(project)["tests"].items()) == [(measured, pytest.approx(250, abs=1)), (unmeasured, 0.1235)]
    assert [line for line in first if line not in second and "::" in line] == [
        line for line in first if measured in line
    ]
