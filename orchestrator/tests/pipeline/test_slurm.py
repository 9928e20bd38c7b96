"""Pipelines on a real Slurm cluster, which these tests start. After each test, no job and no process may be left."""

import os
import signal
from collections import Counter

import pytest
from scratch import eventually, results_in
from slurm_cluster import processes_of_job
from slurm_pipeline import Pipeline

# The group keeps these tests in one xdist worker, so that they share one cluster and take turns on it.
pytestmark = pytest.mark.xdist_group("slurm")

# The second test is a gate. It holds its job until `Pipeline.open_gate` is called, and fails in the stage `Red`.
GATED_TESTS = """
import os, pathlib, time

def test_before(): pass

def test_gate():
    root = pathlib.Path(os.environ["SCRATCH"])
    job = os.environ["SLURM_JOB_ID"]
    (root / f"held-{job}").touch()
    while not (root / f"go-{job}").exists() and not (root / "go-all").exists():
        time.sleep(0.02)
    assert os.environ["CI_RUN_STAGE"] != "Red-1"

def test_later(): pass
"""
BEFORE = "test_a.py::test_before"
GATE = "test_a.py::test_gate"
LATER = "test_a.py::test_later"
ALL_PASSED = {BEFORE: "passed", GATE: "passed", LATER: "passed"}
STOPPED_AT_GATE = {BEFORE: "passed", GATE: "not_run", LATER: "not_run"}
NONE_RAN = {BEFORE: "not_run", GATE: "not_run", LATER: "not_run"}


@pytest.fixture(autouse=True)
def gated_tests(project):
    project.write("tests/test_a.py", GATED_TESTS)


def requested_resources(slurm, job):
    return slurm.job_field(job["id"], "tres-per-node")


def requested_gpus(slurm, job):
    return requested_resources(slurm, job).partition("gpu:")[2]


# What a job asks for


def test_a_job_asks_only_for_the_gpus_that_its_part_needs(project, slurm, cluster_gpus):
    project.passing(1)
    project.configure(stage={"gpu": "B200", "gpus": 4}, needs=[{"tests": ["*"], "gpus": 1}])

    pipeline = Pipeline(project, "--add-multi-gpu-test")
    pipeline.wait_for_exit(0)

    assert requested_gpus(slurm, pipeline.jobs[0]) == "b200:1"
    assert not pipeline.stage().report["degraded"]


def test_the_users_own_request_for_gpus_replaces_that_of_ci_run(project, slurm, cluster_gpus):
    project.passing(1)
    project.configure(stage={"gpu": "B200"}, slurm={"args": ["--gpus-per-node=b200:2"]})

    pipeline = Pipeline(project)
    pipeline.wait_for_exit(0)

    assert requested_gpus(slurm, pipeline.jobs[0]) == "b200:2"


@pytest.mark.parametrize("args", [["--gres=scratch:10"], ["--gres", "scratch:10"]])
def test_the_users_request_for_another_resource_keeps_that_for_gpus(project, slurm, cluster_gpus, args):
    project.passing(1)
    project.configure(stage={"gpu": "B200"}, slurm={"args": args})

    pipeline = Pipeline(project)
    pipeline.wait_for_exit(0)

    resources = requested_resources(slurm, pipeline.jobs[0])
    assert "scratch:10" in resources
    assert "gpu:b200:1" in resources


def test_each_part_is_a_job_that_asks_for_what_its_stage_needs(project, slurm, cluster_gpus):
    tests = project.passing(4)
    stages = {"Big": {"gpu": "B200", "gpus": 2, "parts": 2}, "Hopper": {"gpu": "H100-SXM"}, "Cpu": {}}
    settings = {
        "partition": "batch",
        "account": "ci",
        "time": "90s",
        "gpu_types": {"H100-SXM": "h100"},
        "args": ["--cpus-per-task=2"],
        "high_priority_args": ["--mem=77"],
    }
    project.configure(stages=stages, slurm=settings)
    # A user's defaults must not hide the jobs, multiply them, or make sbatch wait.
    project.env.update(SQUEUE_PARTITION="urgent", SBATCH_ARRAY_INX="0-1", SBATCH_WAIT="1", SBATCH_EXPORT="NONE")

    pipeline = Pipeline(project, "--add-multi-gpu-test", "--high-priority", "--no-steal")
    pipeline.wait_for_exit(0)

    assert sorted((job["stage"], job["part"], requested_gpus(slurm, job)) for job in pipeline.jobs) == [
        ("Big-1", 0, "b200:2"),
        ("Big-1", 1, "b200:2"),
        ("Cpu-1", 0, ""),
        ("Hopper-1", 0, "h100:1"),
    ]
    expected_fields = {
        "Partition": "batch",
        "Account": "ci",
        "TimeLimit": "2:00",
        "cpus-per-task": "2",
        "MinMemory": "77M",
        "State": "COMPLETED",
    }
    for job in pipeline.jobs:
        assert {field: slurm.job_field(job["id"], field) for field in expected_fields} == expected_fields
    for stage in stages:
        assert pipeline.stage(stage).outcomes == dict.fromkeys(tests, "passed")
    assert Counter(project.started()) == dict.fromkeys(tests, 3)
    assert set(project.traced("gpus")) >= {"0,1", "4"}


