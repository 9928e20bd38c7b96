"""`ci-run history`, and the database of past results behind it."""

import os
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing


def recorded_outcomes(project):
    """The past outcomes of every test, by id."""
    tests = project.json("history", "*")["tests"]
    return {test["id"]: [result["outcome"] for result in test["results"]] for test in tests}


def test_history_tells_where_a_test_began_to_fail_and_which_tests_are_flaky_or_slow(project):
    project.write(
        "tests/test_a.py",
        """
        import os, pytest, time
        def test_steady(): time.sleep(0.2)
        def test_breaks(): assert not os.path.exists("broken")
        @pytest.mark.parametrize("side", ["it's; # odd"])
        def test_coin(side):
            if os.path.exists("../flag"):
                os.remove("../flag")
                assert False
        """,
    )
    flaky_test = "test_a.py::test_coin[it's; # odd]"
    project.commit()
    project.write("flag", "")
    good_commit = project.run("--retries", 1).report["commit"]
    project.write("tests/broken", "")
    project.commit()
    project.run(verb="pipeline", code=1)
    bad_commit = project.run(code=1).report["commit"]

    # The pipeline ran the split Unit-1, which counts as the stage Unit.
    story = project.call("history", "test_a.py::test_breaks").stdout
    assert f"failing in Unit since {bad_commit[:10]}; it last passed at {good_commit[:10]}" in story
    assert "Unit-1" not in story

    assert project.json("history", "--slowest")["tests"][0]["id"] == "test_a.py::test_steady"
    assert "1 flaky, 2 passed" in project.call("history", "Unit").stdout
    assert "test_breaks" in project.call("history", "test_a.py::test_brakes", code=2).stderr

    # The list of flaky tests is a valid file of waivers.
    project.write("waives.txt", project.call("history", "--flaky").stdout)
    planned = project.json("plan")["tests"]
    assert [test for test, details in planned.items() if "waiver" in details] == [flaky_test]


def test_parts_that_run_at_the_same_time_and_their_merge_are_recorded_once(project):
    tests = project.passing(4)
    each_once = dict.fromkeys(tests, ["passed"])
    plan = project.save_plan("--parts", 4)
    folders = [project.new_folder() for _ in range(4)]

    processes = []
    for part, folder in enumerate(folders):
        processes.append(project.spawn("--plan", plan, "--part", part, "--out", folder, stdout=subprocess.DEVNULL))
    for process in processes:
        assert process.wait(60) == 0
    assert recorded_outcomes(project) == each_once

    project.merge(plan, *folders)
    assert recorded_outcomes(project) == each_once

    # A merge also records parts that ran on other machines.
    shutil.rmtree(project.root / ".ci-run")
    project.merge(plan, *folders)
    assert recorded_outcomes(project) == each_once


def test_old_runs_are_removed_and_a_damaged_database_fails_no_run(project):
    [test] = project.passing(1)
    project.call()
    [old_folder] = (project.root / ".ci-run/runs").iterdir()
    os.utime(old_folder, (0, 0))
    database_file = project.root / ".ci-run/history.db"
    with closing(sqlite3.connect(database_file)) as database:
        database.execute("UPDATE parts SET started = '2001-01-01T00:00:00Z'")
        database.commit()

    plan_id = project.run().report["plan_id"]

    assert recorded_outcomes(project) == {test: ["passed"]}
    assert not old_folder.exists()

    database_file.write_bytes(b"not a database" * 100)
    run = project.run()

    assert run.report["plan_id"] == plan_id
    assert "not in the history" in run.stderr
    assert "remove it" in project.call("history", code=2).stderr


LOSES_IF_TOLD = "import os\ndef test_fine(): pass\ndef test_race(): assert not os.environ.get('LOSE')\n"


def test_flakes_under_unstable_are_counted_from_commit_to_commit(project):
    project.write("tests/test_a.py", LOSES_IF_TOLD)
    project.write("waives.txt", "test_a.py::test_race UNSTABLE (racy)\n")
    for number, lose in enumerate(["", "1", ""]):
        project.write("version", str(number))
        project.commit()
        project.env["LOSE"] = lose
        project.run()

    listed = project.call("history", "--flaky").stdout

    assert listed == "# waived already: test_a.py::test_race UNSTABLE (flaky in 1 of 3 runs)\n"


def test_history_says_what_is_newly_red(project):
    project.write("tests/test_a.py", LOSES_IF_TOLD + "def test_old(): assert False\n")
    project.run(code=1)
    project.env["LOSE"] = "1"
    project.run(code=1)

    assert project.call("history", "Unit").stdout.endswith("in the last run of Unit:\n  - test_a.py::test_race\n")

    project.run(code=1)
    assert project.json("history", "Unit")["newly_red"] == []


def run_as_if_on(project, host, code):
    """Adds a run to the history as that of another machine, through a merge of its edited journal."""
    folder = project.run(code=code).folder
    journal = folder / "part0/journal.jsonl"
    journal.write_text(journal.read_text().replace(f'"host":"{socket.gethostname()}"', f'"host":"{host}"'))
    project.merge(folder / "plan.json", folder, code=code)


def test_history_names_a_host_on_which_failures_cluster_but_not_one_that_met_a_broken_commit(project):
    project.write("tests/test_a.py", "".join(LOSES_IF_TOLD.replace("race", f"race{n}") for n in range(8)))
    project.commit()
    run_as_if_on(project, "sound", code=0)
    project.write("version", "2")
    project.commit()
    project.env["LOSE"] = "1"
    run_as_if_on(project, "sick", code=1)
    assert project.json("history")["hosts"] == []

    project.env["LOSE"] = ""
    run_as_if_on(project, "sound", code=0)

    assert "failures cluster on sick: 8 in 9 results, against 0 in 18" in project.call("history").stdout


def test_a_test_that_passes_in_some_repetitions_is_flaky(project):
    project.write("tests/test_a.py", "RUNS = []\ndef test_it():\n    RUNS.append(1)\n    assert len(RUNS) % 2\n")
    project.run("--repeat", 4, code=1)

    assert "test_a.py::test_it UNSTABLE" in project.call("history", "--flaky").stdout


def test_a_file_that_no_longer_imports_is_newly_red(project):
    project.passing(1)
    project.run()
    project.write("tests/test_a.py", "import absent")
    project.run(code=1)

    assert project.json("history")["newly_red"] == [{"stage": "Unit", "tests": ["test_a.py"]}]


def test_a_file_that_imports_again_is_not_failing_until_it_breaks_again(project):
    project.write("tests/test_a.py", "import absent")
    project.run(code=1)
    project.passing(2)
    project.run()

    assert project.json("history", "test_a.py")["tests"][0]["failing"] == []

    project.write("tests/test_a.py", "import absent")
    project.run(code=1)

    assert "it last passed at" in project.call("history", "test_a.py").stdout
    assert project.json("history")["newly_red"] == [{"stage": "Unit", "tests": ["test_a.py"]}]


def test_a_test_that_failed_under_a_waiver_is_not_newly_red_without_it(project):
    project.write("tests/test_a.py", "def test_it(): assert False\n")
    project.write("waives.txt", "test_a.py::test_it XFAIL (known)\n")
    project.run()
    project.run("--run-waived", code=1)

    assert project.json("history")["newly_red"] == []
