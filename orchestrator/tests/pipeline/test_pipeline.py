"""`ci-run pipeline` on this machine: choosing stages, running them, and emitting them for a CI system."""

import shutil

import scratch
from pipelines import (
    WAITS_FOR_FLAG,
    configure_stages,
    emit_matrix,
    pipeline_state,
    run_cell,
    run_pipeline,
    stage_outcomes,
    stage_rows,
    start_and_wait,
)
from scratch import HTTP_SERVER, results_in

GPUS = ("--simulate-gpus", "B200:2")


def test_splits_share_one_collection_and_stages_share_one_setup(project):
    tests = project.passing(6)
    project.configure(suite={"setup": [["sh", "-c", "echo ran >> setups"]]}, stages={"A": {"splits": 3}, "B": {}})

    folder = run_pipeline(project)

    assert sorted(project.started()) == sorted(tests * 2)
    assert project.read("setups") == "ran\n"
    assert pipeline_state(folder)["verdict"] == "passed"
    assert pipeline_state(folder)["stages"] == ["A-1", "A-2", "A-3", "B-1"]
    project.run(folder / "B-1", "--part", 0, verb="repro")


def test_a_dry_run_says_why_each_stage_is_chosen_and_what_it_costs(project):
    project.passing(2, "test_a.py")
    project.passing(1, "test_b.py")
    configure_stages(project, A={"gpu": "B200"}, B={"gpu": "B200", "gpus": 4, "paths": ["comm"]})
    project.write_durations({"test_a.py::test_00": 60, "test_b.py::test_00": 60})
    project.commit()
    project.git("checkout", "-b", "change")
    project.write("comm/ring.cu", "")
    project.commit()

    stdout = project.call("pipeline", "--dry-run", "--base", "main").stdout

    assert "comm/ring.cu changed" in stdout
    assert "2 stages, 6.0 GPU minutes" in stdout
    assert not project.started()
    # A base that looks like an option must not reach git as one.
    assert "merge base" in project.call("pipeline", "--dry-run", "--base=--output=x", code=2).stderr


def test_a_file_that_git_does_not_track_yet_counts_as_changed(project):
    project.passing(1)
    project.configure(stages={"Unit": {}, "Wide": {"gpu": "B200", "gpus": 2, "paths": ["src/"]}})
    project.commit()

    project.write("src/__pycache__/old.pyc", "")
    assert project.json("pipeline", "--dry-run", "--base", "main")["stages"] == ["Unit-1"]

    project.write("src/new.py", "")
    assert project.json("pipeline", "--dry-run", "--base", "main")["stages"] == ["Unit-1", "Wide-1"]


def test_a_filter_value_that_matches_no_stage_gets_a_warning_even_beside_one_that_does(project):
    project.passing(1)
    project.configure(stage={"gpu": "B200", "backend": "cpp"})

    output = project.call("pipeline", "--dry-run", "--gpu-type", "b200, H10", "--test-backend", "CPP, torch")

    warnings = [line for line in output.stderr.splitlines() if "warning" in line]
    assert [warning.split("`")[1] for warning in warnings] == ["H10", "torch"]


def test_a_single_test_is_found_in_whichever_stage_has_it(project):
    project.passing(2, "test_a.py")
    project.passing(2, "test_b.py")
    configure_stages(project, A={}, B={"splits": 2})

    state = pipeline_state(run_pipeline(project, "--test", "test_b.py::test_01"))

    assert project.started() == ["test_b.py::test_01"]
    assert state["partial"]
    assert len(state["stages"]) == 1
    assert "test_07" in project.call("pipeline", "--test", "test_a.py", "--test", "*test_07", code=2).stderr


def test_fail_fast_stops_the_other_stages_and_failed_runs_what_did_not_pass(project):
    project.write("tests/test_a.py", WAITS_FOR_FLAG)
    project.write("tests/test_b.py", "def test_bad(): assert False\n")
    project.passing(1, "test_c.py")
    configure_stages(project, A={}, B={}, C={})

    folder = run_pipeline(project, "--jobs", 2, code=1)

    assert "fail-fast" in stage_rows(folder, "A-1")["test_waits"]["reason"]
    assert stage_outcomes(folder, "B-1") == {"test_bad": "failed"}
    assert stage_outcomes(folder, "C-1") == {"test_00": "not_run"}
    assert not project.survivors()

    project.write("flag", "")
    rerun_folder = run_pipeline(project, "--failed", folder, "--stage-list", "B, C", "--disable-fail-fast", code=1)

    assert sorted(project.started()) == ["test_b.py::test_bad", "test_c.py::test_00"]
    assert pipeline_state(rerun_folder)["partial"]


