"""A change reaches every test that it can break, and few others. `support/changes.py` has the cases."""

import shutil
from pathlib import Path

import pytest
from changes import BREAKING, HARMLESS, change_cases, write_cases

BYSTANDER = "test_z.py::test_bystander"


def python_with_monitoring():
    found = [*Path.home().glob(".pyenv/versions/3.12.*/bin/python"), shutil.which("python3.12")]
    return next(map(str, filter(None, found)), None) or pytest.skip("this needs Python 3.12")


@pytest.fixture(params=["frame hook", "sys.monitoring"])
def project_on_each_python(request, project):
    """The recorder follows functions in one way up to Python 3.11, and in another from 3.12 on."""
    project.disable_speedups()
    if request.param == "sys.monitoring":
        project.use_packages("pytest-7")
        project.configure(suite={"python": python_with_monitoring()})
    return project


def run_before_and_after(project, cases, code):
    project.write("tests/test_z.py", "def test_bystander(): pass")
    write_cases(project, cases)
    assert set(project.run("--affected").outcomes.values()) == {"passed"}
    change_cases(project, cases)
    return project.run("--affected", code=code).outcomes


def test_every_breaking_change_makes_its_test_run(project_on_each_python):
    outcomes = run_before_and_after(project_on_each_python, BREAKING, code=1)

    of_cases = {test.split("/")[0]: outcome for test, outcome in outcomes.items() if "::test_it" in test}
    assert of_cases == dict.fromkeys(BREAKING, "failed")
    assert outcomes[BYSTANDER] == "reused"


def test_a_harmless_change_runs_one_test_at_most(project_on_each_python):
    outcomes = run_before_and_after(project_on_each_python, HARMLESS, code=0)

    ran = [test.split("/")[0] for test, outcome in outcomes.items() if outcome != "reused"]
    assert sorted(ran) == sorted(HARMLESS.keys() - {"unread_file"})
    assert set(project_on_each_python.run("--affected").outcomes.values()) == {"reused"}
