"""Kills and pauses the jobs of shared runs at random moments, and checks that no test is lost.

The store is a folder, or the server of `ci/s3` if CI_RUN_TEST_S3 has its URL.
"""

from __future__ import annotations

import json
import os
import random
import signal
import subprocess
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from .kills import find_survivors, send_signal
from .project import RUN_LIMIT_S, TEST_FILE, Project

KILLS = 100
# A lane is a thread that starts the runs of its own project, one after another.
LANES = 2
PARTS = 3
# How many jobs of one part may be signalled in one run. Each is followed by another job.
MAX_KILLS_PER_PART = 3
CLAIM_TIMEOUT_S = 3
# A store's times are in whole seconds, so a lapse shows up to a second late.
LAPSE_S = CLAIM_TIMEOUT_S + 1.5
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP]
# Roughly how long each phase of a job lasts.
PHASE_LENGTHS_S = {"set-up": 1.0, "tests": 2.5, "closing": 0.2}
TEST_COUNT = 45
TEST_S = 0.3
FAILING_CASE = 17

# Each test leaks a process, and appends its number to the file that LEDGER names.
TESTS = f"""
import os, subprocess, time, pytest

@pytest.mark.parametrize("n", range({TEST_COUNT}))
def test_nap(n):
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    time.sleep({TEST_S})
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(f"{{n}}\\n")
    assert n != {FAILING_CASE}
"""
EXPECTED_OUTCOMES = {
    f"{TEST_FILE}::test_nap[{case}]": "failed" if case == FAILING_CASE else "passed" for case in range(TEST_COUNT)
}


@dataclass(frozen=True)
class Kill:
    signal: str
    phase: str


@dataclass
class Tally:
    runs: int = 0
    kills: list[Kill] = field(default_factory=list)
    repeated_tests: int = 0
    problems: list[str] = field(default_factory=list)


def use_store(project: Project, folder: Path) -> None:
    project.env["CI_RUN_CLAIM_TIMEOUT"] = f"{CLAIM_TIMEOUT_S}s"
    endpoint = os.environ.get("CI_RUN_TEST_S3")
    if not endpoint:
        project.env["CI_RUN_STORE"] = str(folder / "store")
        return
    if urlsplit(endpoint).hostname != "127.0.0.1":
        raise SystemExit("shared: CI_RUN_TEST_S3 must be the URL that `ci/s3 up` printed")
    project.env = {name: value for name, value in project.env.items() if not name.lower().endswith("_proxy")}
    project.env["CI_RUN_STORE"] = f"s3://ci-run/stress-{uuid.uuid4().hex}"
    project.env["CI_RUN_STORE_ENDPOINT_URL"] = endpoint
    # The made-up keys of `ci/s3`.
    project.env["CI_RUN_STORE_ACCESS_KEY_ID"] = "MADEUPTRUSTEDKEYID"
    project.env["CI_RUN_STORE_SECRET_ACCESS_KEY"] = "made-up-trusted-0123456789"


def phase_of(journal: Path) -> str:
    text = journal.read_text() if journal.exists() else ""
    if '"event":"finish"' in text:
        return "closing"
    return "tests" if '"event":"start"' in text else "set-up"


def wait_for_random_moment(job: subprocess.Popen[bytes], journal: Path, rng: random.Random) -> None:
    """Chooses the phase first, because a job spends little of its time on closing."""
    phase = rng.choice(["set-up", "tests", "tests", "closing"])
    while job.poll() is None and phase_of(journal) not in (phase, "closing"):
        time.sleep(0.01)
    delay_s = rng.uniform(0, PHASE_LENGTHS_S[phase])
    with suppress(subprocess.TimeoutExpired):
        job.wait(delay_s)


