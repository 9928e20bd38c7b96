"""Plugins that act once on a whole pytest session do so once, on the results of all workers, parts and splits.

This covers snapshots (syrupy), coverage floors, pytest's own JUnit file, its limit on warnings, and pytest-benchmark.
"""

import shutil
from xml.etree import ElementTree

import pytest
from scratch import read_json

LIBRARY = """
def a():
    return 1
def b():
    return 2
"""
UNCOVERED_FUNCTION = """
def c():
    x = 1
    return x
"""


def run_parts_separately(project, second_checkout=None):
    """Runs both parts of one plan, the second maybe in another checkout. Returns the arguments for `project.merge`."""
    plan = project.save_plan("--parts", 2)
    first = project.run_part(plan, 0)
    second = project.run_part(plan, 1, cwd=second_checkout or project.root)
    return [plan, first, second]


def write_snapshot_tests(project):
    """Writes two test files and records their snapshots. Returns the two snapshot files."""
    project.write_addopts("-p syrupy")
    for name in "ab":
        project.write(f"tests/test_{name}.py", "def test_1(snapshot): assert 1 == snapshot\n")
    project.run("--parts", 2, "--", "--snapshot-update")
    return sorted((project.root / "tests/__snapshots__").iterdir())


def test_a_snapshot_is_kept_unless_the_results_of_all_tests_show_it_unused(project):
    snapshot_a, snapshot_b = write_snapshot_tests(project)
    assert snapshot_a.name == "test_a.ambr"
    assert snapshot_b.name == "test_b.ambr"

    # A run of only some tests removes nothing.
    for narrowing in ["--parts", 2, "--part", 1], ["--test", "test_a.py"], ["-k", "test_a"]:
        project.run(*narrowing, "--", "--snapshot-update")
        assert snapshot_a.exists(), narrowing
        assert snapshot_b.exists(), narrowing

    # Neither does a run in which the snapshot's test file fails to import.
    project.write("tests/test_b.py", "import no_such_module\n")
    project.run("--", "--snapshot-update", code=1)
    assert snapshot_b.exists()

    # A snapshot that really is unused fails the run, and an update removes it.
    project.write("tests/test_b.py", "def test_1(): pass\n")
    assert project.run("--parts", 2, code=1).faults == ["session"]
    project.run("--parts", 2, "--", "--snapshot-update")
    assert snapshot_a.exists()
    assert not snapshot_b.exists()


def test_merge_finds_an_unused_snapshot_and_accepts_parts_from_other_checkouts(project, tmp_path):
    write_snapshot_tests(project)
    other_checkout = shutil.copytree(project.root, tmp_path / "other", symlinks=True)
    project.merge(*run_parts_separately(project, other_checkout))

    project.write("tests/test_b.py", "def test_2(): pass\n")
    assert project.merge(*run_parts_separately(project), code=1).faults == ["session"]


def test_coverage_is_one_result_for_all_parts(project):
    project.load_plugins()
    project.write_addopts("--cov=lib --cov-report=json --cov-fail-under=100")
    project.write("tests/lib.py", LIBRARY)
    project.write("tests/test_a.py", "import lib\ndef test_a(): lib.a()\ndef test_b(): lib.b()\n")

    project.run("--stage", "Unit", "--parts", 2, "--no-steal")
    assert read_json(project.root / "tests/coverage.json")["totals"]["percent_covered"] == 100

    project.write("tests/lib.py", LIBRARY + UNCOVERED_FUNCTION)
    assert "below the required 100%" in project.run("--stage", "Unit", "--parts", 2, code=1).text


def write_covered_library(project):
    """Each of two test files covers half of the library, and the floor is 100%."""
    project.write_addopts("-p pytest_cov --cov=lib --cov-fail-under=100")
    project.write("tests/lib.py", LIBRARY)
    for name in "ab":
        project.write(f"tests/test_{name}.py", f"import lib\ndef test_it(): lib.{name}()\n")


