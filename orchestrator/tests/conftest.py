import os
import signal
from contextlib import suppress

import pytest
import wayward
from pull_requests import GitHub, Site
from scratch import Project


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


@pytest.fixture
def site(project, tmp_path):
    with GitHub(project.root, tmp_path / "remote") as github:
        yield Site(project, github)
    assert github.violations == []
