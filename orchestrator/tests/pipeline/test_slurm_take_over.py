"""The Slurm jobs of one stage take over each other's tests. These tests run on a real cluster of two nodes."""

import json
import shutil
import signal
from collections import Counter, namedtuple

import pytest
from processes import kill_together
from scratch import FIXTURES, eventually
from slurm_cluster import processes_of_job
from slurm_pipeline import Pipeline

pytestmark = pytest.mark.xdist_group("slurm-take-over")

# Each test is this script. The file `hold-TEST` makes it a gate, and `fail-TEST` or `fail-NODE` makes it fail.
SCRIPT = """
#!/bin/sh
cd "$SCRATCH"
echo "$1 $SLURM_JOB_ID $SLURMD_NODENAME" >> values
if [ -e "hold-$1" ]; then
    touch "held-$SLURM_JOB_ID"
    until [ -e "go-$SLURM_JOB_ID" ] || [ -e go-all ]; do sleep 0.05; done
fi
[ ! -e "fail-$1" ] && [ ! -e "fail-$SLURMD_NODENAME" ]
"""
ONE_JOB_PER_NODE = ["--exclusive"]
ONE_JOB_AT_A_TIME = ["--exclusive", "--nodelist=n1"]
# Before a last test with this estimate, a job does not yet take the part of one that has not started.
LONG = 20

Start = namedtuple("Start", "test job node")


def configure(project, count, parts, args, seconds=1, stage=(), time=None, wrapper=(), **keys):
    """Declares `count` tests of equal length. Returns their ids, by part."""
    script = project.write_executable("test.sh", SCRIPT)
    tests = [f"t{number:02}" for number in range(count)]
    suite = {"runner": "command", "commands": {test: [str(script), test] for test in tests}}
    slurm = {"args": args, "wrapper": list(wrapper)} | ({"time": time} if time else {})
    project.write_durations(dict.fromkeys(tests, seconds))
    project.configure(suites={"e2e": suite}, stage={"parts": parts, **dict(stage)}, slurm=slurm, **keys)
    return [part["tests"] for part in project.json("plan")["parts"]]


def starts(project):
    return [Start(*line.split()) for line in project.read("values").splitlines()]


def start_counts(project):
    return Counter(start.test for start in starts(project))


def started_in_job(project, job):
    return [start.test for start in starts(project) if start.job == job]


def all_of(parts):
    return [test for part in parts for test in part]


def test_one_job_runs_the_parts_that_slurm_has_no_room_for(project, slurm):
    parts = configure(project, 6, parts=3, args=ONE_JOB_AT_A_TIME)
    project.commit()

    pipeline = Pipeline(project, "--store-durations")
    console = pipeline.wait_for_exit(0)

    first, *withdrawn = pipeline.jobs
    results = pipeline.stage()
    assert sorted(started_in_job(project, first["id"])) == sorted(all_of(parts))
    assert results.outcomes == dict.fromkeys(all_of(parts), "passed")
    assert results.faults == []
    assert results.report["stopped"] is None
    assert "cancel" not in console
    assert len(withdrawn) == 2
    assert not list(results.folder.glob("shared-*"))
    assert not list(results.folder.glob("job-*/"))
    assert all(seconds < 1 for seconds in map(json.loads(project.read("ci/durations.json")).get, all_of(parts)))

    project.git("checkout", "ci/durations.json")
    assert sorted(project.run(results.folder / "part0", verb="repro").outcomes) == sorted(all_of(parts))
    again = Pipeline(project)
    again.wait_for_exit(0)
    assert set(again.stage().outcomes.values()) == {"reused"}


def test_a_job_whose_tests_are_taken_in_time_is_never_submitted(project, slurm):
    parts = configure(project, 2, parts=2, args=[])

    pipeline = Pipeline(project, "--jobs", 1)
    pipeline.wait_for_exit(0)

    assert pipeline.stage().outcomes == dict.fromkeys(all_of(parts), "passed")
    assert pipeline.jobs[1]["id"] is None


