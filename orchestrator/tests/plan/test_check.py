"""`ci-run check` reports each mismatch between the lists and the tests at its file and line, and nothing else."""

import pytest

LIST = "test-db/unit.yml"
# The line of that file on which `Project.listing` puts its first entry.
FIRST_ENTRY_LINE = 7

in_both_modes = pytest.mark.parametrize("mode", [[], ["--static"]], ids=["collecting", "static"])


def findings(project, *args, code=1):
    """Runs `check`, and returns the code, file and line of each finding."""
    found = project.json("check", *args, code=code)["findings"]
    for finding in found:
        assert finding["message"]
        assert finding["help"]
    return [(finding["code"], finding["file"], finding["line"]) for finding in found]


def finding_codes(project, *args):
    return [code for code, _file, _line in findings(project, *args)]


def assert_no_findings(project, *args):
    assert findings(project, "--strict", *args, code=0) == []


@in_both_modes
def test_a_correct_project_has_no_finding_and_no_test_is_run(project, mode):
    first, second = project.passing(2)
    project.listing([f"{first} TIMEOUT (90)", "test_a.py -k 01"])
    project.write("waives.txt", f"{second} SKIP (until 2999-01-01)\n")

    assert_no_findings(project, *mode)
    assert not project.started()


@in_both_modes
def test_entries_and_waivers_of_missing_tests_are_reported_with_a_suggestion(project, mode):
    project.passing(1)
    project.listing(["test_a.py", "test_a.py::test_0", "test_aa.py"])
    project.write("waives.txt", "# why\ntest_a.py::test_gone SKIP (old)\n")

    assert findings(project, *mode) == [
        ("unknown-test", LIST, FIRST_ENTRY_LINE + 1),
        ("unknown-test", LIST, FIRST_ENTRY_LINE + 2),
        ("stale-waiver", "waives.txt", 2),
    ]
    console = project.call("check", *mode, code=1).stdout
    assert f"error[unknown-test] {LIST}:{FIRST_ENTRY_LINE + 1}:" in console
    assert "test_00" in console
    assert "3 errors" in console


@in_both_modes
def test_a_test_class_or_function_that_is_defined_twice_is_reported(project, mode):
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

    assert findings(project, *mode) == [
        ("shadowed-test", "tests/test_a.py", 3),
        ("shadowed-test", "tests/test_a.py", 5),
    ]


@in_both_modes
def test_bad_syntax_in_an_entry_a_waiver_or_a_list_is_reported(project, mode):
    project.passing(1)
    project.listing(["test_a.py", 'test_a.py -k "a and"'])
    project.write("waives.txt", "test_a.py::test_00 SKIP (until 2020-13-45)\n")
    assert findings(project, *mode) == [("bad-syntax", LIST, FIRST_ENTRY_LINE + 1), ("bad-syntax", "waives.txt", 1)]

    project.write("waives.txt", "")
    project.write(LIST, "version: 0.0.1\nunit: [\n")
    assert [(code, file) for code, file, _line in findings(project, *mode)] == [("bad-syntax", LIST)]


@in_both_modes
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
    project.write(
        "waives.txt",
        """
        test_a.py SKIP (until 2020-01-01)
        test_a.py SKIP
        full:sm1/test_a.py SKIP
        """,
    )
    warnings = [
        ("unknown-fact", LIST, 3),
        ("duplicate-entry", LIST, 6),
        ("unreachable-block", LIST, 7),
        ("expired-waiver", "waives.txt", 1),
        ("duplicate-waiver", "waives.txt", 2),
        ("unknown-fact", "waives.txt", 3),
    ]

    assert findings(project, *mode, code=0) == warnings
    strict_findings = project.json("check", "--strict", *mode, code=1)["findings"]
    assert [finding["severity"] for finding in strict_findings] == ["error"] * len(warnings)


@in_both_modes
def test_a_stage_whose_context_does_not_exist_is_reported(project, mode):
    project.listing(project.passing(1), stage={"context": "unti"})

    assert ("empty-selector", "ci-run.yml", 7) in findings(project, *mode)


def test_some_findings_need_a_collection_and_static_mode_leaves_them_out(project):
    project.passing(1)
    project.write("tests/test_broken.py", "import os\nimport needs_a_gpu\n")
    project.write("tests/test_new.py", "import os\ndef test_it(): pass\n")
    project.write(
        "tests/test_random.py",
        """
        import pytest, uuid
        @pytest.mark.parametrize("n", [uuid.uuid4().hex])
        def test_it(n): pass
        """,
    )
    project.listing(["test_a.py", "test_a.py -k nothing", "test_broken.py", "test_random.py"])

    assert findings(project) == [
        ("empty-selector", LIST, FIRST_ENTRY_LINE + 1),
        ("import-error", "tests/test_broken.py", 2),
        ("unlisted-test", "tests/test_new.py", 2),
        ("unstable-collection", "tests/test_random.py", 1),
    ]
    assert_no_findings(project, "--static")


