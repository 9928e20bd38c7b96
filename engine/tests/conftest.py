import contextlib
import os
import tempfile
from pathlib import Path

import pytest
from harness import Client, Server, variable


@pytest.fixture
def engine():
    """The part's server, with an empty prefix cache and its first weights."""
    client = Client(variable("CI_RUN_SERVER_ENGINE_URL"))
    # Also done before the test, as one that was killed had no teardown.
    restore(client)
    yield client
    restore(client)


def restore(client):
    if client.replica()["seed"] != 0:
        client.post("/update_weights", seed=0)
    client.reset()


@pytest.fixture
def artifacts(request, tmp_path):
    """A folder of this test's own, which ci-run keeps."""
    return Path(tempfile.mkdtemp("", f"{request.node.originalname}-", os.environ.get("CI_RUN_ARTIFACTS", tmp_path)))


@pytest.fixture
def launch(artifacts):
    """Starts engines on the part's spare ports, and stops them after the test."""
    low, high = map(int, variable("CI_RUN_PORTS").split("-"))
    ports = iter(range(low, high + 1))
    with contextlib.ExitStack() as servers:

        def start(*flags, port=None):
            spare = next(ports)
            server = Server(port or spare, flags, artifacts / f"engine-{spare}.log")
            servers.callback(server.stop)
            return server

        yield start
