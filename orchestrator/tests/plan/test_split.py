"""`split`: the planner alone."""

import json
import subprocess
import sys

import pytest


@pytest.fixture
def split(project):
    def call(durations, *args, ids=None, **how):
        project.write("durations.json", json.dumps(durations, indent=1))
        if ids is not None:
            (project.root / "ids.txt").write_bytes(ids.encode())
            args += ("--ids", "ids.txt")
        return project.call("split", "--durations", "durations.json", *args, **how)

    return call


def parts(said):
    return [part["tests"] for part in json.loads(said.stdout)["parts"]]


def collected(project, *flags):
    command = [sys.executable, "-m", "pytest", "--collect-only", *flags]
    return subprocess.run(command, cwd=project.root / "tests", env=project.env, capture_output=True, text=True).stdout


def test_it_finds_the_even_plan_that_longest_first_misses(split):
    durations = {f"t{n}.py::test": seconds for n, seconds in enumerate([3, 3, 2, 2, 2])}
    said = split(durations, "--parts", 2, "--json")
    plan = json.loads(said.stdout)
    assert [(part["name"], part["estimate_s"]) for part in plan["parts"]] == [("part0", 6), ("part1", 6)]
    assert plan["lower_bound_s"] == 6
    assert [split(durations, "--parts", 2, "--part", k).stdout.splitlines() for k in ("0", "part1")] == parts(said)
    assert parts(split(durations, "--parts", 2, "--part", 1, "--json")) == parts(said)[1:]
    assert split(dict(reversed(durations.items())), "--parts", 2, "--json").stdout == said.stdout


def test_a_class_with_a_set_up_stays_whole(split):
    tests = {f"a.py::Test{name}::test[{n}::x]": 1 for name in "AB" for n in range(4)}
    setup = {"a.py": 2, "a.py::TestA": 50, "a.py::TestB": 50}
    said = split({"version": 1, "tests": tests, "setup": setup}, "--parts", 2, "--json")
    assert sorted(parts(said)) == [list(tests)[:4], list(tests)[4:]]
    assert [part["estimate_s"] for part in json.loads(said.stdout)["parts"]] == [56, 56]


def test_the_overview_names_the_test_that_sets_the_bound(split):
    said = split({"a.py::slow": 50, "b.py::quick": 1}, "--parts", 2, ids="a.py::slow\nb.py::quick\nb.py::new\n")
    assert "set by a.py::slow" in said.stdout
    assert "no record: 1 test" in said.stdout


def test_ids_keep_their_order_however_the_file_was_saved(project, split):
    ids = "\ufeffz.py::t[a b]\r\n\r\n  a.py::t \r\nz.py::t[a b]\r\nm.py::t"
    expected = "z.py::t[a b]\na.py::t\nm.py::t\n"
    assert split({"a.py::t": 1, "gone.py::t": 1}, "--parts", 1, "--part", 0, ids=ids).stdout == expected
    with open(project.root / "ids.txt") as stdin:
        assert split({}, "--parts", 1, "--part", 0, "--ids", "-", stdin=stdin).stdout == expected


def test_pytests_own_listing_is_read(project, split):
    ids = project.passing(3)
    project.write("tests/test_warns.py", "import warnings\nwarnings.warn('old')\n")
    listing = collected(project, "-q", "-k", "not 02")
    assert "warnings summary" in listing
    assert parts(split({}, "--parts", 1, "--json", ids=listing * 2)) == [ids[:2]]
    assert parts(split({}, "--parts", 1, "--json", ids=collected(project, "-q", "--color=yes"))) == [ids]


@pytest.mark.parametrize(
    "conftest",
    [
        "import absent_module",
        "def pytest_collection_modifyitems(items): raise OSError",
        "def pytest_collection_modifyitems(items): items.clear()",
        "import pytest\ndef pytest_collection_modifyitems(): pytest.exit('no driver')",
    ],
    ids=["died", "internal-error", "no-tests", "exited"],
)
def test_the_listing_of_a_pytest_that_gave_up_is_refused(project, split, conftest):
    project.passing(1)
    project.write("tests/conftest.py", conftest)
    said = split({}, "--parts", 1, "--part", 0, ids=collected(project, "-q"), code=2)
    assert "collect again" in said.stderr and said.stdout == ""


@pytest.mark.parametrize("flags", [[], ["-qq"]])
def test_a_listing_without_ids_is_refused(project, split, flags):
    project.passing(1)
    assert "--collect-only -q" in split({}, "--parts", 1, ids=collected(project, *flags), code=2).stderr


def test_a_listing_with_a_broken_file_is_refused(project, split):
    project.passing(1)
    project.write("tests/test_broken.py", "import absent_module\n")
    assert "tests are missing" in split({}, "--parts", 1, ids=collected(project, "-q"), code=2).stderr


def test_auto_takes_the_fewest_parts_that_meet_the_target(split):
    durations = {f"a.py::t{n}": 600 for n in range(7)}
    assert len(parts(split(durations, "--parts", "auto", "--target", "30m", "--json"))) == 3
    assert "a.py::t0 alone takes" in split(durations, "--parts", "auto", "--target", "5m", code=2).stderr


def test_an_empty_part_prints_no_ids_and_says_so(split):
    said = split({"a.py::t": 1}, "--parts", 2, "--part", 1)
    assert said.stdout == ""
    assert "part1 has no tests" in said.stderr


@pytest.mark.parametrize(
    ("durations", "args", "words"),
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
def test_bad_input_is_named(split, durations, args, words):
    said = split(durations, *args, code=2)
    assert said.stdout == ""
    assert all(word in said.stderr for word in words), said.stderr
