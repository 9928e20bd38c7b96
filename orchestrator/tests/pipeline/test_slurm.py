"""Pipelines on a real Slurm. After each test, no job and no process may be left."""

import json
import os
import signal
import tempfile
from collections import Counter

import pytest
from cluster import Cluster, processes_of
from nvidia import gpu
from scratch import Said, eventually

pytestmark = pytest.mark.xdist_group("slurm")

GATED = """
import os, pathlib, time

def test_before(): pass

def test_gate():
    root, job = pathlib.Path(os.environ["SCRATCH"]), os.environ["SLURM_JOB_ID"]
    (root / f"held-{job}").touch()
    while not (root / f"go-{job}").exists() and not (root / "go-all").exists():
        time.sleep(0.02)

def test_later(): pass
"""
BEFORE, GATE, LATER = (f"test_a.py::test_{name}" for name in ("before", "gate", "later"))
ALL_PASSED = dict.fromkeys([BEFORE, GATE, LATER], "passed")


@pytest.fixture(scope="module")
def cluster():
    # Not under tmp_path: munged wants a short path that everyone may enter.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        made = Cluster(folder)
        try:
            made.up()
        except AssertionError as error:
            if os.environ.get("CI_RUN_REQUIRE_ALL") == "1":
                raise
            pytest.skip(f"Slurm cannot start here: {error}")
        yield made
        made.down()


@pytest.fixture
def slurm(cluster, project):
    project.env["SLURM_CONF"] = cluster.env["SLURM_CONF"]
    project.write("tests/test_a.py", GATED)
    try:
        yield cluster
        assert cluster.live() == []
        eventually(lambda: not project.survivors())
    finally:
        for process in project.background:
            process.kill()
        cluster.mend()


class Pipeline:
    def __init__(self, project, *flags, out=None):
        self.project, self.out, self.seen = project, out or project.new_folder(), set()
        self.start("--executor", "slurm", "--out", self.out, *flags)

    def start(self, *flags):
        self.console = self.project.new_folder() / "console"
        with self.console.open("w") as file:
            self.process = self.project.spawn("pipeline", *flags, stdout=file, stderr=file)

    def held(self):
        """The next job that reaches the gate."""

        def new():
            assert self.process.poll() is None, self.console.read_text()
            return {file.name.removeprefix("held-") for file in self.project.root.glob("held-*")} - self.seen

        job = min(eventually(new, 60))
        self.seen.add(job)
        return job

    def release(self, job="all"):
        (self.project.root / f"go-{job}").touch()

    def says(self, text):
        eventually(lambda: text in self.console.read_text(), 60)

    def ends(self, code):
        assert self.process.wait(60) == code, self.console.read_text()
        return self.console.read_text()

    def stage(self, name="Unit"):
        return Said("", "", self.out / f"{name}-1")

    @property
    def jobs(self):
        return json.loads((self.out / "pipeline.json").read_text())["jobs"]


def install_the_clusters_gpus(project, install):
    """As in ci/slurm. Its nodes have no cgroups, so a job's mask counts from the first of all six."""
    project.env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    install(*(gpu(number, name="NVIDIA B200" if number < 4 else "NVIDIA H100 SXM") for number in range(6)))


def test_a_job_runs_on_the_gpus_that_its_part_asked_for(project, slurm, install):
    install_the_clusters_gpus(project, install)
    project.passing(1)
    project.configure(stage={"gpu": "B200", "gpus": 4}, needs=[{"tests": ["*"], "gpus": 1}])
    run = Pipeline(project, "--add-multi-gpu-test")
    run.ends(0)
    assert slurm.show(run.jobs[0]["id"], "tres-per-node").endswith("b200:1") and not run.stage().report["degraded"]


def test_the_users_own_request_for_gpus_replaces_ours(project, slurm, install):
    install_the_clusters_gpus(project, install)
    project.passing(1)
    project.configure(stage={"gpu": "B200"}, slurm={"args": ["--gpus-per-node=b200:2"]})
    run = Pipeline(project)
    run.ends(0)
    assert slurm.show(run.jobs[0]["id"], "tres-per-node").partition("gpu:")[2] == "b200:2"


@pytest.mark.parametrize("args", [["--gres=scratch:10"], ["--gres", "scratch:10"]])
def test_a_request_for_another_resource_keeps_ours_for_gpus(project, slurm, install, args):
    install_the_clusters_gpus(project, install)
    project.passing(1)
    project.configure(stage={"gpu": "B200"}, slurm={"args": args})
    run = Pipeline(project)
    run.ends(0)
    asked = slurm.show(run.jobs[0]["id"], "tres-per-node")
    assert "scratch:10" in asked and "gpu:b200:1" in asked