def test_special_characters_in_the_folder_and_the_wrapper_are_not_interpreted(project, slurm):
    tests = project.passing(2)
    wrapper = project.write_executable(
        "a=b 'c'/wrap",
        """
        #!/bin/sh
        printf %s "$1" >"$SCRATCH/argument"
        shift
        exec "$@"
        """,
    )
    project.configure(slurm={"wrapper": [str(wrapper), "$HOME; `id`"]})

    pipeline = Pipeline(project, out=project.new_folder() / 'it\'s "100%j" $HOME \\ é')
    pipeline.wait_for_exit(0)

    assert pipeline.stage().outcomes == dict.fromkeys(tests, "passed")
    assert project.read("argument") == "$HOME; `id`"
    assert (pipeline.out / "Unit-1/job-0.log").read_text()


def test_a_refusal_by_sbatch_is_quoted_and_every_test_is_reported(project, slurm):
    project.configure(slurm={"partition": "nowhere"})

    pipeline = Pipeline(project)

    assert "invalid partition specified: nowhere" in pipeline.wait_for_exit(3)
    assert pipeline.stage().outcomes == NONE_RAN


def test_the_console_says_why_a_job_cannot_start(project, slurm):
    project.configure(slurm={"partition": "batch", "time": "3h"})

    pipeline = Pipeline(project)

    pipeline.wait_for_output("waits: PartitionTimeLimit")
    pipeline.process.terminate()
    pipeline.wait_for_exit(128 + signal.SIGTERM)


# Lost and pre-empted jobs


@pytest.mark.parametrize("old_job", ["dies", "lives on"])
def test_only_the_unfinished_tests_of_a_lost_node_run_again(project, slurm, old_job):
    pipeline = Pipeline(project)
    first_job = pipeline.next_job_at_gate()

    pids_to_kill = processes_of_job(project, first_job) if old_job == "dies" else ()
    slurm.kill_node(slurm.job_field(first_job, "NodeList"), pids_to_kill)
    pipeline.next_job_at_gate()
    if old_job == "lives on":
        assert processes_of_job(project, first_job)
        pipeline.open_gate(first_job)
        eventually(lambda: not processes_of_job(project, first_job))
    pipeline.open_gate()

    assert f"{first_job} was lost with its node" in pipeline.wait_for_exit(0)
    assert pipeline.stage().outcomes == ALL_PASSED
    assert pipeline.stage().junit.count("<testcase") == 3
    assert project.started().count(BEFORE) == 1
    assert len(pipeline.jobs) == 2


@pytest.mark.parametrize("wrapper", [[], ["srun"]])
def test_a_pre_empted_job_is_submitted_again(project, slurm, wrapper):
    project.configure(slurm={"wrapper": wrapper})
    pipeline = Pipeline(project)
    first_job = pipeline.next_job_at_gate()

    slurm.preempt(first_job)
    pipeline.next_job_at_gate()
    pipeline.open_gate()

    assert f"{first_job} was pre-empted" in pipeline.wait_for_exit(0)
    assert pipeline.stage().outcomes == ALL_PASSED
    assert project.started() == [BEFORE, GATE, GATE, LATER]


def test_a_test_that_a_pre_emption_kills_before_ci_run_gets_the_signal_is_not_blamed(project, slurm):
    # The job outlives ci-run, so the test's death, ci-run's exit and the pre-emption can come in that order.
    project.configure(slurm={"wrapper": ["sh", "-c", '"$@" || { touch "$SCRATCH/ended"; sleep 100; }', "-"]})
    pipeline = Pipeline(project)
    first_job = pipeline.next_job_at_gate()

    os.kill(project.traced("pid")[-1], signal.SIGTERM)
    eventually(lambda: project.exists("ended"))
    slurm.preempt(first_job)
    pipeline.next_job_at_gate()
    pipeline.open_gate()

    pipeline.wait_for_exit(0)
    assert pipeline.stage().outcomes == ALL_PASSED


def test_too_many_lost_jobs_are_a_machine_fault(project, slurm):
    project.configure(slurm={"resubmits": 1})
    pipeline = Pipeline(project)

    for _ in range(2):
        slurm.preempt(pipeline.next_job_at_gate())

    pipeline.wait_for_exit(3)
    assert pipeline.stage().outcomes == STOPPED_AT_GATE
    assert pipeline.stage().report["verdict"] == "machine_fault"
    assert len(pipeline.jobs) == 2
    eventually(lambda: not slurm.live_jobs())


# Cancelling and resuming


