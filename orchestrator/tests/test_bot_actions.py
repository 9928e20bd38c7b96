"""`bot event`, through the steps of the workflow that is shipped."""

import os
import signal
import subprocess
from pathlib import Path

import yaml
from pull_requests import Fault
from scratch import BINARY, REPOSITORY, eventually

JOBS = yaml.safe_load((REPOSITORY / "ci/templates/github-bot.yml").read_text())["jobs"]


def start(site, job, event, **env):
    folder = site.project.new_folder()
    (folder / "ci-run").symlink_to(Path(BINARY).resolve())
    env = {**site.job_env(event), "GITHUB_OUTPUT": str(folder / "outputs"), **env}
    env["PATH"] = f"{folder}{os.pathsep}{env['PATH']}"
    step = subprocess.Popen(["bash", "-ec", JOBS[job]["steps"][-1]["run"]], cwd=folder, env=env)
    site.project.background.append(step)
    return step, folder / "outputs"


def is_admitted(site, event):
    """A hosted runner has no state."""
    step, outputs = start(site, "admit", event, CI_RUN_STATE_DIR=str(site.project.new_folder()))
    assert step.wait(60) == 0
    return {"act=true\n": True, "act=false\n": False}[outputs.read_text()]


def test_the_first_job_answers_what_needs_no_gpu_runner(site):
    commit = site.push(1)
    site.github.faults["issues/create-comment"] = [Fault(502)]

    assert not is_admitted(site, site.written("/bot help"))
    assert not is_admitted(site, site.written("/bot rnu"))
    assert not is_admitted(site, site.written("/bot kill", by="stranger"))
    # Admitted, these would cancel the run under way.
    assert not is_admitted(site, site.written("/bot reuse-pipeline"))
    assert not is_admitted(site, site.written("/bot run --failed --commit 0000000"))
    assert not is_admitted(site, site.written("I ran /bot run"))

    assert len(site.replies()) == 5 and site.statuses(commit) == {}


def test_the_second_job_runs_once_and_remembers(site):
    site.push(1)
    event = site.written("/bot run")
    assert is_admitted(site, event) and site.replies() == []

    assert [start(site, "act", event)[0].wait(60) for _ in range(2)] == [0, 0]

    [reply] = site.replies()
    assert reply.startswith("**SUCCESS") and site.project.started() == site.ids
    later, event = site.push(1), site.written("/bot reuse-pipeline", by="maintain")
    assert is_admitted(site, event) and start(site, "act", event)[0].wait(60) == 0
    assert site.statuses(later)["ci-run"] == "success"


def test_a_cancelled_job_leaves_no_status_pending(site):
    commit = site.push_waiting()
    step, _ = start(site, "act", site.written("/bot run"))
    site.until_waiting()

    step.send_signal(signal.SIGTERM)

    assert step.wait(60) == 128 + signal.SIGTERM
    assert site.answer(0).startswith("**ABORTED") and site.statuses(commit) == {"ci-run/run": "error"}
    assert site.project.survivors() == []


def test_the_next_job_answers_for_one_that_was_killed(site):
    commit = site.push_waiting()
    step, _ = start(site, "act", site.written("/bot run"))
    site.until_waiting()
    step.kill()
    eventually(lambda: not site.project.survivors())

    assert start(site, "act", site.written("/bot kill"))[0].wait(60) == 0

    assert site.answer(0).startswith("**ABORTED") and site.statuses(commit) == {"ci-run/run": "error"}
