"""A green verdict for a clean commit means that every test passed on exactly that code, whatever came before.

Each seed gives a random history of edits, commits, runs, kills, resumes and merges. CI_RUN_HISTORIES=N tries N of them.

The "code" is the file tests/code.json, which holds a version number and may name a test to break. Each scratch test
records in a ledger which version it saw and whether it passed, and every green verdict is checked against that ledger.
"""

import json
import os
import random
import signal

import pytest
from scratch import QUIET, eventually, read_json, read_json_lines

STAGES = {"A": {"context": "a"}, "B": {"context": "b", "parts": 2}}
TESTS_OF_STAGE = {
    "A": ["test_a.py::test_one", "test_a.py::test_two"],
    "B": ["test_b.py::test_one", "test_b.py::test_two"],
}
ALL_TESTS = TESTS_OF_STAGE["A"] + TESTS_OF_STAGE["B"]

# Each test first creates a file in `waiting`, and blocks until the history removes it. In that pause the history may
# disturb the run or the checkout.
TEST_FILE = """
    import json, os, pathlib, time
    import pytest

    OUTSIDE = pathlib.Path(os.environ["SCRATCH"]).parent

    @pytest.fixture
    def passes(request):
        waiting = OUTSIDE / "waiting" / str(os.getpid())
        waiting.touch()
        while waiting.exists():
            time.sleep(0.005)
        code = json.loads(pathlib.Path("code.json").read_text())
        passed = request.node.nodeid != code["breaks"]
        with open(OUTSIDE / "ledger", "a") as ledger:
            print(json.dumps({"test": request.node.nodeid, "version": code["version"], "passed": passed}), file=ledger)
        return passed

    def test_one(passes): assert passes
    def test_two(passes): assert passes
"""


