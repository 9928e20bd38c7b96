"""A worker collects what pytest would, and a plan made elsewhere is checked against the machine that runs it."""

import json

import pytest

ON_GPU_ONLY = """
import os, pytest
if not os.environ.get("HAS_GPU"):
    pytest.skip("no GPU", allow_module_level=True)
def test_kernel(): assert not os.environ.get("BROKEN")
"""
EACH_DEVICE = """
import os, pytest
@pytest.mark.parametrize("device", {devices})
def test_copy(device): pass
"""
VISIBLE = 'range(len(os.environ["CUDA_VISIBLE_DEVICES"].split(",")))'


def planned(project, *args):
    return project.write("plan.json", project.call("plan", "--json", *args).stdout)


def test_tests_outside_the_selection_are_deselected(project):
    project.write("tests/conftest.py", "gone = []\ndef pytest_deselected(items): gone.extend(items)\n")
    project.write(
        "tests/test_a.py",
        """
        import conftest
        def test_listed(request):
            assert [item.name for item in request.session.items] == ["test_listed"]
            assert [item.name for item in conftest.gone] == ["test_other"]
        def test_other(): pass
        """,
    )
    project.listing(["test_a.py::test_listed"])
    assert project.run().outcomes == {"test_a.py::test_listed": "passed"}


def test_a_hook_may_edit_the_items_as_collection_finishes(project):
    project.write(
        "tests/conftest.py", "def pytest_collection_finish(session):\n    session.items[:] = session.items[1:]\n"
    )
    tests = project.passing(3)
    assert project.run("--parts", 2).outcomes == dict.fromkeys(tests[1:], "passed")


@pytest.mark.parametrize("entries", [None, ["test_a.py", "test_heavy.py::test_it"]])
def test_naming_a_file_imports_no_other(project, entries):
    tests = project.passing(1)
    project.write("tests/test_heavy.py", "open('../flag', 'w')\ndef test_it(): pass\n")
    if entries:
        project.listing(entries)
    assert project.run("--test", "test_a.py", "--parts", 2).outcomes == {tests[0]: "passed"}
    assert not (project.root / "flag").exists()


def test_each_file_is_collected_with_as_many_gpus_as_its_tests_get(project):
    for name in "one", "three":
        project.write(f"tests/test_{name}.py", EACH_DEVICE.format(devices=VISIBLE))
    project.configure(stage={"gpu": "H100"}, needs=[{"tests": ["test_three.py::*"], "gpus": 3}])
    expected = ["test_one.py::test_copy[0]", *(f"test_three.py::test_copy[{n}]" for n in range(3))]
    assert project.run("--simulate-gpus", "H100:4", "--parts", 2).outcomes == dict.fromkeys(expected, "passed")


def test_a_case_that_only_its_worker_has_is_not_lost_in_silence(project):
    project.write("tests/test_a.py", EACH_DEVICE.format(devices=VISIBLE) + "def test_small(): pass\n")
    project.configure(stage={"gpu": "H100"}, needs=[{"tests": ["*test_copy*"], "gpus": 2}])
    assert project.run("--simulate-gpus", "H100:2", code=1).outcomes["test_a.py::test_copy[1]"] == "not_run"


def test_ids_that_change_and_ids_that_repeat_each_run_once(project):
    project.write(
        "tests/test_a.py",
        """
        import uuid, pytest
        @pytest.mark.parametrize("name, n", [(uuid.uuid4().hex, n) for n in range(4)])
        def test_new(name, n): print(n, file=open("../values", "a"))
        """,
    )
    project.write("tests/test_b.py", "def test_twice(): print('twice', file=open('../values', 'a'))\n")
    project.configure(suite={"args": ["--keep-duplicates", "test_a.py", "test_b.py", "test_b.py"]})
    values = project.root / "values"
    assert "test_b.py::test_twice[#2]" in project.run("--parts", 3).outcomes
    assert sorted(values.read_text().split()) == ["0", "1", "2", "3", "twice", "twice"]

    values.unlink()
    plan = planned(project, "--parts", 3)
    folders = [project.run("--plan", plan, "--part", part).folder for part in range(3)]
    assert sorted(values.read_text().split()) == ["0", "1", "2", "3", "twice", "twice"]
    assert list(project.run("--plan", plan, *folders, verb="merge").outcomes.values()) == ["passed"] * 6


@pytest.mark.parametrize("import_all", [True, False])
def test_tests_that_only_the_running_machine_has_run_once_across_splits(project, import_all):
    project.write("tests/test_gpu.py", ON_GPU_ONLY)
    project.write("tests/test_b.py", EACH_DEVICE.format(devices='["cpu", *os.environ.get("HAS_GPU", "")]'))
    tests = project.passing(4) + ["test_gpu.py::test_kernel"] + [f"test_b.py::test_copy[{n}]" for n in ("cpu", 0, 1)]
    project.configure(suite={"import_all": import_all}, stage={"splits": 2, "parts": 2})
    plans = project.new_folder()
    cells = json.loads(project.call("pipeline", "--emit", "github", "--out", plans).stdout)["include"]
    project.env["HAS_GPU"] = "01"
    results = project.new_folder()
    for number, cell in enumerate(cells):
        project.call(
            "--plan", plans / cell["stage"] / "plan.json", "--part", cell["part"], "--out", results / str(number)
        )
    assert sorted(project.started()) == sorted(tests)
    merged = project.json("merge", "--plan", plans / "pipeline.json", results, "--out", project.new_folder())
    assert sum(row["totals"].get("passed", 0) for row in merged["details"].values()) == len(tests)


def test_merge_is_red_when_the_part_that_was_to_run_them_did_not_find_them(project):
    project.write("tests/test_gpu.py", ON_GPU_ONLY)
    project.passing(2)
    plan = planned(project, "--parts", 2)
    without = project.run("--plan", plan, "--part", 0).folder
    project.env["HAS_GPU"] = "1"
    with_gpu = project.run("--plan", plan, "--part", 1).folder
    assert project.run("--plan", plan, without, with_gpu, verb="merge", code=1).faults == ["plan-mismatch"]


def test_a_stage_that_skipped_whole_for_the_planner_is_judged_where_it_runs(project):
    project.write("tests/test_gpu.py", ON_GPU_ONLY)
    assert "nothing-collected" in project.run(code=1).faults
    assert "has no test here" in project.call("pipeline", code=1).text

    plan = planned(project)
    project.env.update(HAS_GPU="1", BROKEN="1")
    red = project.run("--plan", plan, code=1)
    assert red.outcomes == {"test_gpu.py::test_kernel": "failed"} and not red.report["skipped_files"]
    assert project.run(red.folder, verb="repro", code=1).outcomes == red.outcomes


def test_wrong_input_leaves_the_earlier_results_in_place(project):
    project.passing(2)
    folder = project.run("--parts", 2).folder
    before = {file: file.read_bytes() for file in folder.glob("part*/journal.jsonl")}
    project.call("--parts", 3, "-k", "no_such_test", "--out", folder, code=2)
    assert {file: file.read_bytes() for file in folder.glob("*/journal.jsonl")} == before
    assert not project.survivors()
