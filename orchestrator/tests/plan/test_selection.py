"""Which of the tests that exist are selected by a list's entries, and covered by waivers."""

import pytest

PARAM_A_B = "d/test_a.py::test_p[a b]"
PARAM_C = "d/test_a.py::test_p[c]"
PLAIN = "d/test_a.py::test_plain"
MARKED = "d/test_a.py::test_marked"
IN_CLASS = "d/test_a.py::TestK::test_x"
# The name of this test's class starts with that of the other class.
IN_SIMILAR_CLASS = "d/test_a.py::TestKeep::test_y"
IN_OTHER_FILE = "d/test_b.py::test_00"


@pytest.fixture
def sample_tests(project):
    """Writes the tests above, and one in the folder `d2`, whose name starts with that of their folder."""
    project.write(
        "tests/d/test_a.py",
        """
        import pytest
        @pytest.mark.parametrize("v", ["a b", "c"])
        def test_p(v): pass
        def test_plain(): pass
        @pytest.mark.gpu
        def test_marked(): pass
        class TestK:
            def test_x(self): pass
        class TestKeep:
            def test_y(self): pass
        """,
    )
    project.passing(1, "d/test_b.py")
    project.passing(1, "d2/test_c.py")


@pytest.mark.parametrize(
    ("entry", "tests"),
    [
        (PARAM_A_B, [PARAM_A_B]),
        ("d/test_a.py::test_p", [PARAM_A_B, PARAM_C]),
        ("d/test_a.py::TestK", [IN_CLASS]),
        ("./d/", [PARAM_A_B, PARAM_C, PLAIN, MARKED, IN_CLASS, IN_SIMILAR_CLASS, IN_OTHER_FILE]),
        ('d -m gpu -k "not plain"', [MARKED]),
        ("d --ignore=d/test_a.py", [IN_OTHER_FILE]),
        ("d/test_a.py --deselect d/test_a.py::test_", [IN_CLASS, IN_SIMILAR_CLASS]),
        (f"d/test_b.py '{PARAM_A_B}' TIMEOUT (5)", [PARAM_A_B, IN_OTHER_FILE]),
    ],
)
def test_what_an_entry_selects(project, sample_tests, entry, tests):
    project.listing([entry])

    assert project.json("plan")["parts"][0]["tests"] == tests


def test_all_wrong_entries_are_reported_at_once_with_their_lines(project, sample_tests):
    hint_of_entry = {
        "d/test_a.py::test_plian": PLAIN,
        "d/test_a.py::test_p[a  b]": PARAM_A_B,
        "d2/tset_c.py::test_00": "d2/test_c.py::test_00",
        "d/test_b.py d/test_nothing_like_it.py": "no test matches `d/test_nothing_like_it.py`",
        'd -k "plian"': "keep none of the 7 tests",
        'd -m "gpu and"': "column",
        "d --ignroe=x": "--ignore",
    }
    project.listing([PLAIN, *hint_of_entry])
    first_wrong_line = 8

    errors = project.call(code=2).stderr.split("error: ")[1:]

    assert len(errors) == len(hint_of_entry)
    assert not project.started()
    for index, (entry, hint) in enumerate(hint_of_entry.items()):
        assert errors[index].startswith(f"test-db/unit.yml:{first_wrong_line + index}: ")
        assert entry in errors[index]
        assert hint in errors[index]


def test_the_error_says_when_the_stages_own_arguments_deselect_an_entry(project, sample_tests):
    project.listing([MARKED], stage={"args": ["-m", "not gpu"]})

    assert "deselect" in project.call(code=2).stderr


def test_a_stage_that_selects_nothing_is_an_error(project):
    assert "selects no test" in project.call(code=2).stderr


def test_two_suites_that_share_an_id_need_a_prefix(project):
    project.passing(1)
    project.write("more/test_a.py", "def test_00(): assert False\n")
    suites = {"py": {"root": "tests"}, "more": {"root": "more"}}
    project.configure(suites=suites)
    assert "`prefix`" in project.call(code=2).stderr

    suites["more"]["prefix"] = "more:"
    project.listing(["test_a.py", "more:test_a.py::test_00"], suites=suites)
    assert project.run(code=1).outcomes == {"test_a.py::test_00": "passed", "more:test_a.py::test_00": "failed"}


def test_what_a_waiver_of_a_function_a_class_an_entry_or_a_folder_covers(project, sample_tests):
    project.listing(["d/test_a.py", "d -k 00", "d2", "d2/test_c.py::test_00"])
    project.write(
        "waives.txt",
        """
        d/test_a.py::test_p SKIP (both)
        d/test_a.py::TestK XFAIL
        d -k 00 SKIP
        d2 SKIP
        d SKIP
        """,
    )

    run = project.run()

    not_passed = {test: outcome for test, outcome in run.outcomes.items() if outcome != "passed"}
    assert not_passed == {PARAM_A_B: "waived", PARAM_C: "waived", IN_CLASS: "xpassed", IN_OTHER_FILE: "waived"}
    assert len(project.started()) == 5


def test_a_file_that_does_not_import_fails_each_entry_that_needs_it(project, sample_tests):
    project.write("tests/d/test_bad.py", "import no_such_package\n")
    project.listing(["d/test_bad.py::test_one", "d -k plain", "d --ignore d/test_bad.py -k marked"])

    run = project.run("--parts", 2, code=1)

    assert run.outcomes == {
        "d/test_bad.py::test_one": "failed",
        "d -k plain": "failed",
        PLAIN: "passed",
        MARKED: "passed",
    }
    assert "import no_such_package" in run.junit
    assert project.run("--parts", 2, "--part", 1, code=1).faults == ["import-error"]

    project.write("waives.txt", "d/test_bad.py SKIP (its package is gone)\n")
    assert project.run().outcomes["d/test_bad.py::test_one"] == "waived"


def test_an_entry_in_a_file_that_skips_itself_is_skipped_and_not_an_error(project, sample_tests):
    project.write("tests/d/test_off.py", "import pytest\npytest.importorskip('no_such_package')\n")
    project.listing(["d/test_off.py::test_one", "d -k plain"])

    run = project.run()

    assert run.outcomes == {"d/test_off.py::test_one": "skipped", PLAIN: "passed"}
    assert [file["id"] for file in run.report["skipped_files"]] == ["d/test_off.py"]


def test_a_selected_test_that_a_saved_plan_lacks_runs_with_its_file(project):
    project.passing(4)
    project.listing(['test_a.py -k "not 05"'], stage={"splits": 2})
    plan = project.save_plan("--stage", "Unit-1")
    assert set(project.run("--plan", plan).outcomes.values()) == {"passed"}

    project.passing(6)
    outcomes = project.run("--plan", plan).outcomes

    assert outcomes["test_a.py::test_04"] == "passed"
    assert "test_a.py::test_05" not in outcomes