def test_a_replacement_gets_the_bad_node_if_there_is_no_other(project, slurm):
    parts = configure(project, 2, parts=2, args=ONE_JOB_AT_A_TIME)
    project.write(f"hold-{parts[1][0]}", "")
    pipeline = Pipeline(project)
    job = pipeline.next_job_at_gate()
    pipeline.wait_for_output("other jobs have taken its tests")

    kill_together(processes_of_job(project, job) & set(project.survivors()))
    pipeline.next_job_at_gate()
    pipeline.open_gate()

    pipeline.wait_for_exit(0)
    assert pipeline.stage().outcomes == dict.fromkeys(all_of(parts), "passed")
    assert [(job["losses"], bool(job["id"])) for job in pipeline.jobs[2:]] == [(1, False), (1, True)]


@pytest.mark.parametrize("cause", ["--no-steal", "time limit"])
def test_each_job_keeps_to_its_part(project, slurm, cause):
    flags = [cause] if cause == "--no-steal" else []
    time = "5m" if cause == "time limit" else None
    parts = configure(project, 2, parts=2, args=ONE_JOB_AT_A_TIME, seconds=280, time=time)

    pipeline = Pipeline(project, *flags)
    pipeline.wait_for_exit(0)

    assert [started_in_job(project, job["id"]) for job in pipeline.jobs] == parts


def test_a_job_that_runs_out_of_time_with_tests_of_others_is_replaced(project, slurm):
    parts = configure(project, 2, parts=2, args=ONE_JOB_AT_A_TIME)
    project.write(f"hold-{parts[1][0]}", "")
    # Slurm's shortest time limit is a minute, so a cancellation stands in for it.
    project.write_executable("bin/squeue", f'#!/bin/sh\n{shutil.which("squeue")} "$@" | sed s/CANCELLED/TIMEOUT/\n')
    project.prepend_path(project.root / "bin")
    pipeline = Pipeline(project)

    slurm.call("scancel", pipeline.next_job_at_gate())
    pipeline.next_job_at_gate()
    pipeline.open_gate()

    assert "ran out of time with tests that it had taken over" in pipeline.wait_for_exit(0)
    assert pipeline.stage().outcomes == dict.fromkeys(all_of(parts), "passed")


def test_a_job_takes_no_test_that_needs_more_gpus_than_it_asked_for(project, slurm, cluster_gpus):
    # A job without GPUs gets no mask from Slurm, and so sees all of the node's.
    needs = [{"tests": ["t00"], "gpus": 0}]
    parts = configure(project, 2, parts=2, args=ONE_JOB_AT_A_TIME, stage={"gpu": "B200"}, needs=needs)
    other_job = slurm.submit("sleep 300", *ONE_JOB_AT_A_TIME)
    pipeline = Pipeline(project)
    pipeline.wait_for_output("part1: job")
    eventually(lambda: all(job["id"] for job in pipeline.jobs))
    small_job = pipeline.jobs[parts.index(["t00"])]["id"]
    gpu_job = pipeline.jobs[parts.index(["t01"])]["id"]

    slurm.call("scontrol", "hold", gpu_job)
    slurm.call("scancel", other_job)
    eventually(lambda: slurm.live_jobs() == [gpu_job])
    slurm.call("scontrol", "release", gpu_job)

    pipeline.wait_for_exit(0)
    assert [(start.test, start.job) for start in starts(project)] == [("t00", small_job), ("t01", gpu_job)]


