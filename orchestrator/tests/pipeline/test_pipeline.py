"""Pipelines on this machine."""

import json
import signal
import subprocess

import pytest
from scratch import eventually

GPUS = ("--simulate-gpus", "B200:2")


def staged(project, **stages):
    """Each stage takes the file of its name in lower case."""
    lists = {name: [{"condition": {}, "tests": [f"test_{name.lower()}.py"]}] for name in stages}
    project.write("test-db/all.yml", json.dumps({"version": "0.0.1", **lists}))
    project.configure(stages={name: {"context": name, **stage} for name, stage in stages.items()})


def pipeline(project, *args, **how):
    return project.run(*args, verb="pipeline", **how).folder


def state(folder):
    return json.loads((folder / "pipeline.json").read_text())


def rows(folder, stage):
    tests = json.loads((folder / stage / "report.json").read_text())["tests"]
    assert len({row["id"] for row in tests}) == len(tests)
    return {row["id"].split("::")[-1]: row for row in tests}


def outcomes(folder, stage):
    return {name: row["outcome"] for name, row in rows(folder, stage).items()}


WAITING = """
    import os, time
    def test_first(): pass
    def test_waits():
        while not os.path.exists("../flag"):
            time.sleep(0.02)
    def test_last(): pass
"""


def test_splits_share_one_collection_and_stages_one_setup(project):
    ids = project.passing(6)
    project.configure(suite={"setup": [["sh", "-c", "echo ran >> setups"]]}, stages={"A": {"splits": 3}, "B": {}})
    folder = pipeline(project)
    assert sorted(project.started()) == sorted(ids * 2) and (project.root / "setups").read_text() == "ran\n"
    assert state(folder)["verdict"] == "passed" and state(folder)["stages"] == ["A-1", "A-2", "A-3", "B-1"]
    project.call("repro", folder / "B-1", "--part", 0, "--out", project.new_folder())


def test_a_dry_run_says_why_and_what_it_costs(project):
    project.passing(2, "test_a.py"), project.passing(1, "test_b.py")
    staged(project, A={"gpu": "B200"}, B={"gpu": "B200", "gpus": 4, "paths": ["comm"]})
    project.write("ci/durations.json", json.dumps({f"test_{n}.py::test_00": 60 for n in "ab"}))
    project.commit()
    project.git("checkout", "-b", "change")
    project.write("comm/ring.cu", "")
    project.commit()
    said = project.call("pipeline", "--dry-run", "--base", "main").stdout
    assert "comm/ring.cu changed" in said and "2 stages, 6.0 GPU minutes" in said and not project.started()
    assert "merge base" in project.call("pipeline", "--dry-run", "--base=--output=x", code=2).stderr


def test_what_remains_after_reuse_is_planned_again(project):
    project.passing(5)
    project.write("tests/test_b.py", "import os\ndef test_b(): assert os.path.exists('../flag')\n")
    project.configure(stage={"gpu": "B200", "parts": 2})
    project.commit()
    first = state(pipeline(project, *GPUS, "--disable-fail-fast", code=1))["id"]
    project.write("flag", "")
    second = pipeline(project, *GPUS)
    assert project.started() == ["test_b.py::test_b"] and not state(second)["partial"]
    third = pipeline(project, *GPUS)
    sources = {row["reason"] for row in rows(third, "Unit-1").values()}
    assert sources == {f"passed in pipeline {id}" for id in (first, state(second)["id"])}
    assert state(third)["degraded"] and not state(third)["jobs"]
    left = lambda *flags: project.json("pipeline", "--dry-run", *flags)["details"]["Unit-1"]["tests"]  # noqa: E731
    assert (left(*GPUS, "--reuse-test", first), left()) == (1, 6), "simulated passes prove nothing about real GPUs"
    project.write("tests/test_new.py", "")
    assert left(*GPUS) == 6


