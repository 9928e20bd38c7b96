"""Puts fixtures/wayward, a server that misbehaves on request, into a scratch project."""

import json
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from scratch import FIXTURES, eventually

LEAKS = ["workers", "group", "session", "daemon", "deaf", "respawn", "bare", "stopped"]

HELPERS = """
import json, os, socket, subprocess, time, urllib.request
import pytest
ROOT = os.environ["SCRATCH"]

def url(name="api"): return os.environ[f"CI_RUN_SERVER_{name.upper()}_URL"]
def get(path="/", name="api"): return urllib.request.urlopen(url(name) + path, timeout=20).read().decode()
def pid(name="api"): return int(get(name=name).split()[0])
def leak(*ways): subprocess.run([ROOT + "/wayward", "0", "detach", *ways], check=True)
def notes(): return [json.loads(line) for line in open(ROOT + "/notes")]

def note(value):
    with open(ROOT + "/notes", "a") as file: file.write(json.dumps(value) + "\\n")

def until(condition):
    give_up = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)

def meet(count, value=None):
    note(value)
    until(lambda: len(notes()) >= count)

def hold(value=None):
    note(value)
    until(lambda: os.path.exists(ROOT + "/go"))
"""


def build(folder):
    subprocess.run(["cc", "-o", folder / "wayward", FIXTURES / "wayward/server.c"], check=True)
    return folder / "wayward"


def install(project, program):
    shutil.copy(program, project.root)
    project.write("tests/helpers.py", HELPERS)


def server(*ways, **keys):
    return {"command": ["./wayward", "{port}", *ways], "ready": {"http": "/"}, "grace": "100ms", **keys}


def write_gpu_tests(project, count, body, name="a"):
    head = 'from helpers import *\nMASK = os.environ.get("CUDA_VISIBLE_DEVICES")\n'
    test = f'@pytest.mark.parametrize("n", range({count}))\ndef test_{name}(n): {body}\n'
    project.write(f"tests/test_{name}.py", head + test)


def notes(project):
    file = project.root / "notes"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def start(project, *args, noted=1, **how):
    """Returns a run in the background and its folder, once its tests have made so many notes."""
    folder = project.new_folder()
    how = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **how}
    run = project.spawn("--out", folder, *args, **how)
    eventually(lambda: len(notes(project)) >= noted or run.poll() is not None, 120)
    assert run.poll() is None
    return run, folder


def events(folder, kind):
    lines = [line for file in folder.glob("part*/journal.jsonl") for line in file.read_text().split("\n")[:-1]]
    return [record for record in map(json.loads, lines) if record["event"] == kind]


def alive(project):
    """Also finds those that dropped their variables."""
    found = set(project.survivors())
    for program in Path("/proc").glob("[0-9]*/exe"):
        with suppress(OSError):
            if program.readlink() == project.root / "wayward":
                found.add(int(program.parent.name))
    return found


def keepers(project):
    found = []
    for pid in project.survivors():
        with suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "ci-run-keeper\n":
                found.append(pid)
    return found
