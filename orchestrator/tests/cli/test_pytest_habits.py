"""What people type for pytest: paths as arguments, and flags such as -n, -x and --lf."""

import pytest

ODD_CASE = "sub/test_a.py::test_odd[a b/../-c::d]"


def planned(project, *args, **options):
    return sorted(project.json("plan", *args, **options)["tests"])


def test_paths_start_at_the_working_directory_and_mix_with_flags(project):
    project.write(
        "tests/sub/test_a.py",
        """
        import pytest
        @pytest.mark.parametrize("text", ["a b/../-c::d", "other"])
        def test_odd(text): pass
        """,
    )
    project.passing(1, "test_a.py")
    project.passing(1, "test_b.py")
    project.passing(1, "test_c.py")
    # One entry names a file that the arguments choose, and one that they leave unimported.
    project.listing(["pytest -v py:sub py:test_a.py", "py:test_b.py py:test_c.py"], suite={"prefix": "py:"})

    arguments = [ODD_CASE.removeprefix("sub/"), "-vq", project.root / "tests/test_b.py", "../conftest.py"]
    report = project.json(*arguments, cwd=project.root / "tests/sub")

    assert sorted(row["id"] for row in report["tests"]) == [f"py:{ODD_CASE}", "py:test_b.py::test_00"]
    assert report["partial"]


def test_a_folder_takes_the_suites_whose_roots_it_holds(project):
    for file in ("tests/a/test_1.py", "tests/b/test_2.py", "other/test_3.py", "other/test_4.py"):
        project.write(file, "assert True\n")
    roots = {"a": "tests/a", "b": "tests/b", "other": "other"}
    project.configure(suites={name: {"runner": "script", "root": root} for name, root in roots.items()})

    assert planned(project, "tests/") == ["test_1.py", "test_2.py"]
    assert planned(project, "./tests/b", "other/test_3.py") == ["test_2.py", "test_3.py"]
    assert len(planned(project, ".")) == 4
    assert "test_9.py" in project.call("plan", "tests", "other/test_9.py", code=2).stderr
    assert len(project.json("plan", "-n3")["parts"]) == 3


def test_a_path_chooses_the_only_stage_that_lists_it(project):
    for name in ("test_a1", "test_b1", "test_both", "unlisted"):
        project.write(f"tests/{name}.py", "assert True\n")
    project.write("test-db/a.txt", "test_a*.py\ntest_both.py\n")
    project.write("test-db/b.txt", "test_b*.py\n")
    project.configure(suite={"runner": "script"}, stages={"A": {"context": "a"}, "B": {"context": "b"}})

    assert project.json("plan", "tests/test_b1.py")["stage"] == "B"
    assert "A, B" in project.call("tests/test_both.py", code=2).stderr
    assert "no stage lists" in project.call("tests/unlisted.py", code=2).stderr


def test_x_stops_at_the_first_failure_and_lf_runs_it_again(project):
    project.write("tests/test_1.py", "assert True\n")
    project.write("tests/test_2.py", "assert False\n")
    project.write("tests/test_3.py", "assert True\n")
    project.configure(suite={"runner": "script"})

    for flags in (["-xvs"], ["--maxfail=1", "-n", "0"]):
        assert list(project.run(*flags, code=1).outcomes.values()) == ["passed", "failed", "not_run"]
    # To a script, these arguments are its own.
    assert project.run("-n", "auto", "--", "-x", code=1).outcomes["test_3.py"] == "passed"
    assert project.run("--lf", code=1).outcomes == {"test_2.py": "failed"}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--lf", "--failed latest"),
        ("--ff", "--failed latest"),
        ("--co", "ci-run plan"),
        ("--maxfail=3", "--fail-fast"),
        ("plan -x", "--fail-fast"),
        ("plan -n auto", "--parts"),
        ("-n auto --part 0", "--parts"),
        ("-- -n2", "--parts"),
        ("-- -vx", "--fail-fast"),
        ("plan -- --lf", "--failed"),
        ("-- -s", "--stream"),
        ("pipelin --base main", "'pipeline'"),
        ("-C . chek", "'check'"),
        ("comp", "'completions'"),
    ],
)
def test_what_cannot_work_names_what_does(project, arguments, advice):
    error = project.call(*arguments.split(), code=2).stderr

    assert advice in error
    assert "as a value" not in error
