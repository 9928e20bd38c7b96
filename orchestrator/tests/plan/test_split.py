"""`ci-run split`, which balances test ids into parts from a file of durations, without a project."""

import json
import subprocess
import sys

import pytest


@pytest.fixture
def split(project):
    """Returns a function that runs `split` on these durations and, if given, on this text of a file of ids."""

    def split(durations, *args, ids=None, **options):
        project.write("durations.json", json.dumps(durations, indent=1))
        if ids is not None:
            (project.root / "ids.txt").write_bytes(ids.encode())
            args += ("--ids", "ids.txt")
        return project.call("split", "--durations", "durations.json", *args, **options)

    return split


def ids_by_part(output):
    return [part["tests"] for part in json.loads(output.stdout)["parts"]]


def pytest_listing(project, *flags):
    """The stdout of plain `pytest --collect-only`."""
    command = [sys.executable, "-m", "pytest", "--collect-only", *flags]
    return subprocess.run(command, cwd=project.root / "tests", env=project.env, capture_output=True, text=True).stdout


def test_split_finds_the_even_plan_that_longest_first_misses(split):
    durations = {f"t{number}.py::test": seconds for number, seconds in enumerate([3, 3, 2, 2, 2])}

    output = split(durations, "--parts", 2, "--json")

    plan = json.loads(output.stdout)
    assert [(part["name"], part["estimate_s"]) for part in plan["parts"]] == [("part0", 6), ("part1", 6)]
    assert plan["lower_bound_s"] == 6

    # --part prints one part of the same plan.
    first_part, second_part = ids_by_part(output)
    assert split(durations, "--parts", 2, "--part", "0").stdout.splitlines() == first_part
    assert split(durations, "--parts", 2, "--part", "part1").stdout.splitlines() == second_part
    assert ids_by_part(split(durations, "--parts", 2, "--part", 1, "--json")) == [second_part]

    # The order of the durations does not matter.
    reversed_durations = dict(reversed(durations.items()))
    assert split(reversed_durations, "--parts", 2, "--json").stdout == output.stdout


def test_a_class_with_an_expensive_setup_stays_in_one_part(split):
    class_a = [f"a.py::TestA::test[{number}::x]" for number in range(4)]
    class_b = [f"a.py::TestB::test[{number}::x]" for number in range(4)]
    durations = {
        "version": 1,
        "tests": dict.fromkeys(class_a + class_b, 1),
        "setup": {"a.py": 2, "a.py::TestA": 50, "a.py::TestB": 50},
    }

    output = split(durations, "--parts", 2, "--json")

    assert sorted(ids_by_part(output)) == [class_a, class_b]
    assert [part["estimate_s"] for part in json.loads(output.stdout)["parts"]] == [56, 56]


def test_the_overview_names_the_test_that_sets_the_lower_bound(split):
    output = split({"a.py::slow": 50, "b.py::quick": 1}, "--parts", 2, ids="a.py::slow\nb.py::quick\nb.py::new\n")

    assert "set by a.py::slow" in output.stdout
    assert "no record: 1 test" in output.stdout


def test_ids_keep_their_order_however_the_file_was_saved(project, split):
    ids = "\ufeff\ufeffz.py::t[a b]\r\n\r\n  a.py::t \r\nz.py::t[a b]\r\n\ufeffm.py::t"
    expected = "z.py::t[a b]\na.py::t\nm.py::t\n"

    assert split({"a.py::t": 1, "gone.py::t": 1}, "--parts", 1, "--part", 0, ids=ids).stdout == expected
    with open(project.root / "ids.txt") as stdin:
        assert split({}, "--parts", 1, "--part", 0, "--ids", "-", stdin=stdin).stdout == expected


def test_pytests_own_listing_is_read_with_its_warnings_and_colours(project, split):
    tests = project.passing(3)
    project.write("tests/test_warns.py", "import warnings\nwarnings.warn('old')\n")

    listing = pytest_listing(project, "-q", "-k", "not 02")
    assert "warnings summary" in listing
    assert ids_by_part(split({}, "--parts", 1, "--json", ids=listing * 2)) == [tests[:2]]

    coloured_listing = pytest_listing(project, "-q", "--color=yes")
    assert ids_by_part(split({}, "--parts", 1, "--json", ids=coloured_listing)) == [tests]


@pytest.mark.parametrize(
    "conftest",
    [
        pytest.param("import absent_module", id="died"),
        pytest.param("def pytest_collection_modifyitems(items): raise OSError", id="internal-error"),
        pytest.param("def pytest_collection_modifyitems(items): items.clear()", id="no-tests"),
        pytest.param("import pytest\ndef pytest_collection_modifyitems(): pytest.exit('no driver')", id="exited"),
    ],
)
def test_the_listing_of_a_pytest_that_gave_up_is_refused(project, split, conftest):
    project.passing(1)
    project.write("tests/conftest.py", conftest)

    output = split({}, "--parts", 1, "--part", 0, ids=pytest_listing(project, "-q"), code=2)

    assert "collect again" in output.stderr
    assert output.stdout == ""


@pytest.mark.parametrize("flags", [[], ["-qq"]])
def test_a_listing_without_ids_is_refused(project, split, flags):
    project.passing(1)

    output = split({}, "--parts", 1, ids=pytest_listing(project, *flags), code=2)

    assert "--collect-only -q" in output.stderr


def test_a_listing_with_a_file_that_did_not_import_is_refused(project, split):
    project.passing(1)
    project.write("tests/test_broken.py", "import absent_module\n")

    output = split({}, "--parts", 1, ids=pytest_listing(project, "-q"), code=2)

    assert "tests are missing" in output.stderr


def test_parts_auto_takes_the_fewest_parts_that_meet_the_target(split):
    durations = {f"a.py::t{number}": 600 for number in range(7)}

    assert len(ids_by_part(split(durations, "--parts", "auto", "--target", "30m", "--json"))) == 3
    assert "a.py::t0 alone takes" in split(durations, "--parts", "auto", "--target", "5m", code=2).stderr


def test_an_empty_part_prints_no_ids_and_says_so(split):
    output = split({"a.py::t": 1}, "--parts", 2, "--part", 1)

    assert output.stdout == ""
    assert "part1 has no tests" in output.stderr


@pytest.mark.parametrize(
    ("durations", "args", "fragments"),
    [
        ({"a.py::t": 1, "b.py::t": -4}, ["--parts", 2], ["durations.json:3", "b.py::t", "-4"]),
        ({"version": 9, "tests": {}}, ["--parts", 2], ["version 9", "newer ci-run"]),
        ({}, ["--parts", 4097], ["4096"]),
        ({}, ["--parts", "auto"], ["--target"]),
        ({}, ["--parts", 2, "--target", "1m"], ["--parts auto"]),
        ({}, ["--parts", 2, "--part", 2], ["no part2"]),
        ({}, ["--parts", 2, "--ids", "absent.txt"], ["absent.txt"]),
    ],
)
def test_bad_input_is_refused_with_its_cause(split, durations, args, fragments):
    output = split(durations, *args, code=2)

    assert output.stdout == ""
    for fragment in fragments:
        assert fragment in output.stderr
