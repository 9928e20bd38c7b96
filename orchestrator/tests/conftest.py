import os
import signal
from contextlib import suppress
from pathlib import Path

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
def machine(project, wayward_program, tmp_path):
    """A project with the wayward server, and with leases and a ledger that no other test sweeps."""
    wayward.install(project, wayward_program)
    # Ports belong to the whole machine, so their table stays the one that all tests share.
    shared, own = (Path(locks, "ports/table") for locks in (project.env["CI_RUN_LOCK_DIR"], tmp_path / "locks"))
    for table in shared, own:
        table.parent.mkdir(parents=True, exist_ok=True)
    shared.touch()
    os.link(shared, own)
    project.env["CI_RUN_LOCK_DIR"] = str(tmp_path / "locks")
    return project


@pytest.fixture
def site(project, tmp_path):
    with GitHub(project.root, tmp_path / "remote") as github:
        yield Site(project, github)
    assert github.violations == []
