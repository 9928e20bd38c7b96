"""The parts of an id come from its runner, also where the look of the id would mislead."""

from xml.etree import ElementTree


def junit_names(said):
    cases = ElementTree.fromstring(said.junit).iter("testcase")
    return [(case.get("classname"), case.get("name")) for case in cases]


def test_a_bracket_in_a_path_is_no_parameter(project):
    project.write("tests/app/[id]/test_a.py", "class TestPage:\n    def test_it(self): pass\n")

    assert junit_names(project.run()) == [("app.[id].test_a.TestPage", "test_it")]


def test_a_prefix_that_looks_like_a_file_survives_a_saved_plan_and_a_merge(project):
    project.passing(1)
    project.configure(suite={"prefix": "gpu::"})
    expected = [("gpu::test_a", "test_00")]
    assert junit_names(project.run()) == expected

    plan = project.save_plan("--parts", 1)
    merged = project.merge(plan, project.run_part(plan, 0))

    assert junit_names(merged) == expected
