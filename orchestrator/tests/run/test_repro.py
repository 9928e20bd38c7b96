"""`repro` runs again what a part really ran."""

import itertools
import json
import shutil
import sys

import pytest

SERVER = {"command": [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}"], "ready": {"http": "/"}}


def repro(project, run, *args, **how):
    return project.run(run.folder, *args, verb="repro", **how)


def processes(project, part=None):
    trace = [seen for seen in project.trace() if part in (None, seen["part"])]
    return [[seen["id"] for seen in same] for _, same in itertools.groupby(trace, lambda seen: seen["pid"])]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_stolen_tests_belong_to_the_part_that_ran_them(project):
    project.write(
        "tests/test_a.py",
        """
        import os, pathlib, time, pytest
        ROOT = pathlib.Path(os.environ["SCRATCH"])
        @pytest.mark.parametrize("n", range(12))
        def test_n(n):
            mine = (ROOT / "trace.jsonl").read_text().count('"part1"')
            if os.environ["CI_RUN_PART"] == "part1" and mine > 6:
                (ROOT / "stolen").touch()
            while os.environ["CI_RUN_PART"] == "part0" and not (ROOT / "stolen").exists():
                time.sleep(0.02)
        """,
    )
    project.write("ci/durations.json", json.dumps({f"test_a.py::test_n[{n}]": 60 for n in range(12)}))
    run = project.run("--parts", 2, "--timeout", "60s")
    really = [processes(project, f"part{k}") for k in range(2)]
    assert sum(map(len, really[1])) > 6
    for k in range(2):
        again = repro(project, run, "--part", k)
        assert processes(project, f"part{k}") == processes(project) == really[k]
        assert again.report["partial"] and set(again.outcomes) == set(project.started())


def test_workers_end_where_they_did_and_import_what_they_did(project):
    project.write(
        "tests/test_a.py",
        """
        import os, sys
        def test_0(): assert "test_b" in sys.modules
        def test_1():
            if not os.path.exists("../fixed"): os._exit(1)
        def test_2(): pass
        """,
    )
    project.passing(1, "test_b.py")
    run = project.run(code=1)
    before = processes(project)
    project.write("fixed", "")
    assert set(repro(project, run).outcomes.values()) == {"passed"}
    assert processes(project) == before and len(before) == 2


def test_a_server_that_was_restarted_is_restarted_again(project):
    project.write(
        "tests/test_a.py", "import os\ndef test_0(): os.path.exists('../fixed') or os._exit(1)\ndef test_1(): pass"
    )
    project.configure(servers={"web": SERVER})
    run = project.run(code=1)
    project.write("fixed", "")
    assert (repro(project, run).folder / "part0/journal.jsonl").read_text().count('"server_ready"') == 2


def test_variables_seed_and_flags_are_those_of_the_run(project):
    project.write(
        "tests/test_a.py",
        """
        import os
        def test_0(request):
            names = ["OF_STAGE", "OF_SUITE", "ADDED", "PYTHONHASHSEED"]
            assert [os.environ.get(name) for name in names] == ["a", "part0", None, "77"]
            assert request.config.getoption("strict_markers") or request.config.getini("strict_markers")
        """,
    )
    project.configure(stage={"env": {"OF_STAGE": "a"}}, suite={"env": {"OF_SUITE": "{part}"}})
    run = project.run("--repeat", 2, "--", "--strict-markers", env={**project.env, "PYTHONHASHSEED": "77"})
    assert "differs" not in repro(project, run).stderr
    project.configure(stage={"env": {"OF_STAGE": "b", "ADDED": "1"}})
    again = repro(project, run)
    assert "OF_STAGE of stage Unit, ADDED of stage Unit, OF_SUITE of suite py" in again.stderr
    assert len(project.started()) == 2
    assert repro(project, again).outcomes == {"test_a.py::test_0": "passed"}


def test_retries_and_the_timeout_are_those_of_the_run(project):
    project.write("tests/test_a.py", "import time\ndef test_0(): time.sleep(600)")
    run = project.run("--timeout", "3s", code=1)
    assert repro(project, run, code=1).outcomes == {"test_a.py::test_0": "timed_out"}
    project.write("tests/test_a.py", "def test_0(): assert False\ndef test_1(): pass")
    run = project.run("--retries", 1, code=1)
    before = processes(project)
    repro(project, run, code=1)
    assert processes(project) == before and len(before) == 2


def test_simulated_gpus_carry_over_and_can_be_replaced(project):
    project.passing(1)
    project.configure(stage={"gpu": "B200"})
    run = project.run("--simulate-gpus", "B200:1")
    assert "B200:1" in repro(project, run).report["degraded_reason"]
    assert "B200:2" in repro(project, run, "--simulate-gpus", "B200:2").report["degraded_reason"]


def test_a_merge_is_repeated_in_another_checkout_and_left_untouched(project, tmp_path):
    project.passing(4)
    plan = project.write("plan.json", json.dumps(project.json("plan", "--parts", 2)))
    parts = [project.run("--plan", plan, "--part", k).folder for k in range(2)]
    ran = project.started()
    merged = project.run("--plan", plan, *parts, verb="merge")
    merged.folder = merged.folder.rename(tmp_path / "down loads")
    for part in parts:
        shutil.rmtree(part)
    project.root = project.root.rename(tmp_path / "elsewhere")
    project.env["SCRATCH"] = str(project.root)
    before = contents(merged.folder)
    repro(project, merged, "--part", "part1")
    assert project.started() == ran
    project.run(merged.folder / "part1", verb="repro")
    assert project.started() == ran
    for out in (merged.folder, merged.folder / "new/deeper"):
        assert "would write into" in project.call("repro", merged.folder, "--part", 1, "--out", out, code=2).stderr
    assert contents(merged.folder) == before


def test_another_commit_and_changes_are_warned_of(project):
    project.passing(1)
    for words in (["init"], ["add", "."], ["commit", "-m", "one"]):
        project.git(*words)
    run = project.run()
    assert "warning" not in repro(project, run).stderr
    project.passing(2)
    dirty = repro(project, run)
    assert "this checkout has uncommitted changes" in dirty.stderr
    project.git("commit", "-am", "two")
    assert f"was at commit {run.report['commit']}" in repro(project, run).stderr
    assert "that run's checkout had uncommitted changes" in repro(project, dirty).stderr


def test_tests_whose_server_failed_are_tried_again(project):
    [needy], [free] = project.passing(1), project.passing(1, "test_b.py")
    project.configure(servers={"web": {"command": ["false"], "tests": ["test_a.py*"]}})
    run = project.run(code=1)
    assert repro(project, run, code=1).outcomes == {needy: "not_run", free: "passed"}
    project.configure(servers={"web": {**SERVER, "tests": ["test_a.py*"]}})
    assert repro(project, run).outcomes == {needy: "passed", free: "passed"}


@pytest.mark.parametrize("others", [0, 2])
def test_a_failed_import_is_tried_again(project, others):
    passed = dict.fromkeys(project.passing(others), "passed")
    project.write("tests/test_b.py", "import no_such_module")
    run = project.run(code=1)
    again = repro(project, run, code=1)
    assert again.outcomes == {**passed, "test_b.py": "failed"} and "no_such_module" in again.junit
    [mended] = project.passing(1, "test_b.py")
    assert repro(project, run).outcomes == {**passed, mended: "passed"}
    (project.root / "tests/test_b.py").unlink()
    assert repro(project, run, code=1).faults == ["not-repeated"]


def test_a_part_that_was_red_for_the_import_of_another_is_red_again(project):
    project.passing(2)
    project.write("tests/test_b.py", "import no_such_module")
    run = project.run("--parts", 2, "--part", 1, code=1)
    assert repro(project, run, code=1).faults == ["import-error"]
    project.passing(1, "test_b.py")
    assert len(repro(project, run).outcomes) == 1


def test_a_test_that_the_plan_lacked_does_not_give_a_green_repro(project):
    cases = 'range(len(os.environ["CUDA_VISIBLE_DEVICES"].split(",")))'
    project.write(
        "tests/test_a.py",
        f"import os, pytest\ndef test_0(): pass\n@pytest.mark.parametrize('n', {cases})\ndef test_1(n): pass\n",
    )
    project.configure(stage={"gpu": "H100"}, needs=[{"tests": ["*test_1*"], "gpus": 2}])
    again = repro(project, project.run("--simulate-gpus", "H100:2", code=1), code=1)
    assert again.faults == ["not-repeated"] and "test_a.py::test_1[1]" in again.text


def test_tests_that_a_stopped_part_never_reached_are_left_out(project):
    project.write("tests/test_a.py", "def test_0(): assert False\ndef test_1(): pass")
    again = repro(project, project.run("--fail-fast", code=1), code=1)
    assert again.outcomes == {"test_a.py::test_0": "failed"} and "cut short" in again.stderr


def test_latest_stays_the_run_that_is_looked_into(project):
    project.passing(2)
    project.call("--parts", 2, "--no-steal")
    for k in range(2):
        assert [row["part"] for row in project.json("repro", "latest", "--part", k)["tests"]] == [f"part{k}"]


def test_what_cannot_be_repeated_is_refused_with_its_cause(project):
    project.passing(1)
    run = project.run("--parts", 2, "--no-steal")
    project.configure(suite={"setup": [["false"]]})
    for words, cause in [
        ([run.folder], "choose one with --part"),
        ([run.folder, "--part", 2], "there is no part2"),
        ([run.folder, "--part", 1], "nothing to repeat"),
        ([project.run(code=1).folder], "in the setup of suite py"),
        (["tests"], "holds no part's journal"),
        (["nowhere"], "No such file"),
    ]:
        assert cause in project.call("repro", *words, code=2).stderr


def test_no_secret_of_the_callers_reaches_the_results(project):
    project.write(
        "tests/test_a.py",
        """
        import os, subprocess, time
        def test_fails(): assert False
        def test_leaks(): subprocess.Popen(["sleep", "600"])
        def test_crashes(): os.abort()
        def test_hangs(): time.sleep(600)
        """,
    )
    project.configure(servers={"web": SERVER}, stage={"env": {"COPY": "${HUB_TOKEN}"}})
    secret = project.env["HUB_TOKEN"] = "hush-hush-4711"
    run = project.run("--timeout", "3s", code=1)
    assert set(run.outcomes.values()) == {"failed", "passed", "crashed", "timed_out"}
    assert [path for path, held in contents(run.folder).items() if secret.encode() in held] == []
    assert secret not in run.text
