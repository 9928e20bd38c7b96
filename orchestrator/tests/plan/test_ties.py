"""Tests that the project ties together share a process in plans, splits, take-overs and retries."""

import pytest

# The second step passes only in the process that ran the first.
TWO_STEPS = """
    import pytest
    done = []
    class TestSteps:
        {first_mark}
        def test_1(self): done.append(1)
        {second_mark}
        def test_2(self): assert done
    def test_free(): pass
"""
GROUP_MARK = '@pytest.mark.xdist_group("steps")'


@pytest.mark.parametrize(
    ("options", "first_mark", "second_mark", "suite"),
    [
        ("-p xdist --dist loadgroup", GROUP_MARK, GROUP_MARK, {}),
        ("-p xdist -n2 --dist loadscope", "", "", {}),
        ("-p xdist --dist loadfile", "", "", {}),
        ("-p pytest_dependency", '@pytest.mark.dependency(name="a")', '@pytest.mark.dependency(depends=["a"])', {}),
        ("-p pytest_order.plugin", "", '@pytest.mark.order(after="test_1")', {}),
        ("-p pytest_order.plugin", "@pytest.mark.order(0)", "", {}),
        ("", "", "", {"keep_together": "class"}),
        ("", "", "", {"keep_together": "file"}),
    ],
)
def test_each_way_to_declare_a_tie_holds_across_splits_and_parts(project, options, first_mark, second_mark, suite):
    project.write_addopts(options)
    project.write("tests/test_a.py", TWO_STEPS.format(first_mark=first_mark, second_mark=second_mark))
    project.configure(suite=suite, stage={"splits": 2, "parts": 2})

    first_split = project.run("--stage", "Unit-1")
    second_split = project.run("--stage", "Unit-2")

    outcomes = first_split.outcomes | second_split.outcomes
    assert list(outcomes.values()) == ["passed"] * 3


def write_dependent_tests(project, serve_body):
    """`test_serve` has this one-line body and depends on `test_build`. A third test stands between them."""
    project.write_addopts("-p pytest_dependency")
    project.write(
        "tests/test_a.py",
        f"""
        import os, pytest
        def fail_the_first_time():
            if not os.path.exists("../flag"):
                open("../flag", "w").close()
                assert False
        @pytest.mark.dependency()
        def test_build(): pass
        def test_between(): pass
        @pytest.mark.dependency(depends=["test_build"])
        def test_serve(): {serve_body}
        """,
    )


def test_a_retry_and_a_run_with_failed_bring_the_dependency_along(project):
    write_dependent_tests(project, "fail_the_first_time()")
    assert project.run("--retries", 1).outcomes["test_a.py::test_serve"] == "flaky"

    write_dependent_tests(project, "assert False")
    red_run = project.run(code=1)
    rerun = project.run("--failed", red_run.folder, code=1)
    assert rerun.outcomes == {"test_a.py::test_build": "passed", "test_a.py::test_serve": "failed"}


def test_a_tie_holds_when_its_tests_and_those_between_them_have_different_needs(project):
    write_dependent_tests(project, "pass")
    project.configure(needs=[{"tests": ["*test_serve"], "locks": ["model"]}])

    assert list(project.run().outcomes.values()) == ["passed"] * 3


@pytest.mark.parametrize("import_all", [True, False])
def test_tests_that_are_taken_over_get_a_new_worker_rather_than_follow_a_test_sorted_last(project, import_all):
    project.write(
        "tests/conftest.py",
        """
        def pytest_collection_modifyitems(items):
            items.sort(key=lambda item: "flush" in item.name)
        """,
    )
    project.write("tests/test_a.py", "import sys\ndef test_flush(): sys.flushed = True\n")
    # The part with test_b.py is stuck until the other part takes over its last test.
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
    project.write_durations(
        {
            "test_a.py::test_flush": 90,
            "test_b.py::test_waits": 31,
            "test_b.py::test_reserved": 30,
            "test_b.py::test_taken": 29,
        }
    )
    project.configure(suite={"import_all": import_all})

    rows = project.run("--parts", 2, "--timeout", "30s").rows

    assert rows["test_b.py::test_taken"]["part"] == rows["test_a.py::test_flush"]["part"]
