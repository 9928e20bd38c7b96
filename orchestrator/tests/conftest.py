import os
import signal
from contextlib import suppress

import pytest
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
