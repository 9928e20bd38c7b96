"""Unusual paths and names that real repositories have: links, spaces, prefixes and folders that skip themselves."""

import pytest


def test_a_suite_whose_root_is_a_symlink_keeps_its_ids(project):
    listed, _unlisted = project.passing(2, "d/test_a.py")
    [in_listed_folder] = project.passing(1, "e/test_b.py")
    (project.root / "link").symlink_to("tests")
    project.listing([listed, "e"], suite={"root": "link"})

    assert project.run().outcomes == {listed: "passed", in_listed_folder: "passed"}


@pytest.mark.parametrize("prefix", ["gpu::", "gpu ", "v1.2::"])
def test_a_suites_prefix_may_look_like_part_of_an_id(project, prefix):
    tests = project.passing(2)
    project.configure(suite={"prefix": prefix})

    assert project.run().outcomes == {prefix + test: "passed" for test in tests}


def test_a_path_with_spaces_needs_no_quotes_in_a_list(project):
    tests = project.passing(2, "my tests/test_a.py") + project.passing(1, "it's here/test_b.py")
    project.write("tests/my tests/test_broken.py", "import nothing_of_that_name")
    broken_entry = "my tests/test_broken.py::test_x"
    project.listing(["my tests/test_a.py", "it's here", broken_entry])

    assert project.run(code=1).outcomes == {**dict.fromkeys(tests, "passed"), broken_entry: "failed"}


def test_a_folder_that_skips_itself_does_not_hide_the_next_path_of_the_same_entry(project):
    project.passing(1, "d/test_a.py")
    project.write("tests/d/conftest.py", "import pytest\npytest.skip('no', allow_module_level=True)")
    [test] = project.passing(1, "e/test_b.py")
    project.listing(["d/test_a.py e/test_b.py"])

    assert project.run().outcomes == {test: "passed"}


def test_an_entry_outside_the_suites_root_is_refused(project):
    project.write("other/test_o.py", "def test_o(): pass")
    project.listing(["../other/test_o.py"])

    assert "is not a path under the suite's root" in project.run(code=2).stderr