def test_a_job_that_a_person_cancels_is_not_submitted_again(project, slurm):
    pipeline = Pipeline(project)
    job = pipeline.next_job_at_gate()

    slurm.call("scancel", job)

    assert f"{job} was cancelled" in pipeline.wait_for_exit(1)
    assert pipeline.stage().outcomes == STOPPED_AT_GATE
    assert len(pipeline.jobs) == 1


@pytest.mark.parametrize(("cause", "code", "red_outcome"), [("fail-fast", 1, "failed"), ("ctrl-c", 130, "not_run")])
def test_stopping_a_pipeline_cancels_its_own_jobs_and_no_others(project, slurm, cause, code, red_outcome):
    # Each job takes nearly a whole node, so the third stays pending.
    project.configure(stages={"A": {}, "Red": {}, "Waits": {}}, slurm={"args": ["--cpus-per-task=7"]})
    unrelated_job = slurm.submit("sleep 300", "--job-name=ci-run-20260101-000000-abcdef-0")
    pipeline = Pipeline(project)
    pipeline.next_job_at_gate()
    pipeline.next_job_at_gate()
    pipeline.wait_for_output("Waits-1 part0: job")
    _, red_job, pending_job = pipeline.jobs
    slurm.call("scontrol", "hold", pending_job["id"])

    if cause == "ctrl-c":
        os.killpg(pipeline.process.pid, signal.SIGINT)
    else:
        pipeline.open_gate(red_job["id"])

    pipeline.wait_for_exit(code)
    assert pipeline.stage("A").outcomes == STOPPED_AT_GATE
    assert pipeline.stage("Red").outcomes[GATE] == red_outcome
    assert pipeline.stage("Waits").outcomes == NONE_RAN
    eventually(lambda: slurm.live_jobs() == [unrelated_job])
    assert slurm.job_field(unrelated_job, "State") == "RUNNING"
    slurm.reset()


def test_an_scancel_that_fails_is_retried(project, slurm):
    # This scancel fails once. It removes itself, so the next call finds the real one.
    project.write_executable(
        "bin/scancel",
        """
        #!/bin/sh
        rm "$0"
        echo "Socket timed out" >&2
        exit 1
        """,
    )
    project.prepend_path(project.root / "bin")
    pipeline = Pipeline(project)
    job = pipeline.next_job_at_gate()

    pipeline.process.terminate()

    assert "Socket timed out" in pipeline.wait_for_exit(128 + signal.SIGTERM)
    eventually(lambda: slurm.job_field(job, "State") == "CANCELLED")


def test_resume_finds_both_ended_and_running_jobs(project, slurm):
    project.configure(stages={"A": {}, "B": {}})
    pipeline = Pipeline(project)
    ending_job = pipeline.next_job_at_gate()
    running_job = pipeline.next_job_at_gate()
    pipeline.process.kill()
    pipeline.wait_for_exit(-signal.SIGKILL)
    pipeline.open_gate(ending_job)
    eventually(lambda: slurm.live_jobs() == [running_job])

    pipeline.resume()
    pipeline.wait_for_output("3 passed")
    pipeline.open_gate()

    pipeline.wait_for_exit(0)
    assert pipeline.stage("A").outcomes == ALL_PASSED
    assert pipeline.stage("B").outcomes == ALL_PASSED
    assert Counter(project.started()) == {BEFORE: 2, GATE: 2, LATER: 2}
    assert len(pipeline.jobs) == 2


def test_resume_after_ctrl_c_runs_only_the_rest(project, slurm):
    pipeline = Pipeline(project)
    pipeline.next_job_at_gate()
    pipeline.process.send_signal(signal.SIGINT)
    pipeline.wait_for_exit(128 + signal.SIGINT)
    pipeline.open_gate()

    pipeline.resume()

    pipeline.wait_for_exit(0)
    assert pipeline.stage().outcomes == ALL_PASSED
    assert project.started() == [BEFORE, GATE, GATE, LATER]


def test_a_stages_settings_reach_its_jobs_and_each_job_prepares(project, slurm):
    def log(words):
        return ["sh", "-c", f'echo "{words}" >> values']

    commands = {"flaky": ["sh", "-c", "test -e flag || { touch flag; exit 1; }"], "hangs": ["sleep", "60"]}
    suite = {"runner": "command", "commands": commands, "prepare": [log("prepare ${SLURM_JOB_ID:+in a job}")]}
    stage = {"setup": [log("setup")], "timeout": "1s", "retries": 1, "parts": "auto", "target": "1s"}
    project.configure(suites={"e2e": suite}, stage=stage)

    pipeline = Pipeline(project, "--disable-fail-fast", "--no-steal")
    pipeline.wait_for_exit(1)

    assert results_in(pipeline.out / "Unit-1").outcomes == {"flaky": "flaky", "hangs": "timed_out"}
    assert project.read("values").splitlines() == ["setup", "prepare in a job", "prepare in a job"]
