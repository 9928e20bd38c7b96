"""A throw-away project in which a test runs the real `ci-run` binary.

A test gets one from the `project` fixture:

    def test_a_failure_makes_the_run_red(project):
        project.write("tests/test_a.py", "def test_it(): assert False")
        project.configure(retries=1)

        run = project.run("--parts", 2, code=1)

        assert run.outcomes == {"test_a.py::test_it": "failed"}
        assert project.started() == ["test_a.py::test_it"] * 2

The tests inside such a project are called scratch tests. They run in its `tests/` folder, so `../flag` is a file in the
project's root, and the variable SCRATCH holds that root. Each one appends a line to a trace when it starts, so a check
of what ran does not have to trust ci-run's own report.
"""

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
from processes import processes_with_variable

REPOSITORY = Path(__file__).resolve().parents[3]
FIXTURES = REPOSITORY / "fixtures"
BINARY = os.environ.get("CI_RUN_BINARY", str(REPOSITORY / "target/debug/ci-run"))
# The repository's inference server, which Cargo builds into the same folder.
ENGINE = str(Path(BINARY).with_name("engine"))

# Arguments for `Project.spawn` that discard the output.
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

# A well-behaved server, for the `servers` of a project file.
HTTP_SERVER = {"command": [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}"], "ready": {"http": "/"}}

# The conftest.py of a new project, which writes the trace. A test that replaces that file gets no trace.
TRACER = """
import json, os

def pytest_runtest_logstart(nodeid):
    record = {
        "id": nodeid,
        "pid": os.getpid(),
        "part": os.environ.get("CI_RUN_PART"),
        "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
    }
    with open(os.path.join(os.environ["SCRATCH"], "trace.jsonl"), "a") as trace:
        print(json.dumps(record), file=trace)
"""

# Variables with these prefixes describe the pytest or the CI job that runs this suite. ci-run would act on them.
OUTER_VARIABLE_PREFIXES = (
    "AWS_",
    "BUILDKITE_",
    "CHANGE_ID",
    "CI_EXTERNAL_PULL_REQUEST_",
    "CI_JOB_",
    "CI_MERGE_REQUEST_",
    "CI_NODE_",
    "CI_OPEN_MERGE_REQUESTS",
    "CI_PIPELINE_",
    "CI_RUN_",
    "CIRCLE_",
    "CUDA_",
    "GITHUB_",
    "GITLAB_",
    "JOB_COMPLETION_",
    "PYTEST_",
    "PYTHONHASHSEED",
    "RUNNER_",
    "SLURM_",
    "TEST_SHARD_",
)


def eventually(condition, seconds=30):
    """Calls `condition` until it returns a true value, and returns that value. Fails when the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def read_json(file):
    return json.loads(file.read_text())


def read_json_lines(file):
    """The value on each line of a file. A file that does not exist yet has none."""
    if not file.exists():
        return []
    return [json.loads(line) for line in file.read_text().splitlines()]


def files_under(*folders):
    return [path for folder in folders for path in folder.rglob("*") if path.is_file()]


def files_holding(text, *folders):
    return [file for file in files_under(*folders) if text.encode() in file.read_bytes()]


def folder_contents(folder):
    """Maps every path under a folder to its bytes, or to None if it is not a file, to show that nothing changed."""
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def own_locks(folder):
    """Creates a lock folder for one test under its `tmp_path`, and returns it.

    No other test waits for the GPU leases there, or sweeps the ledger of processes. Ports belong to the whole machine,
    so the table of ports is a hard link to one that all tests share.
    """
    shared_table = folder.parent.parent / "ci-run-locks/ports/table"
    shared_table.parent.mkdir(parents=True, exist_ok=True)
    shared_table.touch()
    linked_table = folder / "locks/ports/table"
    linked_table.parent.mkdir(parents=True, exist_ok=True)
    os.link(shared_table, linked_table)
    return folder / "locks"


@dataclass
class Said:
    """The output of one ci-run command. The properties other than `text` read the results in its `--out` folder."""

    stdout: str
    stderr: str
    folder: Path | None = None

    @property
    def text(self):
        """Both stdout and stderr."""
        return self.stdout + self.stderr

    @property
    def report(self):
        """The contents of report.json."""
        return read_json(self.folder / "report.json")

    @property
    def rows(self):
        """The report's record of each test, by id. Fails if the report lists an id twice."""
        tests = self.report["tests"]
        rows = {row["id"]: row for row in tests}
        assert len(rows) == len(tests)
        return rows

    @property
    def outcomes(self):
        """The outcome of each test, by id."""
        return {test: row["outcome"] for test, row in self.rows.items()}

    @property
    def reasons(self):
        """The reason for each test's outcome, by id."""
        return {test: row["reason"] for test, row in self.rows.items()}

    @property
    def faults(self):
        """The codes of the report's faults."""
        return [fault["code"] for fault in self.report["faults"]]

    @property
    def junit(self):
        """The text of junit.xml."""
        return (self.folder / "junit.xml").read_text()


def results_in(folder):
    """Reads a run folder that `Project.run` did not return, such as that of a command in the background."""
    return Said("", "", folder)


class Project:
    """A project with one pytest suite `py` under tests/, and one stage `Unit` that takes all of it.

    `root` is its folder, `env` the environment of every command, and `background` the processes to kill at the end.
    """

    def __init__(self, folder):
        self.root = folder / "project"
        self.background = []
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(OUTER_VARIABLE_PREFIXES)}
        self.prepend_path(os.path.dirname(sys.executable))
        self.env["SCRATCH"] = str(self.root)
        self.env["CI_RUN_LOCK_DIR"] = str(own_locks(folder))
        # Most of this suite's time goes to starting and stopping pytest. The installed plugins double the start, and
        # one built-in plugin runs two full garbage collections at the exit, only to look for warnings.
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        self.env["PYTEST_ADDOPTS"] = "-p no:unraisableexception"
        # Tests rewrite a file within the same second, after which Python could mistake its old bytecode for current.
        self.env["PYTHONDONTWRITEBYTECODE"] = "1"
        # Otherwise setuptools, which Python 3.11 and earlier put in .venv, adds a hook to every import.
        self.env["SETUPTOOLS_USE_DISTUTILS"] = "stdlib"
        # This variable turns on support/scratch_speedups.py, and names its cache.
        self.env["SCRATCH_BYTECODE"] = str(folder.parent / "bytecode")
        self.write("tests/conftest.py", TRACER)
        self.configure()

    # The environment

    def load_builtin_plugins(self):
        """Lets pytest load all its built-in plugins, which a test of warnings or of the worker itself needs."""
        self.env.pop("PYTEST_ADDOPTS", None)

    def disable_speedups(self):
        """Lets Python start and exit exactly as it does for users, without support/scratch_speedups.py."""
        del self.env["SCRATCH_BYTECODE"]

    def load_plugins(self):
        """Lets pytest load every built-in and installed plugin, as it does for users."""
        self.load_builtin_plugins()
        del self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]

    def use_packages(self, name):
        """Puts a set of packages that ci/setup-packages-apart installed, such as `pytest-7`, first on Python's path."""
        self.env["PYTHONPATH"] = str(REPOSITORY / ".venv/apart" / name)

    def prepend_path(self, folder):
        self.env["PATH"] = f"{folder}{os.pathsep}{self.env['PATH']}"

    def remove_proxy_variables(self):
        """Makes ci-run reach a stand-in service on loopback directly."""
        self.env = {name: value for name, value in self.env.items() if not name.lower().endswith("_proxy")}

    # Files

    def write(self, name, text):
        """Writes a file under the root, without the text's common indent and leading newlines. Returns its path."""
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))
        return file

    def write_executable(self, name, text):
        file = self.write(name, text)
        file.chmod(0o755)
        return file

    def write_durations(self, durations):
        return self.write("ci/durations.json", json.dumps(durations))

    def write_addopts(self, options):
        """Writes a pytest.ini that gives the suite these options."""
        self.write("tests/pytest.ini", f"[pytest]\naddopts = {options}\n")

    def read(self, name):
        return (self.root / name).read_text()

    def exists(self, name):
        return (self.root / name).exists()

    def remove(self, name):
        (self.root / name).unlink()

    def new_folder(self):
        """Creates an empty folder outside the project, so that git does not see what is written there."""
        return Path(tempfile.mkdtemp(prefix="out", dir=self.root.parent))

    def configure(self, suite=(), stage=(), **keys):
        """Writes ci-run.yml from scratch, so nothing of an earlier call remains.

        `suite` adds settings to the suite `py`, and `stage` to the stage `Unit`. Other arguments are top-level keys, of
        which `suites` and `stages` replace that suite and that stage.
        """
        settings = {
            "version": 1,
            "suites": {"py": {"runner": "pytest", "root": "tests", **dict(suite)}},
            "stages": {"Unit": dict(stage)},
            **keys,
        }
        self.write("ci-run.yml", yaml.safe_dump(settings, sort_keys=False))

    def listing(self, entries, stage=(), **keys):
        """Writes the list test-db/unit.yml, and makes the stage take only its entries. The rest is as `configure`."""
        block = {"condition": {"terms": {"stage": "pre_merge"}}, "tests": entries}
        lists = {"version": "0.0.1", "unit": [block]}
        # The great width keeps each entry on one line.
        self.write("test-db/unit.yml", yaml.safe_dump(lists, sort_keys=False, width=1 << 20))
        self.configure(stage={"context": "unit", **dict(stage)}, **keys)

    def passing(self, count, file="test_a.py"):
        """Writes a file under tests/ with the passing tests `test_00`, `test_01` and so on. Returns their ids."""
        names = [f"test_{number:02}" for number in range(count)]
        self.write(f"tests/{file}", "".join(f"def {name}(): pass\n" for name in names))
        return [f"{file}::{name}" for name in names]

    # git

    def git(self, *args):
        """Runs git in the root. Returns its stdout."""
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *args]
        return subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files="."):
        """Commits the files, in a new repository if there is none.

        git ignores the trace and the files `flag` and `values`. Tests use those two to steer scratch tests and to get
        data from them, without making the checkout dirty.
        """
        self.write(".gitignore", "trace.jsonl\nflag\nvalues\n")
        self.git("init", "-b", "main")
        self.git("add", files)
        self.git("commit", "-m", "a change")

    # Running ci-run

    def spawn(self, *args, **options):
        """Starts `ci-run ARGS` in a session of its own, and returns the process. `options` go to `subprocess.Popen`."""
        defaults = {"stdin": subprocess.DEVNULL, "cwd": self.root, "env": self.env}
        command = [BINARY, *map(str, args)]
        process = subprocess.Popen(command, start_new_session=True, **(defaults | options))
        self.background.append(process)
        return process

    def spawn_logged(self, *args):
        """As `spawn`, with stdout and stderr in one file. Returns the process and that file."""
        console = self.new_folder() / "console"
        with console.open("w") as output:
            process = self.spawn(*args, stdout=output, stderr=output)
        return process, console

    def call(self, *args, code=0, **options):
        """Runs `ci-run ARGS` to its end, checks that its exit code is `code`, and returns its output."""
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            exit_code = self.spawn(*args, stdout=stdout, stderr=stderr, **options).wait(180)
            output = Said(read_captured(stdout), read_captured(stderr))
        assert exit_code == code, output.text
        return output

    def json(self, *args, **options):
        """As `call`, with `--json` added. Returns the parsed stdout."""
        return json.loads(self.call(*args, "--json", **options).stdout)

    def run(self, *args, verb="run", **options):
        """As `call`, for a verb that writes results: empties the trace, and passes a new folder as `--out`."""
        (self.root / "trace.jsonl").unlink(missing_ok=True)
        folder = self.new_folder()
        output = self.call(verb, "--out", folder, *args, **options)
        output.folder = folder
        return output

    def save_plan(self, *args):
        """Saves the output of `ci-run plan ARGS --json` outside the project, and returns the file."""
        plan = self.new_folder() / "plan.json"
        plan.write_text(self.call("plan", *args, "--json").stdout)
        return plan

    def run_part(self, plan, part, **options):
        """Runs one part of a saved plan, as a CI job would. Returns the folder with its results."""
        return self.run("--plan", plan, "--part", part, **options).folder

    def merge(self, plan, *args, **options):
        return self.run("--plan", plan, *args, verb="merge", **options)

    # What really happened

    def trace(self):
        """The `id`, `pid`, `part` and `gpus` of each scratch test that started since the last `run`, in order."""
        return read_json_lines(self.root / "trace.jsonl")

    def traced(self, key):
        """One field of each record of the trace."""
        return [record[key] for record in self.trace()]

    def started(self):
        """The ids in the trace."""
        return self.traced("id")

    def survivors(self):
        """The pids of the live processes that inherited this project's environment."""
        return processes_with_variable("SCRATCH", self.root)

    def kill_all(self):
        for process in self.background:
            process.kill()
            process.wait()
        for pid in self.survivors():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def read_captured(file):
    """Reads up to 64 MiB, without moving the file offset, which a process that is still alive may share."""
    return os.pread(file.fileno(), 64 << 20, 0).decode(errors="replace")