def test_each_part_is_a_job_that_asks_for_what_its_stage_needs(project, slurm, install):
    install_the_clusters_gpus(project, install)
    tests = project.passing(4)
    stages = {"Big": {"gpu": "B200", "gpus": 2, "parts": 2}, "Hopper": {"gpu": "H100-SXM"}, "Cpu": {}}
    settings = {"partition": "batch", "account": "ci", "time": "90s", "gpu_types": {"H100-SXM": "h100"}}
    settings |= {"args": ["--cpus-per-task=2"], "high_priority_args": ["--mem=77"]}
    project.configure(stages=stages, slurm=settings)
    # A user's defaults must not hide our jobs, multiply them, or make sbatch wait.
    project.env.update(SQUEUE_PARTITION="urgent", SBATCH_ARRAY_INX="0-1", SBATCH_WAIT="1", SBATCH_EXPORT="NONE")
    run = Pipeline(project, "--add-multi-gpu-test", "--high-priority")
    run.ends(0)

    asked = sorted((job["stage"], job["part"], slurm.show(job["id"], "tres-per-node")) for job in run.jobs)
    assert [(stage, part, gres.partition("gpu:")[2]) for stage, part, gres in asked] == [
        ("Big-1", 0, "b200:2"),
        ("Big-1", 1, "b200:2"),
        ("Cpu-1", 0, ""),
        ("Hopper-1", 0, "h100:1"),
    ]
    for job in run.jobs:
        fields = "Partition", "Account", "TimeLimit", "cpus-per-task", "MinMemory", "State"
        assert [slurm.show(job["id"], field) for field in fields] == ["batch", "ci", "2:00", "2", "77M", "COMPLETED"]
    assert all(run.stage(stage).outcomes == dict.fromkeys(tests, "passed") for stage in stages)
    assert Counter(project.started()) == dict.fromkeys(tests, 3)
    assert {seen["gpus"] for seen in project.trace()} >= {"0,1", "4"}


def test_odd_characters_in_the_folder_and_the_wrapper_stay_text(project, slurm):
    tests = project.passing(2)
    wrapper = project.write("a=b 'c'/wrap", '#!/bin/sh\nprintf %s "$1" >"$SCRATCH/word"\nshift\nexec "$@"\n')
    wrapper.chmod(0o755)
    project.configure(slurm={"wrapper": [str(wrapper), "$HOME; `id`"]})
    run = Pipeline(project, out=project.new_folder() / 'it\'s "100%j" $HOME \\ é')
    run.ends(0)
    assert run.stage().outcomes == dict.fromkeys(tests, "passed")
    assert (project.root / "word").read_text() == "$HOME; `id`"
    assert (run.out / "Unit-1/job-0.log").read_text()


@pytest.mark.parametrize("old_job", ["dies", "lives on"])
def test_a_lost_node_costs_only_the_unfinished_tests(project, slurm, old_job):
    run = Pipeline(project)
    first = run.held()
    victims = processes_of(first, project.survivors()) if old_job == "dies" else ()
    slurm.kill_node(slurm.show(first, "NodeList"), victims)
    run.held()
    if old_job == "lives on":
        assert processes_of(first, project.survivors())
        run.release(first)
        eventually(lambda: not processes_of(first, project.survivors()))
    run.release()
    assert f"{first} was lost with its node" in run.ends(0)
    assert run.stage().outcomes == ALL_PASSED and run.stage().junit.count("<testcase") == 3
    assert project.started().count(BEFORE) == 1 and len(run.jobs) == 2


@pytest.mark.parametrize("wrapper", [[], ["srun"]])
def test_a_pre_empted_job_is_submitted_again(project, slurm, wrapper):
    project.configure(slurm={"wrapper": wrapper})
    run = Pipeline(project)
    first = run.held()
    slurm.preempt(first)
    run.held()
    run.release()
    assert f"{first} was pre-empted" in run.ends(0)
    assert run.stage().outcomes == ALL_PASSED
    assert project.started() == [BEFORE, GATE, GATE, LATER]


def test_a_test_that_dies_of_a_pre_emption_before_ci_run_hears_of_it_is_not_blamed(project, slurm):
    # The job outlives ci-run, so the test's death, ci-run's end and the pre-emption can come in that order.
    project.configure(slurm={"wrapper": ["sh", "-c", '"$@" || { touch "$SCRATCH/ended"; sleep 100; }', "-"]})
    run = Pipeline(project)
    first = run.held()
    os.kill(project.trace()[-1]["pid"], signal.SIGTERM)
    eventually((project.root / "ended").exists)
    slurm.preempt(first)
    run.held()
    run.release()
    run.ends(0)
    assert run.stage().outcomes == ALL_PASSED


