"""`check` names each drift between the lists and the tests at its file and line, and nothing else."""

import pytest

LIST = "test-db/unit.yml"
# Where `Project.listing` puts its first entry.
TOP = 7
BOTH = pytest.mark.parametrize("mode", [[], ["--static"]], ids=["collecting", "static"])


def found(project, *args, code=1):
    findings = project.json("check", *args, code=code)["findings"]
    assert all(one["message"] and one["help"] for one in findings)
    return [(one["code"], one["file"], one["line"]) for one in findings]


@BOTH
def test_a_sound_project_has_no_finding_and_runs_no_test(project, mode):
    first, second = project.passing(2)
    project.listing([f"{first} TIMEOUT (90)", "test_a.py -k 01"])
    project.write("waives.txt", f"{second} SKIP (until 2999-01-01)\n")
    assert found(project, "--strict", *mode, code=0) == [] and not project.started()


@BOTH
def test_what_is_gone_is_named_with_what_was_probably_meant(project, mode):
    project.passing(1)
    project.listing(["test_a.py", "test_a.py::test_0", "test_aa.py"])
    project.write("waives.txt", "# why\ntest_a.py::test_gone SKIP (old)\n")
    unknown = [("unknown-test", LIST, TOP + n) for n in (1, 2)]
    assert found(project, *mode) == [*unknown, ("stale-waiver", "waives.txt", 2)]
    text = project.call("check", *mode, code=1).stdout
    assert f"error[unknown-test] {LIST}:{TOP + 1}:" in text and "test_00" in text and "3 errors" in text


@BOTH
def test_a_hidden_class_or_function(project, mode):
    project.write(
        "tests/test_a.py",
        """
        class TestK:
            def test_lost(self): pass
        class TestK:
            def test_x(self): pass
            def test_x(self): pass
        def helper(): pass
        def helper(): pass
        if TestK:
            def test_either(): pass
        else:
            def test_either(): pass
        """,
    )
    assert found(project, *mode) == [("shadowed-test", "tests/test_a.py", line) for line in (3, 5)]


@BOTH
def test_bad_syntax_in_an_entry_a_waiver_or_a_list(project, mode):
    project.passing(1)
    project.listing(["test_a.py", 'test_a.py -k "a and"'])
    project.write("waives.txt", "test_a.py::test_00 SKIP (until 2020-13-45)\n")
    assert found(project, *mode) == [("bad-syntax", LIST, TOP + 1), ("bad-syntax", "waives.txt", 1)]
    project.write("waives.txt", "")
    project.write(LIST, "version: 0.0.1\nunit: [\n")
    assert [one[:2] for one in found(project, *mode)] == [("bad-syntax", LIST)]


@BOTH
def test_warnings_are_errors_only_when_strict(project, mode):
    project.listing(project.passing(1))
    project.write(
        LIST,
        """
        version: 0.0.1
        unit:
        - condition: {terms: {stage: pre_merge, colour: red}}
          tests:
          - test_a.py
          - test_a.py
        - condition: {terms: {stage: post_merge}}
          tests:
          - test_a.py::test_00
        """,
    )
    project.write("waives.txt", "test_a.py SKIP (until 2020-01-01)\ntest_a.py SKIP\nfull:sm1/test_a.py SKIP\n")
    expected = [
        ("unknown-fact", LIST, 3),
        ("duplicate-entry", LIST, 6),
        ("unreachable-block", LIST, 7),
        ("expired-waiver", "waives.txt", 1),
        ("duplicate-waiver", "waives.txt", 2),
        ("unknown-fact", "waives.txt", 3),
    ]
    assert found(project, *mode, code=0) == expected
    strict = project.json("check", "--strict", *mode, code=1)["findings"]
    assert [one["severity"] for one in strict] == ["error"] * len(expected)


@BOTH
def test_a_stage_whose_context_does_not_exist(project, mode):
    project.listing(project.passing(1), stage={"context": "unti"})
    assert ("empty-selector", "ci-run.yml", 7) in found(project, *mode)