def test_merge_applies_the_coverage_floor_to_all_parts(project, tmp_path):
    write_covered_library(project)
    other_checkout = shutil.copytree(project.root, tmp_path / "other")
    plan_and_parts = run_parts_separately(project, other_checkout)
    assert project.merge(*plan_and_parts).faults == []

    # Outside a checkout the floor cannot be checked, so the merge is red.
    without_checkout = project.merge(*plan_and_parts, cwd=project.new_folder(), code=1)
    assert "coverage floor" in without_checkout.text
    assert "controller" in without_checkout.faults

    project.write("tests/lib.py", LIBRARY + UNCOVERED_FUNCTION)
    below_floor = project.merge(*run_parts_separately(project), code=1)
    assert below_floor.faults == ["coverage"]
    assert "71.43%, below the required 100%" in below_floor.text


def test_a_pipeline_applies_the_coverage_floor_to_all_splits_and_reuse_does_not_bypass_it(project):
    write_covered_library(project)
    project.configure(stage={"splits": 2})
    project.write("tests/.gitignore", ".coverage\n__pycache__\n")
    project.commit()
    project.call("pipeline")
    assert project.json("pipeline")["details"]["Unit-1"]["reused"] == 1

    project.write("tests/lib.py", LIBRARY + UNCOVERED_FUNCTION)
    project.commit()

    for _ in range(2):
        assert "below the required 100%" in project.call("pipeline", code=1).text


def test_the_projects_own_junit_file_has_each_test_once_with_its_final_outcome(project):
    project.write_addopts("--junitxml=../own.xml -o junit_family=xunit1 -o junit_logging=out-err")
    project.write(
        "tests/test_a.py",
        """
        import os, sys
        def test_recorded(record_property, record_testsuite_property, record_xml_attribute):
            record_property("score", 0.5)
            record_testsuite_property("driver", "r570")
            record_xml_attribute("owner", "kernels")
            print("to out")
            print("to err", file=sys.stderr)
        def test_flaky():
            if not os.path.exists("../flag"):
                open("../flag", "w")
                assert False
        def test_crash(): os._exit(0)
        def test_waived(): assert False
        """,
    )
    project.write("waives.txt", "test_a.py::test_waived XFAIL (known)\n")

    run = project.run("--parts", 2, "--retries", 1, code=1)

    assert run.faults == []
    # ci-run's JUnit file has the properties too.
    assert 'name="score" value="0.5"' in run.junit
    assert 'name="driver" value="r570"' in run.junit

    [suite] = ElementTree.parse(project.root / "own.xml").getroot()
    assert suite.get("tests") == "4"
    assert suite.find("properties/property").get("value") == "r570"
    cases = {case.get("name"): case for case in suite.iter("testcase")}
    tags = {name: [child.tag for child in case if child.tag in ("failure", "skipped")] for name, case in cases.items()}
    assert tags == {"test_recorded": [], "test_flaky": [], "test_crash": ["failure"], "test_waived": ["skipped"]}
    recorded = cases["test_recorded"]
    assert recorded.get("owner") == "kernels"
    assert "to out" in recorded.findtext("system-out")
    assert "to err" not in recorded.findtext("system-out")
    assert "to err" in recorded.findtext("system-err")


@pytest.mark.parametrize(("limit", "code", "faults"), [(3, 0, []), (2, 1, ["session"])])
def test_the_limit_on_warnings_counts_all_parts_and_a_warning_at_import_once(project, limit, code, faults):
    project.load_builtin_plugins()
    project.write_addopts(f"--max-warnings={limit}")
    project.write(
        "tests/test_a.py",
        """
        import warnings
        warnings.warn("at import")
        def test_1(): warnings.warn("first")
        def test_2(): warnings.warn("second")
        """,
    )

    assert project.run("--parts", 2, "--no-steal", code=code).faults == faults


def test_the_json_of_pytest_benchmark_has_the_benchmarks_of_all_parts(project):
    project.load_builtin_plugins()
    project.write_addopts("-p pytest_benchmark.plugin -W error --benchmark-json=../values --benchmark-max-time=0.01")
    project.write(
        "tests/test_a.py",
        """
        def test_0(benchmark): benchmark(len, "")
        def test_1(benchmark): benchmark(len, "")
        """,
    )
    project.passing(1, "test_b.py")

    project.run("--parts", 3, "--no-steal")

    benchmarks = read_json(project.root / "values")["benchmarks"]
    assert sorted(benchmark["name"] for benchmark in benchmarks) == ["test_0", "test_1"]