def test_too_many_losses_are_a_machine_fault(project, slurm):
    project.configure(slurm={"resubmits": 1})
    run = Pipeline(project)
    for _ in range(2):
        slurm.preempt(run.held())
    run.ends(3)
    assert run.stage().outcomes == {BEFORE: "passed", GATE: "not_run", LATER: "not_run"}
    assert run.stage().report["verdict"] == "machine_fault" and len(run.jobs) == 2
    eventually(lambda: not slurm.live())


def test_a_job_that_a_person_cancels_is_not_submitted_again(project, slurm):
    run = Pipeline(project)
    job = run.held()
    slurm.call("scancel", job)
    assert f"{job} was cancelled" in run.ends(1)
    assert run.stage().outcomes == {BEFORE: "passed", GATE: "not_run", LATER: "not_run"} and len(run.jobs) == 1


@pytest.mark.parametrize("cause, code", [("fail-fast", 1), ("ctrl-c", 130)])
def test_a_stop_cancels_our_jobs_and_no_others(project, slurm, cause, code):
    failing = "    assert os.environ['CI_RUN_STAGE'] != 'Red-1'\n\ndef test_later"
    project.write("tests/test_a.py", GATED.replace("\ndef test_later", failing))
    # Whole nodes, so that the third job is still pending.
    project.configure(stages={"A": {}, "Red": {}, "Waits": {}}, slurm={"args": ["--cpus-per-task=7"]})
    stranger = slurm.submit("sleep 300", "--job-name=ci-run-20260101-000000-abcdef-0")
    run = Pipeline(project)
    run.held(), run.held()
    run.says("Waits-1 part0: job")
    slurm.call("scontrol", "hold", run.jobs[2]["id"])
    if cause == "ctrl-c":
        os.killpg(run.process.pid, signal.SIGINT)
    else:
        run.release(run.jobs[1]["id"])
    run.ends(code)
    assert run.stage("A").outcomes == {BEFORE: "passed", GATE: "not_run", LATER: "not_run"}
    assert run.stage("Red").outcomes[GATE] == ("failed" if cause == "fail-fast" else "not_run")
    assert run.stage("Waits").outcomes == dict.fromkeys(ALL_PASSED, "not_run")
    eventually(lambda: slurm.live() == [stranger])
    assert slurm.show(stranger, "State") == "RUNNING"
    slurm.mend()


def test_a_cancel_that_fails_is_tried_again(project, slurm):
    flaky = '#!/bin/sh\nrm "$0"\necho "Socket timed out" >&2\nexit 1\n'
    project.write("bin/scancel", flaky).chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    run = Pipeline(project)
    job = run.held()
    run.process.terminate()
    assert "Socket timed out" in run.ends(143)
    eventually(lambda: slurm.show(job, "State") == "CANCELLED")


def test_resume_finds_ended_and_running_jobs(project, slurm):
    project.configure(stages={"A": {}, "B": {}})
    run = Pipeline(project)
    ended, running = run.held(), run.held()
    run.process.kill()
    run.ends(-signal.SIGKILL)
    run.release(ended)
    eventually(lambda: slurm.live() == [running])
    run.start("--resume", run.out)
    run.says("3 passed")
    run.release()
    run.ends(0)
    assert run.stage("A").outcomes == run.stage("B").outcomes == ALL_PASSED
    assert Counter(project.started()) == dict.fromkeys(ALL_PASSED, 2) and len(run.jobs) == 2


def test_resume_after_ctrl_c_runs_only_the_rest(project, slurm):
    run = Pipeline(project)
    run.held()
    run.process.send_signal(signal.SIGINT)
    run.ends(130)
    run.release()
    run.start("--resume", run.out)
    run.ends(0)
    assert run.stage().outcomes == ALL_PASSED
    assert project.started() == [BEFORE, GATE, GATE, LATER]


def test_a_refusal_is_quoted_and_loses_no_test(project, slurm):
    project.configure(slurm={"partition": "nowhere"})
    run = Pipeline(project)
    assert "invalid partition specified: nowhere" in run.ends(3)
    assert run.stage().outcomes == dict.fromkeys(ALL_PASSED, "not_run")


def test_a_job_that_cannot_start_says_why(project, slurm):
    project.configure(slurm={"partition": "batch", "time": "3h"})
    run = Pipeline(project)
    run.says("waits: PartitionTimeLimit")
    run.process.terminate()
    run.ends(143)