def test_a_lost_job_keeps_its_last_results_and_earns_no_retry(project, slurm):
    [[red, green, gate], [other_gate, *_]] = parts = configure(project, 6, parts=2, args=ONE_JOB_PER_NODE, seconds=LONG)
    for name in f"fail-{red}", f"hold-{gate}", f"hold-{other_gate}":
        project.write(name, "")
    pipeline = Pipeline(project, "--disable-fail-fast")
    pipeline.next_job_at_gate()
    pipeline.next_job_at_gate()
    lost_job, survivor = [job["id"] for job in pipeline.jobs]

    project.remove(f"fail-{red}")
    slurm.kill_node(slurm.job_field(lost_job, "NodeList"), processes_of_job(project, lost_job))
    pipeline.wait_for_output("was lost with its node")
    pipeline.open_gate()

    pipeline.wait_for_exit(1)
    assert pipeline.stage().outcomes == dict.fromkeys(all_of(parts), "passed") | {red: "failed"}
    assert pipeline.stage().faults == ["lost-job"]
    assert start_counts(project) == dict.fromkeys(all_of(parts), 1) | {gate: 2}
    assert gate in started_in_job(project, survivor)
    assert green in started_in_job(project, lost_job)


@pytest.mark.parametrize("cause", ["pre-emption", "scancel", "failure"])
def test_only_a_job_that_is_not_replaced_stops_the_others(project, slurm, cause):
    [[gate, _], [other_gate, _]] = parts = configure(project, 4, parts=2, args=ONE_JOB_PER_NODE)
    for name in f"hold-{gate}", f"hold-{other_gate}":
        project.write(name, "")
    pipeline = Pipeline(project)
    pipeline.next_job_at_gate()
    pipeline.next_job_at_gate()
    job = pipeline.jobs[0]["id"]
    expected = dict.fromkeys(all_of(parts), "not_run")

    if cause == "pre-emption":
        slurm.preempt(job)
        pipeline.next_job_at_gate()
        pipeline.open_gate()
        expected = dict.fromkeys(all_of(parts), "passed")
    elif cause == "scancel":
        slurm.call("scancel", job)
    else:
        project.write(f"fail-{gate}", "")
        pipeline.open_gate(job)
        expected[gate] = "failed"

    pipeline.wait_for_exit(0 if cause == "pre-emption" else 1)
    assert pipeline.stage().outcomes == expected


def test_a_node_that_fails_everything_gives_its_tests_back(project, slurm):
    parts = configure(project, 14, parts=2, args=ONE_JOB_PER_NODE)
    for part in parts:
        project.write(f"hold-{part[0]}", "")
    project.write("fail-n1", "")
    pipeline = Pipeline(project, "--disable-fail-fast")
    pipeline.next_job_at_gate()
    pipeline.next_job_at_gate()
    [sick_job] = [start.job for start in starts(project) if start.node == "n1"]

    pipeline.open_gate(sick_job)
    eventually(lambda: len(pipeline.jobs) == 3 and pipeline.jobs[2]["id"])
    assert slurm.job_field(pipeline.jobs[2]["id"], "State") == "PENDING"
    pipeline.open_gate()

    assert "every test has failed on n1" in pipeline.wait_for_exit(0)
    assert set(pipeline.stage().outcomes.values()) == {"passed", "flaky"}
    assert sorted(start.test for start in starts(project) if start.node == "n2") == sorted(all_of(parts))
    assert {start.job for start in starts(project) if start.node == "n1"} == {sick_job}


def test_a_node_without_its_gpu_fails_no_test_and_gets_no_further_job(project, slurm, cluster_gpus):
    hide_gpus = ["sh", "-c", '[ "$SLURMD_NODENAME" != n1 ] || export CUDA_VISIBLE_DEVICES=; exec "$@"', "-"]
    parts = configure(
        project, 2, parts=2, args=ONE_JOB_PER_NODE, seconds=LONG, stage={"gpu": "B200"}, wrapper=hide_gpus
    )
    for test in all_of(parts):
        project.write(f"hold-{test}", "")
    pipeline = Pipeline(project)

    eventually(lambda: (pipeline.out / "pipeline.json").exists() and len(pipeline.jobs) == 3)
    pipeline.open_gate()

    assert "needs 1 x B200" in pipeline.wait_for_exit(0)
    assert pipeline.stage().outcomes == dict.fromkeys(all_of(parts), "passed")
    assert pipeline.jobs[2]["avoided_nodes"] == ["n1"]


