"""Helpers for tests of servers, leaked processes and runs in the background. They need the `with_wayward` fixture.

The wayward server is a small C program that misbehaves on request. fixtures/wayward/server.c explains its "ways".
"""

import json
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from processes import pids_where, process_name
from sample_code import define, source
from scratch import FIXTURES, QUIET, eventually, read_json_lines

# Every way in which the server can leave processes behind.
LEAKS = ["workers", "group", "session", "daemon", "deaf", "respawn", "bare", "stopped"]

# The module `helpers`, from which scratch tests import everything. A "note" is a value that a scratch test appends to
# the file `notes`, for the outer test or for another scratch test to read.
HELPERS = '''
import json, os, socket, subprocess, time, urllib.request
import pytest
ROOT = os.environ["SCRATCH"]

def url(name="api"):
    return os.environ[f"CI_RUN_SERVER_{name.upper()}_URL"]

def get(path="/", name="api"):
    return urllib.request.urlopen(url(name) + path, timeout=20).read().decode()

def server_pid(name="api"):
    return int(get(name=name).split()[0])

def leak(*ways):
    subprocess.run([ROOT + "/wayward", "0", "detach", *ways], check=True)

def notes():
    return [json.loads(line) for line in open(ROOT + "/notes")]

def note(value):
    with open(ROOT + "/notes", "a") as file:
        file.write(json.dumps(value) + "\\n")

def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)

def note_and_meet(count, value=None):
    """Waits until `count` tests have made a note, which proves that they run at the same time."""
    note(value)
    wait_until(lambda: len(notes()) >= count)

def note_and_wait(value=None):
    """Waits until the outer test creates the file `go`."""
    note(value)
    wait_until(lambda: os.path.exists(ROOT + "/go"))
'''


def build(folder):
    program = folder / "wayward"
    subprocess.run(["cc", "-o", program, FIXTURES / "wayward/server.c"], check=True)
    return program


def install(project, program):
    shutil.copy(program, project.root)
    project.write("tests/helpers.py", HELPERS)


def server(*ways, **settings):
    """The project file's settings for a wayward server that misbehaves in these ways."""
    return {"command": ["./wayward", "{port}", *ways], "ready": {"http": "/"}, "grace": "100ms", **settings}


def write_tests(project, **bodies):
    """Writes test_a.py with a function `test_NAME` for each `NAME=BODY`. The bodies may use HELPERS."""
    functions = [define(f"test_{name}()", body) for name, body in bodies.items()]
    project.write("tests/test_a.py", source("from helpers import *", *functions))


def write_gpu_tests(project, count, body, name="a"):
    """Writes test_NAME.py with `count` cases of one test. Its body may use HELPERS, and MASK for its visible GPUs."""
    code = source(
        "from helpers import *",
        'MASK = os.environ.get("CUDA_VISIBLE_DEVICES")',
        f'@pytest.mark.parametrize("n", range({count}))',
        define(f"test_{name}(n)", body),
    )
    project.write(f"tests/test_{name}.py", code)


def notes(project):
    return read_json_lines(project.root / "notes")


def start_run(project, *args, wait_for_notes=1, **options):
    """Starts a run in the background. Returns the process and its folder once the project has that many notes."""
    folder = project.new_folder()
    process = project.spawn("--out", folder, *args, **(QUIET | options))
    eventually(lambda: len(notes(project)) >= wait_for_notes or process.poll() is not None, 120)
    assert process.poll() is None
    return process, folder


def journal_events(folder, kind):
    """The events of one kind in the journals of a run, which may still be going on."""
    events = []
    for journal in folder.glob("part*/journal.jsonl"):
        *whole_lines, _unfinished_line = journal.read_text().split("\n")
        events += [json.loads(line) for line in whole_lines]
    return [event for event in events if event["event"] == kind]


def live_pids(project):
    """As `project.survivors()`, and also the wayward processes that have cleared their environment."""
    program = project.root / "wayward"
    wayward_pids = pids_where(lambda pid: Path(f"/proc/{pid}/exe").readlink() == program)
    return {*project.survivors(), *wayward_pids}


def keeper_pids(project):
    pids = []
    for pid in project.survivors():
        with suppress(OSError):
            if process_name(pid) == "ci-run-keeper":
                pids.append(pid)
    return pids
