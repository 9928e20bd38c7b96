"""A pytest worker collects what plain pytest would, and each collected test runs exactly once."""

import pytest

ONE_CASE_FOR_EACH_GPU = """
import os, pytest
@pytest.mark.parametrize("device", range(len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))))
def test_copy(device): pass
"""


def test_pytest_sees_tests_outside_the_selection_as_deselected(project):
    project.write("tests/conftest.py", "deselected = []\ndef pytest_deselected(items): deselected.extend(items)\n")
    project.write(
        "tests/test_a.py",
        """
        import conftest
        def test_listed(request):
            assert [item.name for item in request.session.items] == ["test_listed"]
            assert [item.name for item in conftest.deselected] == ["test_other"]
        def test_other(): pass
        """,
    )
    project.listing(["test_a.py::test_listed"])

    assert project.run().outcomes == {"test_a.py::test_listed": "passed"}


def test_a_hook_may_remove_items_as_the_collection_finishes(project):
    project.write("tests/conftest.py", "def pytest_collection_finish(session): session.items[:] = session.items[1:]\n")
    _removed, *kept = project.passing(3)

    assert project.run("--parts", 2).outcomes == dict.fromkeys(kept, "passed")


@pytest.mark.parametrize("entries", [None, ["test_a.py", "test_heavy.py::test_it"]])
def test_naming_one_file_imports_no_other(project, entries):
    [test] = project.passing(1)
    project.write("tests/test_heavy.py", "open('../flag', 'w')\ndef test_it(): pass\n")
    if entries:
        project.listing(entries)

    assert project.run("--test", "test_a.py", "--parts", 2).outcomes == {test: "passed"}
    assert not project.exists("flag")


def test_a_file_and_its_folder_can_both_be_listed(project):
    tests = project.passing(1, "unit/test_a.py")
    tests += project.passing(1, "unit/test_b.py")
    tests += project.passing(1, "unit/odd_name.py")
    project.listing(["unit/test_a.py", "unit", "unit/odd_name.py"])

    project.run("--stage", "Unit")

    assert sorted(project.started()) == sorted(tests)


def test_each_file_is_collected_with_as_many_gpus_as_its_tests_get(project):
    project.write("tests/test_one.py", ONE_CASE_FOR_EACH_GPU)
    project.write("tests/test_three.py", ONE_CASE_FOR_EACH_GPU)
    project.configure(stage={"gpu": "H100"}, needs=[{"tests": ["test_three.py::*"], "gpus": 3}])

    run = project.run("--simulate-gpus", "H100:4", "--parts", 2)

    assert run.outcomes == {
        "test_one.py::test_copy[0]": "passed",
        "test_three.py::test_copy[0]": "passed",
        "test_three.py::test_copy[1]": "passed",
        "test_three.py::test_copy[2]": "passed",
    }


def test_a_case_that_only_its_worker_collects_is_reported_as_not_run(project):
    project.write("tests/test_a.py", ONE_CASE_FOR_EACH_GPU + "def test_small(): pass\n")
    project.configure(stage={"gpu": "H100"}, needs=[{"tests": ["*test_copy*"], "gpus": 2}])

    run = project.run("--simulate-gpus", "H100:2", code=1)

    assert run.outcomes["test_a.py::test_copy[1]"] == "not_run"


def test_tests_with_random_ids_and_with_duplicate_ids_each_run_once(project):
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
    each_once = ["0", "1", "2", "3", "twice", "twice"]

    # All parts run in one command.
    assert "test_b.py::test_twice[#2]" in project.run("--parts", 3).outcomes
    assert sorted(project.read("values").split()) == each_once

    # Each part runs in a command of its own.
    project.remove("values")
    plan = project.save_plan("--parts", 3)
    folders = [project.run_part(plan, part) for part in range(3)]
    assert sorted(project.read("values").split()) == each_once
    assert list(project.merge(plan, *folders).outcomes.values()) == ["passed"] * 6


@pytest.mark.parametrize(
    ("folder", "file", "code", "cause"),
    [
        # pytest loads the conftest.py of a folder named test* as it starts, and any other during the collection.
        ("tests_early", "conftest.py", "import missing_module", "missing_module"),
        ("late", "conftest.py", "import missing_module", "missing_module"),
        ("late", "test_b.py", "import sys\nsys.exit(0)", "SystemExit"),
    ],
)
def test_a_broken_import_fails_only_the_tests_that_need_it(project, folder, file, code, cause):
    [unaffected] = project.passing(1)
    project.passing(1, f"{folder}/test_b.py")
    project.write(f"tests/{folder}/{file}", code)

    run = project.run("--stage", "Unit", code=1)

    assert run.outcomes[unaffected] == "passed"
    assert [outcome for test, outcome in run.outcomes.items() if test != unaffected] == ["failed"]
    assert cause in run.text


@pytest.mark.parametrize("action", ["XFAIL", "UNSTABLE"])
def test_a_waiver_does_not_excuse_a_file_that_no_longer_imports(project, action):
    [test] = project.passing(1)
    project.write("waives.txt", f"{test} {action} (known)")
    plan = project.save_plan()

    project.write("tests/test_a.py", "import nothing_of_that_name")

    assert project.run("--plan", plan, code=1).outcomes == {test: "failed"}


def test_a_root_conftest_that_kills_workers_is_reported_as_a_failure_to_load_the_suite(project):
    [test] = project.passing(1)
    plan = project.save_plan()

    project.write("tests/conftest.py", "import os\nos._exit(3)")

    assert project.run("--plan", plan, code=1).reasons[test].startswith("cannot load the suite")


def test_without_a_project_file_a_test_may_rely_on_the_import_of_another_file(project):
    project.remove("ci-run.yml")
    project.write("pytest.ini", "[pytest]\n")
    project.write("tests/test_a.py", "import sys\ndef test_it(): assert 'test_b' in sys.modules\n")
    project.passing(1, "test_b.py")
    project.write("tests/test_c.py", "import os\nos._exit(1)\n")

    run = project.run("--parts", 2, "--no-steal", code=1)

    assert run.outcomes == {
        "tests/test_a.py::test_it": "passed",
        "tests/test_b.py::test_00": "passed",
        "tests/test_c.py": "failed",
    }


def test_collect_only_is_refused_and_runs_no_test(project):
    project.passing(1)

    assert "ci-run plan" in project.run("--", "--collect-only", code=2).stderr
    assert project.started() == []