def test_fail_fast_stops_the_other_stages(project):
    project.write("tests/test_a.py", WAITING)
    project.write("tests/test_b.py", "def test_bad(): assert False\n")
    project.passing(1, "test_c.py")
    staged(project, A={}, B={}, C={})
    folder = pipeline(project, "--jobs", 2, code=1)
    assert outcomes(folder, "B-1") == {"test_bad": "failed"} and outcomes(folder, "C-1") == {"test_00": "not_run"}
    assert "fail-fast" in rows(folder, "A-1")["test_waits"]["reason"] and not project.survivors()
    project.write("flag", "")
    again = pipeline(project, "--failed", folder, "--stage-list", "B, C", "--disable-fail-fast", code=1)
    assert sorted(project.started()) == ["test_b.py::test_bad", "test_c.py::test_00"] and state(again)["partial"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_resume_runs_only_what_was_left(project, number):
    project.write("tests/test_a.py", WAITING)
    folder = project.new_folder()
    running = project.spawn("pipeline", "--out", folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    eventually(lambda: len(project.started()) == 2)
    assert "still running" in project.call("pipeline", "--resume", folder, code=2).stderr
    running.send_signal(number)
    assert running.wait(30) in (130, -9)
    eventually(lambda: not project.survivors())
    project.write("flag", "")
    project.call("pipeline", "--resume", folder)
    attempts = {name: (row["outcome"], row["attempts"]) for name, row in rows(folder, "Unit-1").items()}
    assert attempts == {"test_first": ("passed", 1), "test_waits": ("passed", 2), "test_last": ("passed", 1)}


def test_missing_gpus_are_a_machine_fault_and_stop_nothing_else(project):
    project.passing(1, "test_a.py"), project.passing(1, "test_b.py")
    staged(project, A={"gpu": "H100"}, B={})
    folder = pipeline(project, *GPUS, code=3)
    assert (outcomes(folder, "A-1"), outcomes(folder, "B-1")) == ({"test_00": "not_run"}, {"test_00": "passed"})
    assert "H100" in (folder / "A-1/report.json").read_text()


def test_a_file_that_does_not_import_is_red_with_its_output(project):
    project.write("tests/test_a.py", "raise ImportError('no ' + 'tensorrt')")
    assert "no tensorrt" in (pipeline(project, code=1) / "Unit-1/junit.xml").read_text()


def test_one_test_is_found_in_whichever_stage_has_it(project):
    project.passing(2, "test_a.py"), project.passing(2, "test_b.py")
    staged(project, A={}, B={"splits": 2})
    found = state(pipeline(project, "--test", "test_b.py::test_01"))
    assert project.started() == ["test_b.py::test_01"] and found["partial"] and len(found["stages"]) == 1
    assert "test_07" in project.call("pipeline", "--test", "test_a.py", "--test", "*test_07", code=2).stderr


def test_debug_opens_a_shell_with_the_stages_gpus_and_servers(project):
    project.passing(1)
    servers = {"web": {"command": ["python3", "-m", "http.server", "{port}"], "ready": {"http": "/"}}}
    project.configure(stage={"gpu": "B200", "env": {"MODEL": "tiny"}}, servers=servers)
    fetch = "import os, urllib.request as r; print(r.urlopen(os.environ['CI_RUN_SERVER_WEB_URL']).status)"
    script = project.write(
        "typed", f'setsid sleep 600 &\npython3 -c "{fetch}"\necho $MODEL $CUDA_VISIBLE_DEVICES; exit 5'
    )
    project.env["SHELL"] = "sh"
    with script.open() as typed:
        said = project.call("pipeline", "--debug", "--stage-list", "Unit", *GPUS, stdin=typed, code=5)
    assert said.stdout.split()[:2] == ["200", "tiny"] and said.stdout.split()[2] in "01" and not project.survivors()


def test_emitted_parts_are_merged_and_a_missing_one_is_red(project):
    project.passing(2, "test_a.py"), project.passing(1, "test_b.py")
    staged(project, A={"parts": 2}, B={"parts": 3})
    plans, results = project.new_folder(), project.new_folder()
    cells = json.loads(project.call("pipeline", "--emit", "github", "--out", plans).stdout)["include"]
    assert [cell["stage"] for cell in cells] == ["A-1", "A-1", "B-1"]
    for number, cell in enumerate(cells):
        if number == 2:
            project.run("--plan", plans / "pipeline.json", results, verb="merge", code=1)
        plan = plans / cell["stage"] / "plan.json"
        project.call("--plan", plan, "--part", cell["part"], "--out", results / str(number))
    merged = project.run("--plan", plans / "pipeline.json", results, verb="merge")
    assert state(merged.folder)["verdict"] == "passed" and "WARNING" not in merged.text


def test_a_file_not_yet_added_counts_as_changed(project):
    project.passing(1)
    project.configure(stages={"Unit": {}, "Wide": {"gpu": "B200", "gpus": 2, "paths": ["src/"]}})
    project.commit()
    project.write("src/__pycache__/old.pyc", "")
    assert project.json("pipeline", "--dry-run", "--base", "main")["stages"] == ["Unit-1"]
    project.write("src/new.py", "")
    assert project.json("pipeline", "--dry-run", "--base", "main")["stages"] == ["Unit-1", "Wide-1"]


def test_a_mistyped_word_beside_a_right_one_is_named(project):
    project.passing(1)
    project.configure(stage={"gpu": "B200", "backend": "cpp"})
    said = project.call("pipeline", "--dry-run", "--gpu-type", "b200, H10", "--test-backend", "CPP, torch")
    assert [line.split("`")[1] for line in said.stderr.splitlines() if "warning" in line] == ["H10", "torch"]


def test_latest_is_the_last_pipeline(project):
    project.write("tests/test_a.py", "def test_good(): pass\ndef test_bad(): assert 0\n")
    assert "no `latest` pipeline" in project.call("pipeline", "--failed", "latest", code=2).stderr
    pipeline(project, "--disable-fail-fast", code=1)
    folder = pipeline(project, "--failed", "latest", code=1)
    assert project.started() == ["test_a.py::test_bad"]
    project.write("tests/test_a.py", "def test_good(): pass\n")
    assert "test_a.py::test_bad" in project.call("pipeline", "--failed", folder, code=2).stderr


def test_emitted_plans_owe_nothing_to_the_planning_machines_gpus(project):
    project.passing(1)
    project.configure(stage={"gpu": "NoSuchGpu"}, missing_gpus="run")
    project.commit()
    assert state(pipeline(project))["degraded"]
    matrix = project.call("pipeline", "--emit", "github", "--out", "plans").stdout
    assert [cell["stage"] for cell in json.loads(matrix)["include"]] == ["Unit-1"]

    assert "STAGE/plan.json" in project.call("--plan", "plans/pipeline.json", code=2).stderr
    project.call("merge", "--plan", "plans/pipeline.json", "results", "--out", "merged", code=1)
    assert not project.json("pipeline", "--dry-run")["dirty"]
