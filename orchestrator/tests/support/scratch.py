"""A throw-away project to run the real binary in. Its tests keep a trace, so no check has to trust a report."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURES = REPOSITORY / "fixtures"
BINARY = os.environ.get("CI_RUN_BINARY", str(REPOSITORY / "target/debug/ci-run"))

TRACER = """
import json, os

def pytest_runtest_logstart(nodeid):
    seen = {"id": nodeid, "pid": os.getpid(), "part": os.environ.get("CI_RUN_PART")}
    with open(os.path.join(os.environ["SCRATCH"], "trace.jsonl"), "a") as trace:
        print(json.dumps({**seen, "gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}), file=trace)
"""


def eventually(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.02)
    return value


def own_locks(folder):
    """Leases and a ledger that no other test waits for or sweeps. Ports belong to the machine, so all share those."""
    shared, own = folder.parent.parent / "ci-run-locks/ports/table", folder / "locks/ports/table"
    for table in shared, own:
        table.parent.mkdir(parents=True, exist_ok=True)
    shared.touch()
    os.link(shared, own)
    return folder / "locks"


@dataclass
class Said:
    stdout: str
    stderr: str
    folder: Path | None = None

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    @property
    def rows(self):
        tests = self.report["tests"]
        assert len({row["id"] for row in tests}) == len(tests)
        return {row["id"]: row for row in tests}

    @property
    def outcomes(self):
        return {name: row["outcome"] for name, row in self.rows.items()}

    @property
    def faults(self):
        return [fault["code"] for fault in self.report["faults"]]

    @property
    def junit(self):
        return (self.folder / "junit.xml").read_text()


class Project:
    """One pytest suite `py` under tests/, and one stage `Unit` that takes all of it."""

    def __init__(self, folder):
        self.root = folder / "project"
        self.background = []
        foreign = ("PYTEST_", "GITHUB_", "CI_RUN_", "SLURM_", "CUDA_", "PYTHONHASHSEED")
        foreign += ("GITLAB_", "CI_NODE_", "BUILDKITE_", "CIRCLE_", "TEST_SHARD_", "JOB_COMPLETION_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        self.env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + self.env["PATH"]
        self.env.update(SCRATCH=str(self.root), CI_RUN_LOCK_DIR=str(own_locks(folder)))
        # The installed plugins double the time that pytest takes to start.
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        self.write("tests/conftest.py", TRACER)
        self.configure()

    def load_plugins(self):
        del self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]

    def use_packages(self, name):
        """Puts a folder of ci/setup-packages-apart first on the path."""
        self.env["PYTHONPATH"] = str(REPOSITORY / ".venv/apart" / name)

    def write(self, name, text):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))
        return file

    def configure(self, suite=(), stage=(), **keys):
        suites = {"py": {"runner": "pytest", "root": "tests", **dict(suite)}}
        settings = {"version": 1, "suites": suites, "stages": {"Unit": dict(stage)}, **keys}
        self.write("ci-run.yml", yaml.safe_dump(settings, sort_keys=False))

    def listing(self, entries, stage=(), **keys):
        """Makes the stage take only these entries."""
        lists = {"version": "0.0.1", "unit": [{"condition": {"terms": {"stage": "pre_merge"}}, "tests": entries}]}
        self.write("test-db/unit.yml", yaml.safe_dump(lists, sort_keys=False, width=1 << 20))
        self.configure(stage={"context": "unit", **dict(stage)}, **keys)

    def passing(self, count, file="test_a.py"):
        names = [f"test_{n:02}" for n in range(count)]
        self.write(f"tests/{file}", "".join(f"def {name}(): pass\n" for name in names))
        return [f"{file}::{name}" for name in names]

    def git(self, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *words], cwd=self.root, check=True, capture_output=True)

    def commit(self, files="."):
        self.write(".gitignore", "trace.jsonl\nflag\nvalues\n")
        for words in ["init", "-b", "main"], ["add", files], ["commit", "-m", "a change"]:
            self.git(*words)

    def spawn(self, *args, **how):
        def heed_signals():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.signal(signal.SIGHUP, signal.SIG_DFL)

        how = {"stdin": subprocess.DEVNULL, "cwd": self.root, "env": self.env, "preexec_fn": heed_signals, **how}
        self.background.append(subprocess.Popen([BINARY, *map(str, args)], start_new_session=True, **how))
        return self.background[-1]

    def call(self, *args, code=0, **how):
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            status = self.spawn(*args, stdout=stdout, stderr=stderr, **how).wait(180)
            said = Said(*(os.pread(file.fileno(), 1 << 26, 0).decode(errors="replace") for file in (stdout, stderr)))
        assert status == code, said.text
        return said

    def json(self, *args, **how):
        return json.loads(self.call(*args, "--json", **how).stdout)

    def new_folder(self):
        return Path(tempfile.mkdtemp(prefix="out", dir=self.root.parent))

    def run(self, *args, verb="run", **how):
        """Calls a verb that writes a report, with an empty trace."""
        (self.root / "trace.jsonl").unlink(missing_ok=True)
        folder = self.new_folder()
        said = self.call(verb, "--out", folder, *args, **how)
        said.folder = folder
        return said

    def trace(self):
        file = self.root / "trace.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def started(self):
        return [seen["id"] for seen in self.trace()]

    def survivors(self):
        """Live processes that inherited this project's environment."""
        mark, found = f"SCRATCH={self.root}".encode(), []
        for environ in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if mark in environ.read_bytes().split(b"\0"):
                    found.append(int(environ.parent.name))
        return found
