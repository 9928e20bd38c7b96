"""The flags that choose which tests of a stage run: --test, -k, -m, --failed, --run-waived and --repeat."""

import pytest
from scratch import HTTP_SERVER

PARAM_A_B = "test_a.py::test_param[a b]"
PARAM_C = "test_a.py::test_param[c]"
SLOW = "test_a.py::test_slow"
METHOD = "test_a.py::TestK::test_method"
IN_SUBFOLDER = "sub/test_b.py::test_00"


def write_sample_tests(project):
    project.write(
        "tests/test_a.py",
        """
        import pytest
        @pytest.mark.parametrize("n", ["a b", "c"])
        def test_param(n): pass
        @pytest.mark.slow
        def test_slow(): pass
        class TestK:
            def test_method(self): pass
        """,
    )
    project.passing(1, "sub/test_b.py")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--test", PARAM_A_B], [PARAM_A_B]),
        (["--test", "test_a.py::test_param", "--test", "sub/"], [PARAM_A_B, PARAM_C, IN_SUBFOLDER]),
        (["--test", "test_a.py::TestK", "--test", "*slow"], [METHOD, SLOW]),
        (["--test", "./tests/sub/test_b.py", "--test", f"tests/{SLOW}"], [IN_SUBFOLDER, SLOW]),
        (["-k", "param and not c"], [PARAM_A_B]),
        (["-m", "slow"], [SLOW]),
        (["--test", "test_a.py", "-m", "not slow", "-k", "not param"], [METHOD]),
        (["--", "-k", "slow"], [SLOW]),
    ],
)
def test_flags_narrow_the_stage_and_make_the_run_partial(project, flags, expected):
    write_sample_tests(project)

    run = project.run(*flags)

    assert sorted(project.started()) == sorted(expected)
    assert sorted(run.outcomes) == sorted(expected)
    assert run.report["partial"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--test", SLOW, "--test", "test_a.py::test_slwo"], "the nearest are"),
        (["--test", "test_slow"], "'*test_slow*'"),
        (["-k", "nothing"], "leave no test"),
        (["-k", "slow and"], "slow and"),
        (["-E", "all()"], "no nextest suite"),
        (["--run-waived"], "leave no test"),
        (["--failed", "latest"], "no `latest` run"),
        (["--failed", "tests"], "report.json"),
        (["--", "--no-such-flag"], "--no-such-flag"),
    ],
)
def test_flags_that_select_nothing_are_refused(project, flags, message):
    write_sample_tests(project)

    assert message in project.run(*flags, code=2).stderr
    assert not project.started()


def test_a_narrowed_run_keeps_the_stages_servers_and_variables(project):
    project.write(
        "tests/test_a.py",
        """
        import os, urllib.request
        def test_wanted():
            assert os.environ["FLAVOUR"] == "fp8"
            without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            without_proxy.open(os.environ["CI_RUN_SERVER_WEB_URL"])
        def test_other(): assert False
        """,
    )
    project.configure(stage={"env": {"FLAVOUR": "fp8"}}, servers={"web": HTTP_SERVER})

    assert project.run("-k", "wanted").outcomes == {"test_a.py::test_wanted": "passed"}


def test_failed_runs_the_red_tests_until_there_are_none(project):
    project.write(
        "tests/test_a.py",
        """
        import os
        def test_ok(): pass
        def test_bad(): assert os.path.exists("../fixed")
        """,
    )
    project.run(code=1)
    assert project.run("--failed", "latest", code=1).outcomes == {"test_a.py::test_bad": "failed"}

    project.write("fixed", "")
    assert project.run("--failed", "latest").outcomes == {"test_a.py::test_bad": "passed"}
    assert "has no red test" in project.run("--failed", "latest", code=2).stderr


def test_failed_refuses_to_leave_out_a_red_test_that_it_cannot_collect(project):
    # The failing doctest is collected only with --doctest-modules.
    project.write("tests/lib.py", '""">>> 1\n2\n"""\n')
    project.write("tests/test_a.py", "import os\ndef test_it(): assert os.path.exists('../fixed')")
    red_folder = project.run("--", "--doctest-modules", code=1).folder
    project.write("fixed", "")

    assert "lib.py::lib" in project.run("--failed", red_folder, code=2).stderr

    with_doctests = project.run("--failed", red_folder, "--", "--doctest-modules", code=1)
    assert with_doctests.outcomes == {"lib.py::lib": "failed", "test_a.py::test_it": "passed"}

    narrowed = project.run("--failed", red_folder, "--test", "test_a.py")
    assert narrowed.outcomes == {"test_a.py::test_it": "passed"}


def test_failed_finds_a_red_test_that_has_moved_to_another_split(project):
    project.write("tests/test_a.py", "def test_0(): assert False\ndef test_1(): assert False\n")
    project.configure(stage={"splits": 2})
    project.write_durations({"test_a.py::test_0": 9, "test_a.py::test_1": 1})
    red_run = project.run("--stage", "Unit-1", code=1)

    project.write_durations({"test_a.py::test_0": 1, "test_a.py::test_1": 9})

    assert project.json("plan", "--stage", "Unit-1")["elsewhere"] == list(red_run.outcomes)
    assert project.run("--failed", red_run.folder, code=1).outcomes == red_run.outcomes


def test_failed_names_the_fault_of_a_run_that_started_no_test(project):
    project.passing(1)
    project.run()
    project.configure(suite={"setup": [["false"]]})
    project.run(code=1)

    assert "in the setup of suite py" in project.run("--failed", "latest", code=2).stderr


@pytest.mark.parametrize("entries", [None, ["test_a.py", "test_b.py::test_00"], ["."]])
def test_failed_runs_the_tests_of_a_file_that_did_not_import(project, entries):
    project.passing(1)
    project.write("tests/test_b.py", "import no_such_module")
    if entries:
        project.listing(entries)
    red_folder = project.run(code=1).folder

    still_broken = project.run("--failed", red_folder, code=1)
    assert list(still_broken.outcomes.values()) == ["failed"]

    [fixed_test] = project.passing(1, "test_b.py")
    assert project.run("--failed", red_folder).outcomes == {fixed_test: "passed"}


def test_run_waived_runs_only_the_waived_tests_and_ignores_their_waivers(project):
    project.write("tests/test_a.py", "def test_0(): pass\ndef test_1(): pass\ndef test_2(): assert False")
    project.write("waives.txt", "test_a.py::test_1 SKIP (old)\ntest_a.py::test_2 XFAIL (known)\n")

    run = project.run("--run-waived", code=1)

    assert run.outcomes == {"test_a.py::test_1": "passed", "test_a.py::test_2": "failed"}
    assert run.report["partial"]
    assert project.run("--failed", run.folder, "--run-waived", code=1).outcomes == {"test_a.py::test_2": "failed"}
    assert "add --run-waived" in project.run("--test", "*test_1", code=2).stderr


def test_repeat_is_red_if_any_repetition_fails_and_takes_no_retry(project):
    project.write(
        "tests/test_a.py",
        """
        calls = []
        def test_rare():
            calls.append(1)
            assert len(calls) != 3
        """,
    )
    project.configure(retries=2)

    run = project.run("--repeat", 5, code=1)

    assert run.outcomes == {"test_a.py::test_rare": "failed"}
    assert len(project.started()) == 5