def test_a_test_that_none_of_the_entries_dividing_its_file_selects_is_reported(project):
    project.write("tests/test_a.py", "def test_part0(): pass\ndef test_part1(): pass\ndef test_rest(): pass\n")
    entries = ["test_a.py -k part0", "test_a.py -k part1"]
    project.listing(entries)

    [gap] = project.json("check", code=1)["findings"]

    assert gap["code"] == "partition-gap"
    assert gap["line"] == FIRST_ENTRY_LINE
    assert gap["message"].endswith(": test_a.py::test_rest")

    project.listing([*entries, "test_a.py::test_rest"])
    assert_no_findings(project)


def test_an_id_that_two_suites_share_is_reported(project):
    project.passing(1)
    project.write("other/test_a.py", "def test_00(): pass\n")
    project.configure(suites={name: {"runner": "pytest", "root": name} for name in ("tests", "other")})

    assert finding_codes(project) == ["duplicate-id"]


def test_checking_one_stage_looks_only_at_its_own_entries(project):
    listed, _unlisted = project.passing(2)
    project.listing([listed])
    project.write("test-db/other.yml", "version: 0.0.1\nother:\n- condition: {}\n  tests: [test_gone.py]\n")

    assert_no_findings(project, "--stage", "Unit")
    assert set(finding_codes(project)) == {"unknown-test", "unreachable-block", "unlisted-test"}


def test_static_mode_starts_no_program(project):
    project.listing(project.passing(1), suite={"setup": [["touch", "set-up"]]}, stage={"gpu": "B200"})
    project.write("tests/conftest.py", f"open({str(project.root / 'imported')!r}, 'w')")

    assert_no_findings(project, "--static")
    assert not project.exists("set-up")
    assert not project.exists("imported")

    assert_no_findings(project)
    assert project.exists("set-up")
    assert project.exists("imported")


def test_static_mode_does_not_report_tests_that_exist_only_after_an_import(project):
    project.write("tests/base.py", "class Base:\n    def test_inherited(self): pass\ndef test_shared(): pass\n")
    source_of_entry = {
        "test_base.py::TestK::test_inherited": "from base import Base\nclass TestK(Base): pass\n",
        "test_star.py::test_shared": "from base import *\n",
        "test_named.py::test_shared": "from base import test_shared\n",
        "test_globals.py::test_made": "globals()['test_made'] = lambda: None\n",
        "test_set.py::TestK::test_set": "class TestK: pass\nsetattr(TestK, 'test_set', lambda self: None)\n",
        "test_ids.py::test_it[a -k b]": "import pytest\n@pytest.mark.parametrize('n', ['a -k b'])\ndef test_it(n): 0\n",
        "test_a space.py::test_it": "\ufeffdef test_it():\r\n    pass\r\n",
    }
    for entry, source in source_of_entry.items():
        file = entry.partition("::")[0]
        project.write(f"tests/{file}", source)
    project.listing(list(source_of_entry))

    assert_no_findings(project)
    assert_no_findings(project, "--static")


def test_paths_and_patterns_in_the_project_file_that_match_nothing_are_reported(project):
    project.passing(1)
    project.write("tests/test_gpu.py", "import pytest\npytest.skip('no GPU', allow_module_level=True)\n")
    project.configure(
        suite={"pythonpath": [".", "helpers"]},
        stage={"paths": ["tests/**", "tests/*.py", "kernles/**"]},
        durations="records/times.json",
        needs=[{"tests": ["test_a.py::*", "test_gpu.py::*", "test_b.py::*"], "locks": ["disk"]}],
    )

    found = project.json("check", "--strict", code=1)["findings"]

    # Each message quotes its subject in backticks.
    assert {finding["message"].split("`")[1]: finding["code"] for finding in found} == {
        "helpers": "unmatched-path",
        "kernles/**": "unmatched-path",
        "durations: records/times.json": "unmatched-path",
        "test_b.py::*": "unmatched-pattern",
    }

    # A path that is nearly that of an existing file is an error even without --strict.
    project.write(".test_durations", "{}")
    project.configure(durations="test_durations")
    assert finding_codes(project, "--static") == ["near-miss"]