def test_failed_latest_means_the_last_pipeline(project):
    project.write("tests/test_a.py", "def test_good(): pass\ndef test_bad(): assert False\n")
    assert "no `latest` pipeline" in project.call("pipeline", "--failed", "latest", code=2).stderr
    run_pipeline(project, "--disable-fail-fast", code=1)

    folder = run_pipeline(project, "--failed", "latest", code=1)

    assert project.started() == ["test_a.py::test_bad"]

    # A red test that no longer exists is an error, and not a pass.
    project.write("tests/test_a.py", "def test_good(): pass\n")
    assert "test_a.py::test_bad" in project.call("pipeline", "--failed", folder, code=2).stderr


def test_missing_gpus_are_a_machine_fault_and_stop_no_other_stage(project):
    project.passing(1, "test_a.py")
    project.passing(1, "test_b.py")
    configure_stages(project, A={"gpu": "H100"}, B={})

    folder = run_pipeline(project, *GPUS, code=3)

    assert stage_outcomes(folder, "A-1") == {"test_00": "not_run"}
    assert stage_outcomes(folder, "B-1") == {"test_00": "passed"}
    assert "H100" in (folder / "A-1/report.json").read_text()


def test_a_file_that_does_not_import_is_red_with_its_output(project):
    # The message is in two pieces, so that the source line in the traceback does not contain it.
    project.write("tests/test_a.py", "raise ImportError('no ' + 'tensorrt')")

    folder = run_pipeline(project, code=1)

    assert "no tensorrt" in results_in(folder / "Unit-1").junit


def test_a_pipeline_survives_the_replacement_of_its_binary(project, monkeypatch):
    installed = project.new_folder() / "ci-run"
    shutil.copy(scratch.BINARY, installed)
    monkeypatch.setattr(scratch, "BINARY", str(installed))
    project.write("tests/test_a.py", WAITS_FOR_FLAG)
    project.write("tests/test_b.py", "def test_b(): pass\n")
    project.write("test-db/all.txt", "test_a.py\ntest_b.py ISOLATION\n")
    project.configure(stages={"A": {"context": "all"}, "B": {"context": "all"}})
    process, folder = start_and_wait(project, "pipeline", "--jobs", 1)

    installed.unlink()
    installed.write_text("#!/bin/sh\nexit 9\n")
    installed.chmod(0o755)
    project.write("flag", "")

    assert process.wait(60) == 0
    assert pipeline_state(folder)["verdict"] == "passed"


def test_debug_opens_a_shell_with_the_stages_variables_gpus_and_servers(project):
    project.passing(1)
    project.configure(stage={"gpu": "B200", "env": {"MODEL": "tiny"}}, servers={"web": HTTP_SERVER})
    project.env["SHELL"] = "sh"
    typed = project.write(
        "typed",
        """
        setsid sleep 600 &
        python3 -c "import urllib.request; print(urllib.request.urlopen('$CI_RUN_SERVER_WEB_URL').status)"
        echo $MODEL $CUDA_VISIBLE_DEVICES
        exit 5
        """,
    )

    with typed.open() as stdin:
        output = project.call("pipeline", "--debug", "--stage-list", "Unit", *GPUS, stdin=stdin, code=5)

    http_status, model, device = output.stdout.split()[:3]
    assert http_status == "200"
    assert model == "tiny"
    assert device in ("0", "1")
    assert not project.survivors()


def test_emitted_parts_are_merged_and_a_missing_one_is_red(project):
    project.passing(2, "test_a.py")
    project.passing(1, "test_b.py")
    configure_stages(project, A={"parts": 2}, B={"parts": 3})
    plans = project.new_folder()
    results = project.new_folder()

    # An empty part gets no job.
    cells = emit_matrix(project, plans)
    assert [cell["stage"] for cell in cells] == ["A-1", "A-1", "B-1"]

    run_cell(project, plans, cells[0], out=results / "0")
    run_cell(project, plans, cells[1], out=results / "1")
    project.merge(plans / "pipeline.json", results, code=1)

    run_cell(project, plans, cells[2], out=results / "2")
    merged = project.merge(plans / "pipeline.json", results)
    assert pipeline_state(merged.folder)["verdict"] == "passed"
    assert "WARNING" not in merged.text


def test_emitted_plans_do_not_depend_on_the_gpus_of_the_planning_machine(project):
    project.passing(1)
    project.configure(stage={"gpu": "NoSuchGpu"}, missing_gpus="run")
    project.commit()
    assert pipeline_state(run_pipeline(project))["degraded"]

    # The degraded pass is not reused, so the stage still gets a job.
    assert [cell["stage"] for cell in emit_matrix(project, "plans")] == ["Unit-1"]
    assert "STAGE/plan.json" in project.call("--plan", "plans/pipeline.json", code=2).stderr

    # ci-run's own folders inside the checkout do not make it dirty.
    project.call("merge", "--plan", "plans/pipeline.json", "results", "--out", "merged", code=1)
    assert not project.json("pipeline", "--dry-run")["dirty"]
