"""A plan made without GPUs is checked against the machine that runs it, where pytest may collect more tests."""

import pytest
from pipelines import emit_matrix, run_cell

# The variable HAS_GPU stands for a machine with GPUs. Each of its characters is one device.
COLLECTED_ONLY_WITH_A_GPU = """
    import os, pytest
    if not os.environ.get("HAS_GPU"):
        pytest.skip("no GPU", allow_module_level=True)
    def test_kernel(): assert not os.environ.get("BROKEN")
"""
ONE_CASE_FOR_EACH_DEVICE = """
    import os, pytest
    @pytest.mark.parametrize("device", ["cpu", *os.environ.get("HAS_GPU", "")])
    def test_copy(device): pass
"""


@pytest.mark.parametrize("import_all", [True, False])
def test_tests_that_only_the_running_machine_collects_run_once_across_splits(project, import_all):
    project.write("tests/test_gpu.py", COLLECTED_ONLY_WITH_A_GPU)
    project.write("tests/test_b.py", ONE_CASE_FOR_EACH_DEVICE)
    all_tests = project.passing(4)
    all_tests += ["test_gpu.py::test_kernel"]
    all_tests += [f"test_b.py::test_copy[{device}]" for device in ("cpu", 0, 1)]
    project.configure(suite={"import_all": import_all}, stage={"splits": 2, "parts": 2})
    plans = project.new_folder()
    cells = emit_matrix(project, plans)

    project.env["HAS_GPU"] = "01"
    results = project.new_folder()
    for number, cell in enumerate(cells):
        run_cell(project, plans, cell, out=results / str(number))

    assert sorted(project.started()) == sorted(all_tests)
    merged = project.json("merge", "--plan", plans / "pipeline.json", results, "--out", project.new_folder())
    assert sum(stage["totals"].get("passed", 0) for stage in merged["details"].values()) == len(all_tests)


def test_merge_is_red_when_unplanned_tests_belong_to_a_part_that_did_not_collect_them(project):
    project.write("tests/test_gpu.py", COLLECTED_ONLY_WITH_A_GPU)
    project.passing(2)
    plan = project.save_plan("--parts", 2)
    without_gpu = project.run_part(plan, 0)
    project.env["HAS_GPU"] = "1"
    with_gpu = project.run_part(plan, 1)

    assert project.merge(plan, without_gpu, with_gpu, code=1).faults == ["plan-mismatch"]


def test_a_stage_that_was_entirely_skipped_when_planned_is_judged_where_it_runs(project):
    project.write("tests/test_gpu.py", COLLECTED_ONLY_WITH_A_GPU)
    assert "nothing-collected" in project.run(code=1).faults
    assert "has no test here" in project.call("pipeline", code=1).text
    plan = project.save_plan()

    project.env.update(HAS_GPU="1", BROKEN="1")
    run = project.run("--plan", plan, code=1)

    assert run.outcomes == {"test_gpu.py::test_kernel": "failed"}
    assert not run.report["skipped_files"]
    assert project.run(run.folder, verb="repro", code=1).outcomes == run.outcomes