def test_what_only_a_collection_shows(project):
    project.passing(1)
    project.write("tests/test_broken.py", "import os\nimport needs_a_gpu\n")
    project.write("tests/test_new.py", "\n\nimport os\ndef test_it(): pass\n")
    random = "import pytest, uuid\n@pytest.mark.parametrize('n', [uuid.uuid4().hex])\ndef test_it(n): pass\n"
    project.write("tests/test_random.py", random)
    project.listing(["test_a.py", "test_a.py -k nothing", "test_broken.py", "test_random.py"])
    assert found(project) == [
        ("empty-selector", LIST, TOP + 1),
        ("import-error", "tests/test_broken.py", 2),
        ("unlisted-test", "tests/test_new.py", 2),
        ("unstable-collection", "tests/test_random.py", 1),
    ]
    assert found(project, "--static", "--strict", code=0) == []


def test_a_test_in_none_of_a_files_parts(project):
    project.write("tests/test_a.py", "def test_part0(): pass\ndef test_part1(): pass\ndef test_rest(): pass\n")
    parts = ["test_a.py -k part0", "test_a.py -k part1"]
    project.listing(parts)
    (gap,) = project.json("check", code=1)["findings"]
    assert (gap["code"], gap["line"]) == ("partition-gap", TOP) and gap["message"].endswith(": test_a.py::test_rest")
    project.listing([*parts, "test_a.py::test_rest"])
    assert found(project, "--strict", code=0) == []


def test_two_suites_with_one_id(project):
    project.passing(1)
    project.write("other/test_a.py", "def test_00(): pass\n")
    project.configure(suites={name: {"runner": "pytest", "root": name} for name in ("tests", "other")})
    assert [one[0] for one in found(project)] == ["duplicate-id"]


def test_one_stage_is_judged_by_its_own_entries(project):
    project.listing(project.passing(2)[:1])
    project.write("test-db/other.yml", "version: 0.0.1\nother:\n- condition: {}\n  tests: [test_gone.py]\n")
    assert found(project, "--stage", "Unit", "--strict", code=0) == []
    assert {one[0] for one in found(project)} == {"unknown-test", "unreachable-block", "unlisted-test"}


def test_static_starts_no_program(project):
    project.listing(project.passing(1), suite={"setup": [["touch", "set-up"]]}, stage={"gpu": "B200"})
    project.write("tests/conftest.py", f"open({str(project.root / 'imported')!r}, 'w')")
    marks = [project.root / "set-up", project.root / "imported"]
    assert found(project, "--static", "--strict", code=0) == [] and not any(mark.exists() for mark in marks)
    assert found(project, "--strict", code=0) == [] and all(mark.exists() for mark in marks)


def test_static_reports_nothing_that_an_import_brings_about(project):
    project.write("tests/base.py", "class Base:\n    def test_inherited(self): pass\ndef test_shared(): pass\n")
    sources = {
        "test_base.py::TestK::test_inherited": "from base import Base\nclass TestK(Base): pass\n",
        "test_star.py::test_shared": "from base import *\n",
        "test_named.py::test_shared": "from base import test_shared\n",
        "test_globals.py::test_made": "globals()['test_made'] = lambda: None\n",
        "test_set.py::TestK::test_set": "class TestK: pass\nsetattr(TestK, 'test_set', lambda self: None)\n",
        "test_ids.py::test_it[a -k b]": "import pytest\n@pytest.mark.parametrize('n', ['a -k b'])\ndef test_it(n): 0\n",
        "test_a space.py::test_it": "\ufeffdef test_it():\r\n    pass\r\n",
    }
    for name, source in sources.items():
        project.write(f"tests/{name.split('::')[0]}", source)
    project.listing(list(sources))
    assert found(project, "--strict", code=0) == []
    assert found(project, "--static", "--strict", code=0) == []


def test_paths_and_patterns_of_the_project_file_that_match_nothing(project):
    project.passing(1)
    project.write("tests/test_gpu.py", "import pytest\npytest.skip('no GPU', allow_module_level=True)\n")
    project.configure(
        suite={"pythonpath": [".", "helpers"]},
        stage={"paths": ["tests/**", "tests/*.py", "kernles/**"]},
        durations="records/times.json",
        needs=[{"tests": ["test_a.py::*", "test_gpu.py::*", "test_b.py::*"], "locks": ["disk"]}],
    )
    findings = project.json("check", "--strict", code=1)["findings"]
    assert {one["message"].split("`")[1]: one["code"] for one in findings} == {
        "helpers": "unmatched-path",
        "kernles/**": "unmatched-path",
        "durations: records/times.json": "unmatched-path",
        "test_b.py::*": "unmatched-pattern",
    }
    project.write(".test_durations", "{}")
    project.configure(durations="test_durations")
    assert [one[0] for one in found(project, "--static")] == ["near-miss"]
