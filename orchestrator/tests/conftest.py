import os
import signal
import subprocess
from contextlib import suppress

import pytest
import wayward
from pull_requests import GitHub, Site
from scratch import FIXTURES, Project


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    for process in made.background:
        process.kill()
        process.wait()
    for pid in made.survivors():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def wayward_program(tmp_path_factory):
    return wayward.build(tmp_path_factory.mktemp("wayward"))


@pytest.fixture
def machine(project, wayward_program):
    """A project with the wayward server."""
    wayward.install(project, wayward_program)
    return project


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """The folder of the stand-in for NVIDIA's driver."""
    folder = tmp_path_factory.mktemp("driver")
    subprocess.run([FIXTURES / "nvidia/build", folder], check=True)
    return folder


@pytest.fixture
def install(project, driver):
    """Gives the project's machine these devices."""
    project.env.update(LD_LIBRARY_PATH=str(driver), STAND_IN_GPUS=str(project.root / "gpus"))
    project.configure(stage={"gpu": "H100"})
    return lambda *lines: project.write("gpus.new", "".join(lines)).rename(project.root / "gpus")


@pytest.fixture
def site(project, tmp_path):
    with GitHub(project.root, tmp_path / "remote") as github:
        yield Site(project, github)
    assert github.violations == []
