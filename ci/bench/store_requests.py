"""Counts the requests that the jobs of a shared run make to the store, for ever more tests in the same time."""

from __future__ import annotations

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from measure import Bench, Failed, Row
from separate_jobs import SleepingFile, part_command, require_merged_passes, store_flags, write_project

JOB_COUNT = 2
FILE_COUNT = 20
FILE_S = 2
TESTS_PER_FILE = [4, 40, 400]
# The debug log has a line with this text for each request.
REQUEST_LINE = "sending a request to the store"
# More tests also make more claims, up to the limit on units, and a longer run with more heartbeats.
MAX_GROWTH = 2


@dataclass
class Count:
    tests: int
    claims: int
    requests: int
    wall_s: float

    def __str__(self) -> str:
        return f"{self.tests:,} tests: {self.requests} requests for {self.claims} claims in {self.wall_s:.0f} s"


def count_requests(bench: Bench, tests_per_file: int) -> Count:
    test_seconds = [FILE_S / tests_per_file] * tests_per_file
    files = [SleepingFile(f"test_{number:02}.py", 0, test_seconds) for number in range(FILE_COUNT)]
    project = write_project(bench.scratch / f"requests{tests_per_file}", files)

    def log_of_job(part: int) -> str:
        command = [*part_command(bench, project, part, JOB_COUNT), *store_flags(project)]
        env = {**os.environ, "SLOWDOWN": "1", "CI_RUN_LOG": "debug"}
        job = subprocess.run(command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if job.returncode != 0 or REQUEST_LINE not in job.stderr:
            raise Failed(f"a job exited with {job.returncode}, or logged no request:\n{job.stderr[-3000:]}")
        return job.stderr

    began = time.monotonic()
    with ThreadPoolExecutor(JOB_COUNT) as pool:
        log = "".join(pool.map(log_of_job, range(JOB_COUNT)))
    wall_s = time.monotonic() - began
    require_merged_passes(bench, project, files)
    return Count(FILE_COUNT * tests_per_file, log.count("claiming a unit"), log.count(REQUEST_LINE), wall_s)


def requests(bench: Bench) -> Row:
    counts = [count_requests(bench, tests_per_file) for tests_per_file in TESTS_PER_FILE]
    return Row(
        work=f"Requests to the store by {JOB_COUNT} jobs that sleep for {FILE_COUNT * FILE_S} s in all",
        target=f"at most {MAX_GROWTH} times the requests for 100 times the tests",
        result="; ".join(map(str, counts)),
        comparison="",
        holds=counts[-1].requests <= MAX_GROWTH * counts[0].requests,
    )
