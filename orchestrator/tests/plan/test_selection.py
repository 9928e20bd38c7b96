"""Entries and waivers against the tests that really exist."""

import pytest

SHAPES = """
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
"""
P1, P2, PLAIN, MARKED, X, Y = (
    f"d/test_a.py::{name}"
    for name in ("test_p[a b]", "test_p[c]", "test_plain", "test_marked", "TestK::test_x", "TestKeep::test_y")
)
OTHER = "d/test_b.py::test_00"


@pytest.fixture
def shapes(project):
    project.write("tests/d/test_a.py", SHAPES)
    project.passing(1, "d/test_b.py")
    project.passing(1, "d2/test_c.py")
    return project


@pytest.mark.parametrize(
    ("entry", "tests"),
    [
        (P1, [P1]),
        ("d/test_a.py::test_p", [P1, P2]),
        ("d/test_a.py::TestK", [X]),
        ("./d/", [P1, P2, PLAIN, MARKED, X, Y, OTHER]),
        ('d -m gpu -k "not plain"', [MARKED]),
        ("d --ignore=d/test_a.py", [OTHER]),
        ("d/test_a.py --deselect d/test_a.py::test_", [X, Y]),
        (f"d/test_b.py '{P1}' TIMEOUT (5)", [P1, OTHER]),
    ],
)
def test_what_an_entry_selects(shapes, entry, tests):
    shapes.listing([entry])
    assert shapes.json("plan")["parts"][0]["tests"] == tests


def test_all_wrong_entries_are_named_at_once_with_their_lines(shapes):
    wrong = {
        "d/test_a.py::test_plian": PLAIN,
        "d/test_a.py::test_p[a  b]": P1,
        "d2/tset_c.py::test_00": "d2/test_c.py::test_00",
        "d/test_b.py d/test_nothing_like_it.py": "no test matches `d/test_nothing_like_it.py`",
        'd -k "plian"': "keep none of the 7 tests",
        'd -m "gpu and"': "column",
        "d --ignroe=x": "--ignore",
    }
    shapes.listing([PLAIN, *wrong])
    errors = shapes.call(code=2).stderr.split("error: ")[1:]
    assert len(errors) == len(wrong) and not shapes.started()
    for line, (error, (entry, hint)) in enumerate(zip(errors, wrong.items(), strict=True), start=8):
        assert error.startswith(f"test-db/unit.yml:{line}: ") and entry in error and hint in error


def test_an_entry_that_the_suites_own_options_deselect_says_so(shapes):
    shapes.listing([MARKED], stage={"args": ["-m", "not gpu"]})
    assert "deselect" in shapes.call(code=2).stderr


def test_a_stage_that_selects_nothing_is_an_error(project):
    assert "selects no test" in project.call(code=2).stderr


def test_suites_with_one_id_need_a_prefix(project):
    project.passing(1)
    project.write("more/test_a.py", "def test_00(): assert 0\n")
    suites = {"py": {"root": "tests"}, "more": {"root": "more"}}
    project.configure(suites=suites)
    assert "`prefix`" in project.call(code=2).stderr
    suites["more"]["prefix"] = "more:"
    project.listing(["test_a.py", "more:test_a.py::test_00"], suites=suites)
    assert project.run(code=1).outcomes == {"test_a.py::test_00": "passed", "more:test_a.py::test_00": "failed"}


def test_waivers_by_test_function_class_file_and_entry(shapes):
    shapes.listing(["d/test_a.py", "d -k 00", "d2", "d2/test_c.py::test_00"])
    lines = ["d/test_a.py::test_p SKIP (both)", "d/test_a.py::TestK XFAIL", "d -k 00 SKIP", "d2 SKIP", "d SKIP"]
    shapes.write("waives.txt", "\n".join(lines))
    not_passed = {test: outcome for test, outcome in shapes.run().outcomes.items() if outcome != "passed"}
    assert not_passed == {P1: "waived", P2: "waived", X: "xpassed", OTHER: "waived"}
    assert len(shapes.started()) == 5


def test_a_file_that_does_not_import_fails_each_entry_that_needs_it(shapes):
    shapes.write("tests/d/test_bad.py", "import no_such_package\n")
    shapes.listing(["d/test_bad.py::test_one", "d -k plain", "d --ignore d/test_bad.py -k marked"])
    said = shapes.run("--parts", 2, code=1)
    failed = {"d/test_bad.py::test_one": "failed", "d -k plain": "failed"}
    assert said.outcomes == {**failed, PLAIN: "passed", MARKED: "passed"}
    assert "import no_such_package" in said.junit
    assert shapes.run("--parts", 2, "--part", 1, code=1).faults == ["import-error"]
    shapes.write("waives.txt", "d/test_bad.py SKIP (its package is gone)\n")
    assert shapes.run().outcomes["d/test_bad.py::test_one"] == "waived"


def test_a_file_that_skips_itself_is_no_wrong_entry(shapes):
    shapes.write("tests/d/test_off.py", "import pytest\npytest.importorskip('no_such_package')\n")
    shapes.listing(["d/test_off.py::test_one", "d -k plain"])
    said = shapes.run()
    assert said.outcomes == {"d/test_off.py::test_one": "skipped", PLAIN: "passed"}
    assert [one["id"] for one in said.report["skipped_files"]] == ["d/test_off.py"]


def test_a_selected_test_that_a_plan_lacks_runs_with_its_file(project):
    project.passing(4)
    project.listing(['test_a.py -k "not 05"'], stage={"splits": 2})
    plan = project.write("plan.json", project.call("plan", "--stage", "Unit-1", "--json").stdout)
    assert set(project.run("--plan", plan).outcomes.values()) == {"passed"}
    project.passing(6)
    outcomes = project.run("--plan", plan).outcomes
    assert outcomes["test_a.py::test_04"] == "passed" and "test_a.py::test_05" not in outcomes
