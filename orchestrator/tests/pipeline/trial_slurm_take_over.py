"""What take-over gains on a real Slurm cluster, and whether it survives random losses. Too slow for every run:

.venv/bin/python -m pytest -s orchestrator/tests/pipeline/trial_slurm_take_over.py
"""

import random
import time
from collections import Counter

import pytest
from processes import kill_together
from slurm_cluster import processes_of_job
from slurm_pipeline import Pipeline


def configure(project, script, count, seconds, parts, slurm, **suite):
    """Declares `count` tests that run the script, with their id as `$0`. Returns the ids."""
    tests = [f"t{number:02}" for number in range(count)]
    commands = {test: ["sh", "-c", script, test] for test in tests}
    project.write_durations(dict.fromkeys(tests, seconds))
    suites = {"e2e": {"runner": "command", "commands": commands, **suite}}
    project.configure(suites=suites, stage={"parts": parts}, slurm=slurm)
    return tests


def job_seconds(slurm, pipeline):
    total = 0
    for job in pipeline.jobs:
        minutes, seconds = slurm.job_field(job["id"], "TimeUsed").split(":")
        total += 60 * int(minutes) + int(seconds)
    return total


@pytest.mark.parametrize(("parts", "seconds_on_n2"), [(2, 1), (3, 1), (6, 1), (2, 2)])
def test_time_to_a_verdict(project, slurm, parts, seconds_on_n2):
    script = f'[ "$SLURMD_NODENAME" = n1 ] && sleep 1 || sleep {seconds_on_n2}'
    configure(project, script, 48, 1, parts, {"args": ["--exclusive"]}, prepare=[["sleep", "3"]])

    for flags in ["--no-steal"], []:
        began = time.monotonic()
        pipeline = Pipeline(project, *flags)
        assert pipeline.process.wait(180) == 0
        took = time.monotonic() - began
        print(f"\n{parts} parts, {seconds_on_n2} s on n2, {flags}: {took:.0f} s, jobs {job_seconds(slurm, pipeline)} s")


@pytest.mark.parametrize("seed", range(4))
def test_random_losses_lose_no_test_and_repeat_no_result(project, slurm, seed):
    chance = random.Random(seed)
    # Every tenth test is red on its first complete run, so a retry would show as `flaky`.
    script = 'sleep 0.3; cd "$SCRATCH"; echo $0 >> values; [ "${0%7}" = $0 ] || [ $(grep -c $0 values) != 1 ]'
    tests = configure(project, script, 90, 0.3, 4, {"args": ["--cpus-per-task=4"], "resubmits": 50})
    pipeline = Pipeline(project, "--disable-fail-fast")

    losses = 0
    while pipeline.process.poll() is None and losses < 12:
        time.sleep(chance.uniform(0.2, 1.5))
        running = slurm.call("squeue", "--noheader", "--states=running", "--format=%i").split()
        if chance.random() < 0.2 and running and pipeline.process.poll() is None:
            pipeline.process.kill()
            pipeline.process.wait()
            pipeline.resume()
        elif running:
            job = chance.choice(running)
            kill_together(processes_of_job(project, job) & set(project.survivors()))
            losses += 1
    pipeline.process.wait(120)

    results = pipeline.stage()
    runs = Counter(project.read("values").split())
    print(f"\n{losses} losses, {len(pipeline.jobs)} jobs, {results.report['totals']}")
    assert sorted(results.outcomes) == tests
    assert set(results.outcomes.values()) <= {"passed", "failed"}
    assert set(results.faults) <= {"lost-job"}
    # Only the test that a job was running when it was lost can have run again.
    assert runs.total() - len(tests) <= losses
