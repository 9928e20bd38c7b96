"""A typo in a list's condition is an error, because it would silently remove tests from a stage that then passes."""

import pytest

STAGE = {"context": "unit", "backend": "pytorch", "facts": {"board": "DGX_B200", "memory": "80GB"}}


def write_list(project, condition, entry="test_a.py::test_01"):
    """Writes a list with this condition on line 3, and a second block that always matches."""
    project.passing(2)
    project.write(
        "test-db/unit.yml",
        f"""
        version: 0.0.1
        unit:
        - condition: {condition}
          tests:
          - {entry}
        - condition: {{}}
          tests: [test_a.py::test_00]
        """,
    )
    project.configure(stage=STAGE)


def near_misses(project, code):
    """The file and line of each near miss that `check` finds."""
    findings = project.json("check", "--static", code=code)["findings"]
    return [(finding["file"], finding["line"]) for finding in findings if finding["code"] == "near-miss"]


@pytest.mark.parametrize(
    "condition",
    [
        "{terms: {backend: PyTorch}}",
        "{terms: {stage: pre-merge}}",
        "{terms: {backend: [cpp, pytroch]}}",
        "{terms: {backend: 'pytorch*'}}",
        "{terms: {backend: 'pytorch, cpp'}}",
        "{terms: {backend: []}}",
        "{terms: {stage: premerg}}",
        "{wildcards: {board: '*dgx-b200*'}}",
        "{ranges: {memory: {gte: 40}}}",
    ],
)
def test_a_near_miss_in_a_condition_is_an_error(project, condition):
    write_list(project, condition)

    assert "test-db/unit.yml:3" in project.run(code=2).stderr
    assert not project.started()
    assert near_misses(project, code=1) == [("test-db/unit.yml", 3)]
    project.call("list", "--stage", "Unit", code=2)
    assert "test_00" in project.call("list", "--stage", "Unit", "--explain").stdout


@pytest.mark.parametrize(
    "condition",
    [
        "{terms: {backend: triton}}",
        "{terms: {stage: post_merge}}",
        "{wildcards: {board: '*dgx_b300*'}}",
    ],
)
def test_a_clearly_different_value_is_not_a_near_miss(project, condition):
    write_list(project, condition)

    assert near_misses(project, code=0) == []


def test_a_similar_value_that_another_stage_declares_is_not_a_near_miss(project):
    write_list(project, "{terms: {backend: pytorchx}}")
    assert near_misses(project, code=1)

    project.configure(stages={"Unit": STAGE, "Other": {**STAGE, "backend": "pytorchx"}})
    assert near_misses(project, code=0) == []


def test_a_near_miss_in_the_scope_of_an_entry_is_an_error(project):
    write_list(project, "{}", "full:unit/test_a.py::test_01")

    assert "write `full:Unit/`" in project.run(code=2).stderr


def test_a_near_miss_in_the_registration_of_a_script_is_an_error(project):
    project.write("tests/test_a.py", "register_cuda_ci(est_time=1, suite='small-gpu')\n")
    project.write("tests/test_b.py", "register_cuda_ci(est_time=1, suite='small_gpu')\n")
    project.configure(suite={"runner": "script", "registered": ["*.py"]}, stage={"context": "small-gpu"})

    assert "test_b.py:1" in project.run(code=2).stderr
