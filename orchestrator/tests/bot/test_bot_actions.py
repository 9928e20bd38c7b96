"""`bot event`, through the steps of the workflow that is shipped."""

import os
import signal
import subprocess
from pathlib import Path

import yaml
from pull_requests import Fault
from scratch import BINARY, REPOSITORY, eventually

WORKFLOW = yaml.safe_load((REPOSITORY / "ci/templates/github-bot.yml").read_text())
JOBS = WORKFLOW["jobs"]
# YAML reads the key `on` as a boolean.
ON = True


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


def act_on_new_machine(site, event):
    return start(site, "act", event, CI_RUN_STATE_DIR=str(site.project.new_folder()))[0].wait(60)


def test_the_later_command_s_job_acts_on_both_in_their_order(site):
    commit = site.push(1)
    earlier = site.written("/bot skip --comment docs", by="maintain")
    site.repository.comment(1, f"<!-- ci-run forged {earlier['comment']['id']} -->", "stranger")
    later = site.written("/bot kill")
    assert is_admitted(site, later) and not is_admitted(site, earlier)

    assert act_on_new_machine(site, later) == 0
    assert act_on_new_machine(site, earlier) == 0

    skipped, killed = site.replies()
    assert "skipped by" in skipped and "No run is under way" in killed
    assert site.statuses(commit)["ci-run"] == "success"


def test_a_machine_knows_of_another_s_failure_and_spent_label(site):
    site.project.configure(bot={"skip": {"role": "maintain", "label": "untested"}})
    site.push()
    site.push(1)
    assert start(site, "act", site.written("/bot run"))[0].wait(60) == 0
    site.repository.label(1, "untested")
    assert act_on_new_machine(site, site.written("/bot skip --comment docs")) == 0
    site.project.configure(suite={"setup": [["false"]]})
    commit = site.push(1)
    assert act_on_new_machine(site, site.written("/bot run")) == 1

    assert start(site, "act", site.written("/bot reuse-pipeline", by="maintain"))[0].wait(60) == 2
    assert start(site, "act", site.written("/bot skip --comment docs"))[0].wait(60) == 2

    reuse, skip = site.replies()[-2:]
    assert "failed, so there is nothing to reuse" in reuse and "applied anew" in skip
    assert site.statuses(commit)["ci-run"] == "failure"


def test_a_merge_group_gets_the_required_status(site):
    site.push(1)
    event = site.repository.enqueue(1)

    assert "merge_group" in WORKFLOW[ON] and "merge_group" in JOBS["admit"]["if"]
    assert is_admitted(site, event) and start(site, "act", event)[0].wait(60) == 0

    assert site.statuses(event["merge_group"]["head_sha"])["ci-run"] == "success"
    assert site.project.started() == site.ids