class History:
    def __init__(self, project, seed):
        self.project = project
        self.random = random.Random(seed)
        self.waiting_folder = project.root.parent / "waiting"
        self.ledger = project.root.parent / "ledger"
        # A description of each step so far, for the message of a failure.
        self.log = []
        self.last_version = 0
        self.version_of_commit = {}
        self.unfinished_pipelines = []
        self.emitted_plans = None
        self.results_of_parts = project.new_folder()
        self.green_verdicts_checked = 0

        self.waiting_folder.mkdir()
        for name in "ab":
            project.write(f"tests/test_{name}.py", TEST_FILE)
            project.write(f"test-db/{name}.txt", f"test_{name}.py\n")
        project.configure(stages=STAGES)
        self.write_new_version(broken_test=None)
        self.commit()

    def chance(self, probability):
        return self.random.random() < probability

    def choose(self, weights):
        """Picks one key of a dictionary, with the values as weights."""
        [choice] = self.random.choices(list(weights), weights=list(weights.values()))
        return choice

    def take_random_step(self):
        step = self.choose(
            {
                self.edit: 1,
                self.commit: 3,
                self.undo_edits: 3,
                self.go_to_a_commit: 2,
                self.run_stage: 1,
                self.run_pipeline: 4,
                self.resume_pipeline: 3,
                self.run_parts_and_merge: 2,
            }
        )
        self.log.append(step.__name__)
        step()

    # Steps that change the checkout

    def write_new_version(self, broken_test):
        self.last_version += 1
        self.project.write("tests/code.json", json.dumps({"version": self.last_version, "breaks": broken_test}))

    def edit(self):
        broken_test = self.random.choice(ALL_TESTS) if self.chance(0.3) else None
        self.write_new_version(broken_test)

    def commit(self):
        if self.version_of_commit and not self.project.git("status", "--porcelain"):
            self.edit()
        self.project.commit()
        commit = self.project.git("rev-parse", "HEAD")
        code = json.loads(self.project.git("show", "HEAD:tests/code.json"))
        self.version_of_commit[commit] = code["version"]

    def undo_edits(self):
        self.project.git("checkout", ".")

    def go_to_a_commit(self):
        self.project.git("reset", "--hard", self.random.choice(list(self.version_of_commit)))

    # Steps that run ci-run

    def run_stage(self):
        folder = self.project.new_folder()
        stage = self.random.choice(list(STAGES))
        self.run_command("--stage", stage, "--out", folder)
        self.check_verdict(folder / "report.json", TESTS_OF_STAGE[stage])

    def run_pipeline(self, is_disturbed=None):
        folder = self.project.new_folder()
        self.run_command("pipeline", "--jobs", 1, "--disable-fail-fast", "--out", folder, is_disturbed=is_disturbed)
        self.check_pipeline(folder)

    def resume_pipeline(self):
        if not self.unfinished_pipelines:
            self.run_pipeline(is_disturbed=True)
            return
        folder = self.unfinished_pipelines.pop()
        self.run_command("pipeline", "--resume", folder)
        self.check_pipeline(folder)

    def run_parts_and_merge(self):
        """Old plans and old results stay where they are, as in a workspace that is used again."""
        if self.emitted_plans is None or self.chance(0.5):
            self.emitted_plans = self.project.new_folder()
            self.run_command("pipeline", "--emit", "github", "--out", self.emitted_plans)
        for stage, part in ("A-1", 0), ("B-1", 0), ("B-1", 1):
            if self.chance(0.8):
                plan = self.emitted_plans / stage / "plan.json"
                out = self.results_of_parts / f"{stage}-{part}"
                self.run_command("--plan", plan, "--part", part, "--out", out, is_disturbed=self.chance(0.2))
        merged = self.project.new_folder()
        pipeline_plan = self.emitted_plans / "pipeline.json"
        self.run_command("merge", "--plan", pipeline_plan, self.results_of_parts, "--out", merged)
        self.check_verdict(merged / "pipeline.json", ALL_TESTS)

    def run_command(self, *args, is_disturbed=None):
        """Runs a command to its end. A disturbed one, by default half of them, meets an event before each test."""
        if is_disturbed is None:
            is_disturbed = self.chance(0.5)
        process = self.project.spawn(*args, **QUIET)
        while process.poll() is None:
            eventually(lambda: self.waiting_tests() or process.poll() is not None, 120)
            for waiting_file in self.waiting_tests():
                if is_disturbed:
                    self.disturb(process)
                waiting_file.unlink()
        eventually(self.release_leftover_tests, 60)

    def disturb(self, process):
        event = self.choose({"edit": 3, "undo": 4, "commit": 1, "kill": 1, "cancel": 1, "nothing": 4})
        self.log.append(f"  meanwhile: {event}")
        if event == "edit":
            self.edit()
        elif event == "undo":
            self.undo_edits()
        elif event == "commit":
            self.commit()
        elif event == "kill":
            process.kill()
        elif event == "cancel":
            process.send_signal(signal.SIGINT)

    def waiting_tests(self):
        return list(self.waiting_folder.iterdir())

    def release_leftover_tests(self):
        """Releases the tests that a killed command left waiting. Returns whether nothing of the command is left."""
        leftovers = self.waiting_tests()
        for waiting_file in leftovers:
            waiting_file.unlink()
        return not leftovers and not self.project.survivors()

    # Checks

    def check_pipeline(self, folder):
        file = folder / "pipeline.json"
        if file.exists() and read_json(file)["verdict"] in (None, "cancelled"):
            self.unfinished_pipelines.append(folder)
        self.check_verdict(file, ALL_TESTS)

    def check_verdict(self, file, tests):
        """If the file holds a green verdict for a clean commit, each test must have passed on that commit's code."""
        if not file.exists():
            return
        report = read_json(file)
        if report.get("verdict") != "passed" or report["dirty"]:
            return
        version = self.version_of_commit[report["commit"]]
        ledger = read_json_lines(self.ledger)
        message = "\n".join([f"{file} is green after:", *self.log])
        for test in tests:
            assert {"test": test, "version": version, "passed": True} in ledger, message
        self.green_verdicts_checked += 1


@pytest.mark.long
@pytest.mark.parametrize("seed", range(int(os.environ.get("CI_RUN_HISTORIES", "2"))))
def test_green_means_that_each_test_passed_on_that_code(project, seed):
    history = History(project, seed)

    for _ in range(14):
        history.take_random_step()

    # Whatever the history stored is now offered for reuse, at every commit.
    for commit in list(history.version_of_commit):
        project.git("reset", "--hard", commit)
        history.log.append(f"a last pipeline at {commit}")
        history.run_pipeline(is_disturbed=False)
    assert history.green_verdicts_checked > 0
