"""A slip in a list must not take tests out of a stage that then passes."""

import pytest

STAGE = {"context": "unit", "backend": "pytorch", "facts": {"board": "DGX_B200", "memory": "80GB"}}


def write_list(project, condition, entry="test_a.py::test_01"):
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
    findings = project.json("check", "--static", code=code)["findings"]
    return [(one["file"], one["line"]) for one in findings if one["code"] == "near-miss"]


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
    assert "test-db/unit.yml:3" in project.run(code=2).stderr and not project.started()
    assert near_misses(project, code=1) == [("test-db/unit.yml", 3)]
    project.call("list", "--stage", "Unit", code=2)
    assert "test_00" in project.call("list", "--stage", "Unit", "--explain").stdout


@pytest.mark.parametrize(
    "condition",
    ["{terms: {backend: triton}}", "{terms: {stage: post_merge}}", "{wildcards: {board: '*dgx_b300*'}}"],
)
def test_another_value_is_no_near_miss(project, condition):
    write_list(project, condition)
    assert near_misses(project, code=0) == []


def test_a_close_value_that_another_stage_declares_is_meant(project):
    write_list(project, "{terms: {backend: pytorchx}}")
    assert near_misses(project, code=1)
    project.configure(stages={"Unit": STAGE, "Other": {**STAGE, "backend": "pytorchx"}})
    assert near_misses(project, code=0) == []


def test_a_near_miss_in_an_entrys_scope(project):
    write_list(project, "{}", "full:unit/test_a.py::test_01")
    assert "write `full:Unit/`" in project.run(code=2).stderr


def test_a_near_miss_in_a_registration(project):
    for name, suite in {"a": "small-gpu", "b": "small_gpu"}.items():
        project.write(f"tests/test_{name}.py", f"register_cuda_ci(est_time=1, suite={suite!r})\n")
    project.configure(suite={"runner": "script", "registered": ["*.py"]}, stage={"context": "small-gpu"})
    assert "test_b.py:1" in project.run(code=2).stderr