class SharedRun:
    def __init__(self, project: Project, run_id: str, tally: Tally) -> None:
        self.project = project
        self.run_id = run_id
        self.tally = tally
        self.folder = project.root.parent / run_id
        self.folder.mkdir()
        self.ledger = self.folder / "ledger"
        project.env["LEDGER"] = str(self.ledger)

    def start_job(self, part: int, name: str) -> subprocess.Popen[bytes]:
        flags = [f"--parts={PARTS}", f"--part={part}", f"--run-id={self.run_id}"]
        return self.project.start(*flags, f"--out={self.folder / name}")

    def run_part(self, part: int) -> None:
        """Starts the part's job, and starts it again after each signal. A paused job comes back beside that one."""
        rng = random.Random(f"{self.run_id} {part}")
        jobs = []
        for number in range(MAX_KILLS_PER_PART):
            name = f"job{part}.{number}"
            job = self.start_job(part, name)
            jobs.append(job)
            journal = self.folder / name / f"part{part}/journal.jsonl"
            wait_for_random_moment(job, journal, rng)
            if job.poll() is not None:
                break
            chosen = rng.choice(SIGNALS)
            job.send_signal(chosen)
            self.tally.kills.append(Kill(chosen.name, phase_of(journal)))
            if chosen == signal.SIGSTOP:
                time.sleep(LAPSE_S)
                jobs.append(self.start_job(part, f"{name}.successor"))
                time.sleep(rng.uniform(0, 1.5))
                job.send_signal(signal.SIGCONT)
        for job in jobs:
            # Exit code 2 is for bad input, and 101 for a panic.
            if job.wait(RUN_LIMIT_S) in (2, 101):
                self.note(f"a job of part {part} exited with {job.returncode}")

    def run(self) -> None:
        with ThreadPoolExecutor(PARTS) as pool:
            list(pool.map(self.run_part, range(PARTS)))
        time.sleep(LAPSE_S)
        self.start_job(0, "last").wait(RUN_LIMIT_S)
        self.project.start("merge", f"--run-id={self.run_id}", f"--out={self.folder / 'merged'}").wait(RUN_LIMIT_S)
        self.check_report()
        self.check_ledger()
        self.check_survivors()
        self.tally.runs += 1

    def note(self, problem: str) -> None:
        self.tally.problems.append(problem)
        print(f"shared: {self.run_id}: {problem}", flush=True)

    def check_report(self) -> None:
        report = json.loads((self.folder / "merged/report.json").read_text())
        outcomes = [(test["id"], test["outcome"]) for test in report["tests"]]
        if sorted(outcomes) != sorted(EXPECTED_OUTCOMES.items()):
            wrong = set(outcomes) - set(EXPECTED_OUTCOMES.items())
            self.note(f"the report has {len(outcomes)} tests, and these are wrong: {sorted(wrong)}")
        for fault in report["faults"]:
            if fault["severity"] != "warning":
                self.note(f"the report has the fault {fault}")

    def check_ledger(self) -> None:
        """The report's outcomes must come from tests that really ran."""
        counts = Counter(map(int, self.ledger.read_text().split()))
        if set(counts) != set(range(TEST_COUNT)):
            self.note(f"only these tests ran to their end: {sorted(counts)}")
        self.tally.repeated_tests += sum(count > 1 for case, count in counts.items() if case != FAILING_CASE)

    def check_survivors(self) -> None:
        survivors = find_survivors(self.project, grace_s=10)
        if survivors:
            send_signal(list(survivors), signal.SIGKILL)
            self.note(f"these processes survived: {survivors}")


def run_lane(folder: Path, lane: int) -> Tally:
    name = f"shared{lane}"
    project = Project(folder / name, folder / f"{name}.locks", TESTS)
    (project.root / "ci").mkdir()
    (project.root / "ci/durations.json").write_text(json.dumps(dict.fromkeys(EXPECTED_OUTCOMES, TEST_S)))
    use_store(project, folder)
    tally = Tally()
    while len(tally.kills) < KILLS // LANES:
        SharedRun(project, f"{name}-{tally.runs}", tally).run()
    project.sweep()
    return tally


def describe_counts(names: list[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(Counter(names).items()))


def check(folder: Path) -> bool:
    with ThreadPoolExecutor(LANES) as pool:
        lanes = [pool.submit(run_lane, folder, lane) for lane in range(LANES)]
    tallies = [lane.result() for lane in lanes]
    kills = [kill for tally in tallies for kill in tally.kills]
    run_count = sum(tally.runs for tally in tallies)
    problem_count = sum(len(tally.problems) for tally in tallies)
    print(
        f"shared: {len(kills)} signals ({describe_counts([kill.signal for kill in kills])};",
        f"{describe_counts([kill.phase for kill in kills])}) in {run_count} runs of {TEST_COUNT} tests;",
        f"{sum(tally.repeated_tests for tally in tallies)} passing tests ran again; {problem_count} problems",
    )
    return problem_count == 0
