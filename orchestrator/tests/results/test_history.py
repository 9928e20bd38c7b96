import os
import shutil
import sqlite3
import subprocess

TESTS = """
    import os, pytest, time
    def test_steady(): time.sleep(0.2)
    def test_breaks(): assert not os.path.exists("broken")
    @pytest.mark.parametrize("side", ["it's; # odd"])
    def test_coin(side):
        if os.path.exists("../flag"):
            os.remove("../flag")
            assert False
"""
COIN = "test_a.py::test_coin[it's; # odd]"


def results(project, test="*"):
    return {one["id"]: [past["outcome"] for past in one["results"]] for one in project.json("history", test)["tests"]}


def test_it_tells_where_a_test_began_to_fail_and_which_are_flaky_or_slow(project):
    project.write("tests/test_a.py", TESTS)
    project.commit()
    project.write("flag", "")
    good = project.run("--retries", 1).report["commit"]
    project.write("tests/broken", "")
    project.commit()
    project.run(verb="pipeline", code=1)
    bad = project.run(code=1).report["commit"]
    said = project.call("history", "test_a.py::test_breaks").stdout
    assert f"failing in Unit since {bad[:10]}; it last passed at {good[:10]}" in said and "Unit-1" not in said
    assert project.json("history", "--slowest")["tests"][0]["id"] == "test_a.py::test_steady"
    assert "1 flaky, 2 passed" in project.call("history", "Unit").stdout
    assert "test_breaks" in project.call("history", "test_a.py::test_brakes", code=2).stderr
    project.write("waives.txt", project.call("history", "--flaky").stdout)
    assert [name for name, test in project.json("plan")["tests"].items() if "waiver" in test] == [COIN]


def test_parts_side_by_side_and_their_merge_count_once(project):
    ids = project.passing(4)
    plan = project.write("plan.json", project.call("plan", "--parts", 4, "--json").stdout)
    folders = [project.new_folder() for _ in ids]
    runs = [
        project.spawn("--plan", plan, "--part", part, "--out", out, stdout=subprocess.DEVNULL)
        for part, out in enumerate(folders)
    ]
    assert [run.wait(60) for run in runs] == [0] * 4 and results(project) == dict.fromkeys(ids, ["passed"])
    project.run("--plan", plan, *folders, verb="merge")
    assert results(project) == dict.fromkeys(ids, ["passed"])
    shutil.rmtree(project.root / ".ci-run")
    project.run("--plan", plan, *folders, verb="merge")
    assert results(project) == dict.fromkeys(ids, ["passed"]), "as from other machines"


def test_old_runs_go_and_damage_fails_no_run(project):
    [test] = project.passing(1)
    project.call()
    [old] = (project.root / ".ci-run/runs").iterdir()
    os.utime(old, (0, 0))
    file = project.root / ".ci-run/history.db"
    with sqlite3.connect(file) as database:
        database.execute("UPDATE parts SET started = '2001-01-01T00:00:00Z'")
    plan = project.run().report["plan_id"]
    assert results(project) == {test: ["passed"]} and not old.exists()
    file.write_bytes(b"not a database" * 100)
    said = project.run()
    assert said.report["plan_id"] == plan and "not in the history" in said.stderr
    assert "remove it" in project.call("history", code=2).stderr
