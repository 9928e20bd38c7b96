"""The odd things that real repositories and command lines have."""

import pytest


def test_a_root_that_is_a_link_keeps_its_ids(project):
    tests = project.passing(2, "d/test_a.py") + project.passing(1, "e/test_b.py")
    (project.root / "link").symlink_to("tests")
    project.listing([tests[0], "e"], suite={"root": "link"})
    assert project.run().outcomes == {tests[0]: "passed", tests[2]: "passed"}


@pytest.mark.parametrize("prefix", ["gpu::", "gpu ", "v1.2::"])
def test_a_prefix_may_look_like_part_of_an_id(project, prefix):
    tests = project.passing(2)
    project.configure(suite={"prefix": prefix})
    assert project.run().outcomes == {prefix + test: "passed" for test in tests}


def test_a_path_with_spaces_needs_no_quotes(project):
    tests = project.passing(2, "my tests/test_a.py") + project.passing(1, "it's here/test_b.py")
    project.write("tests/my tests/test_broken.py", "import nothing_of_that_name")
    project.listing(["my tests/test_a.py", "it's here", "my tests/test_broken.py::test_x"])
    expected = {**dict.fromkeys(tests, "passed"), "my tests/test_broken.py::test_x": "failed"}
    assert project.run(code=1).outcomes == expected


def test_a_folder_that_skips_itself_does_not_swallow_the_next_path_of_its_entry(project):
    project.passing(1, "d/test_a.py")
    project.write("tests/d/conftest.py", "import pytest; pytest.skip('no', allow_module_level=True)")
    tests = project.passing(1, "e/test_b.py")
    project.listing(["d/test_a.py e/test_b.py"])
    assert project.run().outcomes == {tests[0]: "passed"}


def test_an_entry_outside_the_root_is_told_so(project):
    project.write("other/test_o.py", "def test_o(): pass")
    project.listing(["../other/test_o.py"])
    assert "is not a path under the suite's root" in project.run(code=2).stderr


@pytest.mark.parametrize("action", ["XFAIL", "UNSTABLE"])
def test_a_waiver_does_not_excuse_a_file_that_stopped_importing(project, action):
    (test,) = project.passing(1)
    project.write("waives.txt", f"{test} {action} (known)")
    plan = project.write("plan.json", project.call("plan", "--json").stdout)
    project.write("tests/test_a.py", "import nothing_of_that_name")
    assert project.run("--plan", plan, code=1).outcomes == {test: "failed"}


def test_parts_merge_although_a_skipped_file_words_its_reason_anew_each_time(project):
    (test,) = project.passing(1)
    project.write(
        "tests/test_s.py", "import os, pytest; pytest.skip(f'no GPU: {os.getpid()}', allow_module_level=True)"
    )
    plan = project.write("plan.json", project.call("plan", "--json").stdout)
    part = project.run("--part", 0).folder
    assert project.run("--plan", plan, part, verb="merge").outcomes == {test: "passed"}


def test_a_top_conftest_that_kills_workers_is_named_as_the_suite(project):
    (test,) = project.passing(1)
    plan = project.write("plan.json", project.call("plan", "--json").stdout)
    project.write("tests/conftest.py", "import os; os._exit(3)")
    assert project.run("--plan", plan, code=1).rows[test]["reason"].startswith("cannot load the suite")


def test_collect_only_runs_no_test(project):
    project.passing(1)
    assert "ci-run plan" in project.run("--", "--collect-only", code=2).stderr
    assert project.started() == []


def test_nowhere_to_write_says_what_to_do(project):
    project.passing(1)
    file = project.write(".ci-run", "")
    assert "give --out" in project.call(code=3).stderr
    assert "must be a folder" in project.call("--out", file, code=2).stderr
    assert project.run().report["verdict"] == "passed"
