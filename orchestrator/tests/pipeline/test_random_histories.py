"""A green verdict for a clean commit means that every test passed on exactly that code, whatever came before.

Each seed gives a random history of edits, commits, runs, kills, resumes and merges. CI_RUN_HISTORIES=N tries N of them.
"""

import json
import os
import random
import signal
import subprocess
from functools import partial

import pytest
from scratch import eventually

STAGES = {"A": {"context": "a"}, "B": {"context": "b", "parts": 2}}
TESTS = {"a": ["test_a.py::test_one", "test_a.py::test_two"], "b": ["test_b.py::test_one", "test_b.py::test_two"]}

# A test first waits for its turn, which is when the history may do something to the run or the checkout.
TEST_FILE = """
    import json, os, pathlib, time
    import pytest

    OUTSIDE = pathlib.Path(os.environ["SCRATCH"]).parent

    @pytest.fixture
    def check(request):
        waiting = OUTSIDE / "waiting" / str(os.getpid())
        waiting.touch()
        while waiting.exists():
            time.sleep(0.005)
        code = json.loads(pathlib.Path("code.json").read_text())
        passes = request.node.nodeid != code["breaks"]
        with open(OUTSIDE / "ledger", "a") as ledger:
            print(json.dumps([request.node.nodeid, code["version"], passes]), file=ledger)
        return passes

    def test_one(check): assert check
    def test_two(check): assert check
"""


class History:
    def __init__(self, project, seed):
        self.project = project
        self.random = random.Random(seed)
        self.outside = project.root.parent
        self.steps = []
        self.versions = 0
        self.version_of_commit = {}
        self.unfinished = []
        self.plans = None
        self.results = project.new_folder()
        self.greens_checked = 0

        (self.outside / "waiting").mkdir()
        (self.outside / "ledger").touch()
        for name in TESTS:
            project.write(f"tests/test_{name}.py", TEST_FILE)
            project.write(f"test-db/{name}.txt", f"test_{name}.py\n")
        project.configure(stages=STAGES)
        self.edit(may_break=False)
        self.commit()

    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.project.root, text=True).strip()

    def edit(self, may_break=True):
        self.versions += 1
        is_broken = may_break and self.random.random() < 0.3
        breaks = self.random.choice(TESTS["a"] + TESTS["b"]) if is_broken else None
        self.project.write("tests/code.json", json.dumps({"version": self.versions, "breaks": breaks}))

    def commit(self):
        if self.version_of_commit and not self.git("status", "--porcelain"):
            self.edit()
        self.project.commit()
        code = json.loads(self.git("show", "HEAD:tests/code.json"))
        self.version_of_commit[self.git("rev-parse", "HEAD")] = code["version"]

    def undo_edits(self):
        self.project.git("checkout", ".")

    def go_to_a_commit(self):
        self.project.git("reset", "--hard", self.random.choice(list(self.version_of_commit)))

    def command(self, *args, is_disturbed=None):
        """Runs to the end. A disturbed command meets a random event before each of its tests."""
        if is_disturbed is None:
            is_disturbed = self.random.random() < 0.5
        process = self.project.spawn(*args, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        events = {
            "edit": self.edit,
            "undo": self.undo_edits,
            "commit": self.commit,
            "kill": process.kill,
            "cancel": partial(process.send_signal, signal.SIGINT),
            "nothing": lambda: None,
        }
        while process.poll() is None:
            eventually(lambda: self.waiting() or process.poll() is not None, 120)
            for test in self.waiting():
                if is_disturbed:
                    (name,) = self.random.choices(list(events), weights=[3, 4, 1, 1, 1, 4])
                    self.steps.append(f"  meanwhile: {name}")
                    events[name]()
                test.unlink()
        eventually(lambda: [test.unlink() for test in self.waiting()] == [] and not self.project.survivors(), 60)
        return process.returncode

    def waiting(self):
        return list((self.outside / "waiting").iterdir())

    def run(self):
        folder = self.project.new_folder()
        stage = self.random.choice(list(STAGES))
        self.command("--stage", stage, "--out", folder)
        self.check(folder / "report.json", TESTS[stage.lower()])

    def pipeline(self, is_disturbed=None):
        folder = self.project.new_folder()
        self.command("pipeline", "--jobs", 1, "--disable-fail-fast", "--out", folder, is_disturbed=is_disturbed)
        self.check_pipeline(folder)

    def resume(self):
        if not self.unfinished:
            return self.pipeline(is_disturbed=True)
        folder = self.unfinished.pop()
        self.command("pipeline", "--resume", folder)
        self.check_pipeline(folder)

    def run_parts_and_merge(self):
        """Old plans and old results stay where they are, as in a workspace that is used again."""
        if self.plans is None or self.random.random() < 0.5:
            self.plans = self.project.new_folder()
            self.command("pipeline", "--emit", "github", "--out", self.plans)
        for stage, part in ("A-1", 0), ("B-1", 0), ("B-1", 1):
            if self.random.random() < 0.8:
                plan = self.plans / stage / "plan.json"
                out = self.results / f"{stage}-{part}"
                self.command("--plan", plan, "--part", part, "--out", out, is_disturbed=self.random.random() < 0.2)
        merged = self.project.new_folder()
        self.command("merge", "--plan", self.plans / "pipeline.json", self.results, "--out", merged)
        self.check(merged / "pipeline.json", TESTS["a"] + TESTS["b"])

    def check_pipeline(self, folder):
        file = folder / "pipeline.json"
        if file.exists() and json.loads(file.read_text())["verdict"] in (None, "cancelled"):
            self.unfinished.append(folder)
        self.check(file, TESTS["a"] + TESTS["b"])

    def check(self, file, tests):
        verdict = json.loads(file.read_text()) if file.exists() else {}
        if verdict.get("verdict") != "passed" or verdict["dirty"]:
            return
        version = self.version_of_commit[verdict["commit"]]
        ledger = [json.loads(line) for line in (self.outside / "ledger").read_text().splitlines()]
        for test in tests:
            assert [test, version, True] in ledger, "\n".join([f"{file} is green after:", *self.steps])
        self.greens_checked += 1

    def step(self):
        weights = {
            self.edit: 1,
            self.commit: 3,
            self.undo_edits: 3,
            self.go_to_a_commit: 2,
            self.run: 1,
            self.pipeline: 4,
            self.resume: 3,
            self.run_parts_and_merge: 2,
        }
        (step,) = self.random.choices(list(weights), weights=list(weights.values()))
        self.steps.append(step.__name__)
        step()


@pytest.mark.parametrize("seed", range(int(os.environ.get("CI_RUN_HISTORIES", "2"))))
def test_green_means_that_each_test_passed_on_that_code(project, seed):
    history = History(project, seed)
    for _ in range(14):
        history.step()
    # Whatever the history stored is now offered for reuse, at every commit.
    for commit in list(history.version_of_commit):
        project.git("reset", "--hard", commit)
        history.steps.append(f"a last pipeline at {commit}")
        history.pipeline(is_disturbed=False)
    assert history.greens_checked > 0