def test_a_job_of_two_nodes_takes_over_with_all_its_ranks(project, slurm):
    tests = project.passing(2)
    stage = {"nodes": 2, "parts": 2, "wrapper": ["srun", "--ntasks=2"], "ranks": 2}
    project.configure(stage=stage, slurm={"args": ONE_JOB_PER_NODE})

    pipeline = Pipeline(project)
    pipeline.wait_for_exit(0)

    assert Counter(project.started()) == dict.fromkeys(tests, 2)
    assert {row["part"] for row in pipeline.stage().rows.values()} == {"part0"}


def test_tests_that_only_some_nodes_collect_run_once(project, slurm):
    # The first job to collect finds one case more than the login node, and the second job two.
    project.write(
        "tests/test_a.py",
        """
        import os, pathlib, pytest, time

        ROOT = pathlib.Path(os.environ["SCRATCH"])
        NODE = os.environ.get("SLURMD_NODENAME")
        JOB = os.environ.get("SLURM_JOB_ID")
        while NODE == "n2" and not (ROOT / "began").exists():
            time.sleep(0.02)
        is_first_job = NODE == "n1" and (not (ROOT / "began").exists() or (ROOT / f"ran-{JOB}").exists())

        @pytest.mark.parametrize("n", range(2 if NODE is None else 3 if is_first_job else 4))
        def test_n(n):
            if is_first_job:
                (ROOT / f"ran-{JOB}").touch()
            (ROOT / ("began" if is_first_job else "flag")).touch()
            while not (ROOT / "flag").exists():
                time.sleep(0.02)
        """,
    )
    project.write("tests/test_b.py", "import test_a\ndef test_b(): test_a.test_n(0)\n")
    tests = [f"test_a.py::test_n[{n}]" for n in range(4)] + ["test_b.py::test_b"]
    project.write_durations(dict.fromkeys(tests, LONG))
    project.configure(stage={"parts": 2}, slurm={"args": ONE_JOB_PER_NODE})

    pipeline = Pipeline(project)
    pipeline.wait_for_exit(0)

    assert pipeline.stage().outcomes == dict.fromkeys(tests, "passed")
    assert sorted(project.started()) == tests


@pytest.mark.parametrize("by", [signal.SIGKILL, signal.SIGINT])
def test_resume_runs_only_what_no_job_has_finished(project, slurm, by):
    parts = configure(project, 6, parts=3, args=ONE_JOB_AT_A_TIME)
    gate = parts[1][1]
    project.write(f"hold-{gate}", "")
    pipeline = Pipeline(project)
    pipeline.next_job_at_gate()

    pipeline.process.send_signal(by)
    pipeline.wait_for_exit(-by if by == signal.SIGKILL else 128 + by)
    pipeline.resume()
    pipeline.open_gate()

    pipeline.wait_for_exit(0)
    assert pipeline.stage().outcomes == dict.fromkeys(all_of(parts), "passed")
    assert pipeline.stage().faults == []
    assert start_counts(project) == dict.fromkeys(all_of(parts), 1) | {gate: 1 if by == signal.SIGKILL else 2}


def test_resume_continues_the_folder_of_a_release(project, slurm):
    shutil.copytree(FIXTURES / "released/0.1", project.root, dirs_exist_ok=True)
    folder = project.root / "results"
    state = json.loads((folder / "pipeline.json").read_text())
    state["verdict"] = None
    state["setting"]["executor"] = "slurm"
    state["jobs"] = []
    (folder / "pipeline.json").write_text(json.dumps(state))
    for journal in folder.glob("Unit-1/part*/journal.jsonl"):
        header = journal.read_text().splitlines()[0]
        journal.write_text(header + '\n{"at": 0, "event": "finish", "stopped": null}\n')
    totals = state["details"]["Unit-1"]["totals"]

    resumed = project.json("pipeline", "--resume", folder, code=1)

    assert resumed["details"]["Unit-1"]["totals"] == totals
    assert {job["shared_run"] for job in resumed["jobs"]} == {0}
