"""Tests that the project ties together share a process in plans, splits, take-overs and retries."""

import json

import pytest

STEPS = """
import pytest
done = []
class TestSteps:
    {first}
    def test_1(self): done.append(1)
    {second}
    def test_2(self): assert done
def test_free(): pass
"""
GROUP = '@pytest.mark.xdist_group("steps")'


@pytest.mark.parametrize(
    "options, first, second, suite",
    [
        ("-p xdist --dist loadgroup", GROUP, GROUP, {}),
        ("-p xdist -n2 --dist loadscope", "", "", {}),
        ("-p xdist --dist loadfile", "", "", {}),
        ("-p pytest_dependency", '@pytest.mark.dependency(name="a")', '@pytest.mark.dependency(depends=["a"])', {}),
        ("-p pytest_order.plugin", "", '@pytest.mark.order(after="test_1")', {}),
        ("-p pytest_order.plugin", "@pytest.mark.order(0)", "", {}),
        ("", "", "", {"keep_together": "class"}),
        ("", "", "", {"keep_together": "file"}),
    ],
)
def test_each_way_to_declare_a_tie_holds_in_splits_and_parts(project, options, first, second, suite):
    project.write("tests/pytest.ini", f"[pytest]\naddopts = {options}\n")
    project.write("tests/test_a.py", STEPS.format(first=first, second=second))
    project.configure(suite=suite, stage={"splits": 2, "parts": 2})
    outcomes = {**project.run("--stage", "Unit-1").outcomes, **project.run("--stage", "Unit-2").outcomes}
    assert list(outcomes.values()) == ["passed"] * 3


def dependent(project, second):
    project.write("tests/pytest.ini", "[pytest]\naddopts = -p pytest_dependency\n")
    project.write(
        "tests/test_a.py",
        f"""
        import os, pytest
        @pytest.mark.dependency()
        def test_build(): pass
        def test_between(): pass
        @pytest.mark.dependency(depends=["test_build"])
        def test_serve(): {second}
        """,
    )


def test_a_retry_and_a_rerun_of_the_red_bring_the_dependency_along(project):
    dependent(project, "assert os.path.exists('../flag') or open('../flag', 'w').close()")
    assert project.run("--retries", 1).outcomes["test_a.py::test_serve"] == "flaky"

    dependent(project, "assert False")
    red = project.run(code=1)
    again = project.run("--failed", red.folder, code=1).outcomes
    assert again == {"test_a.py::test_build": "passed", "test_a.py::test_serve": "failed"}


def test_a_tie_holds_where_its_tests_and_those_between_need_different_things(project):
    dependent(project, "pass")
    project.configure(needs=[{"tests": ["*test_serve"], "locks": ["model"]}])
    assert list(project.run().outcomes.values()) == ["passed"] * 3


@pytest.mark.parametrize("import_all", [True, False])
def test_tests_taken_over_get_a_new_worker_rather_than_follow_one_that_a_hook_put_last(project, import_all):
    project.write(
        "tests/conftest.py",
        """
        def pytest_collection_modifyitems(items):
            items.sort(key=lambda item: "flush" in item.name)
        """,
    )
    project.write("tests/test_a.py", "import sys\ndef test_flush(): sys.flushed = True\n")
    project.write(
        "tests/test_b.py",
        """
        import os, sys, time
        def test_waits():
            while not os.path.exists("../flag"):
                time.sleep(0.01)
        def test_reserved(): pass
        def test_taken():
            open("../flag", "w").close()
            assert not hasattr(sys, "flushed")
        """,
    )
    seconds = {"test_b.py::test_waits": 31, "test_b.py::test_reserved": 30, "test_b.py::test_taken": 29}
    project.write("ci/durations.json", json.dumps({"test_a.py::test_flush": 90, **seconds}))
    project.configure(suite={"import_all": import_all})
    rows = project.run("--parts", 2, "--timeout", "30s").rows
    assert rows["test_b.py::test_taken"]["part"] == rows["test_a.py::test_flush"]["part"]
