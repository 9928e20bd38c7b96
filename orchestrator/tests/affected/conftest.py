import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def without_speedups(project):
    """The speed-ups keep a cache that other tests fill meanwhile, which a record would take for a change."""
    project.disable_speedups()


def python_with_monitoring():
    found = [*Path.home().glob(".pyenv/versions/3.12.*/bin/python"), shutil.which("python3.12")]
    return next(map(str, filter(None, found)), None) or pytest.skip("this needs Python 3.12")


@pytest.fixture(params=["frame hook", "sys.monitoring"])
def project_on_each_python(request, project):
    """The recorder follows functions in one way up to Python 3.11, and in another from 3.12 on."""
    if request.param == "sys.monitoring":
        project.use_packages("pytest-7")
        project.configure(suite={"python": python_with_monitoring()})
    return project
