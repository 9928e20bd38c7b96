"""Fixtures that give a test the part's shared engine, or engines of its own."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest
from harness import Client, Server, required_variable


@pytest.fixture
def engine():
    """The part's shared server, with an empty prefix cache and its initial weights."""
    client = Client(required_variable("CI_RUN_SERVER_ENGINE_URL"))
    # The previous test may have been killed before its teardown, so the server is restored here too.
    restore(client)
    yield client
    restore(client)


def restore(client):
    if client.replica()["seed"] != 0:
        client.post("/update_weights", seed=0)
    client.reset_cache()


@pytest.fixture
def artifacts(request, tmp_path):
    """A new folder for this test, which ci-run keeps after the run."""
    parent = os.environ.get("CI_RUN_ARTIFACTS", tmp_path)
    return Path(tempfile.mkdtemp(prefix=f"{request.node.originalname}-", dir=parent))


@pytest.fixture
def launch(artifacts):
    """Starts engines on the part's spare ports, and stops them after the test."""
    low, high = map(int, required_variable("CI_RUN_PORTS").split("-"))
    ports = iter(range(low, high + 1))
    with contextlib.ExitStack() as servers:

        def start(*flags, port=None):
            spare_port = next(ports)
            server = Server(port or spare_port, flags, artifacts / f"engine-{spare_port}.log")
            servers.callback(server.stop)
            return server

        yield start
