"""The bot in GitHub Actions: `bot event`, run by the steps of the shipped workflow ci/templates/github-bot.yml.

The workflow has two jobs. `admit` runs on a hosted runner and answers what it can. `act` runs on the GPU runner.
"""

import os
import signal
import subprocess
from pathlib import Path

import yaml
from bot_site import SKIP_COMMAND
from github.server import Fault
from scratch import BINARY, REPOSITORY, eventually

WORKFLOW = yaml.safe_load((REPOSITORY / "ci/templates/github-bot.yml").read_text())
JOBS = WORKFLOW["jobs"]
# YAML reads the key `on` as a boolean.
TRIGGERS = WORKFLOW[True]


def start_job(site, job, event, **variables):
    """Starts the last step of a job. Returns the process, and the file for the step's outputs."""
    folder = site.project.new_folder()
    outputs = folder / "outputs"
    (folder / "ci-run").symlink_to(Path(BINARY).resolve())
    env = {**site.actions_env(event), "GITHUB_OUTPUT": str(outputs), **variables}
    env["PATH"] = f"{folder}{os.pathsep}{env['PATH']}"
    script = JOBS[job]["steps"][-1]["run"]
    process = subprocess.Popen(["bash", "-ec", script], cwd=folder, env=env)
    site.project.background.append(process)
    return process, outputs


def is_admitted(site, event):
    """Runs the `admit` job with an empty state folder, as on a hosted runner. Returns whether `act` would follow."""
    process, outputs = start_job(site, "admit", event, CI_RUN_STATE_DIR=str(site.project.new_folder()))
    assert process.wait(60) == 0
    output = outputs.read_text()
    assert output in ("act=true\n", "act=false\n")
    return output == "act=true\n"


def act(site, event, **variables):
    """Runs the `act` job, and returns its exit code."""
    process, _ = start_job(site, "act", event, **variables)
    return process.wait(60)


def act_on_new_machine(site, event):
    return act(site, event, CI_RUN_STATE_DIR=str(site.project.new_folder()))


def test_the_admit_job_answers_commands_that_need_no_gpu_runner(site):
    commit = site.push(1)
    site.github.faults["issues/create-comment"] = [Fault(502)]

    assert not is_admitted(site, site.write_comment("/bot help"))
    assert not is_admitted(site, site.write_comment("/bot rnu"))
    assert not is_admitted(site, site.write_comment("/bot kill", by="stranger"))
    # If these were admitted, they would cancel a run in progress.
    assert not is_admitted(site, site.write_comment("/bot reuse-pipeline"))
    assert not is_admitted(site, site.write_comment("/bot run --failed --commit 0000000"))
    assert not is_admitted(site, site.write_comment("I ran /bot run"))

    assert len(site.replies()) == 5
    assert site.statuses(commit) == {}


def test_the_act_job_runs_a_command_once_and_remembers_its_pass(site):
    site.push(1)
    run_event = site.write_comment("/bot run")
    assert is_admitted(site, run_event)
    assert site.replies() == []

    assert act(site, run_event) == 0
    assert act(site, run_event) == 0

    [reply] = site.replies()
    assert reply.startswith("**SUCCESS")
    assert site.project.started() == site.test_ids

    later_commit = site.push(1)
    reuse_event = site.write_comment("/bot reuse-pipeline", by="maintain")
    assert is_admitted(site, reuse_event)
    assert act(site, reuse_event) == 0
    assert site.statuses(later_commit)["ci-run"] == "success"


def test_a_cancelled_job_leaves_no_status_pending(site):
    commit = site.push_waiting_test()
    process, _ = start_job(site, "act", site.write_comment("/bot run"))
    site.until_test_waits()

    process.send_signal(signal.SIGTERM)

    assert process.wait(60) == 128 + signal.SIGTERM
    assert site.final_reply(0).startswith("**ABORTED")
    assert site.statuses(commit) == {"ci-run/run": "error"}
    assert site.project.survivors() == []


def test_the_next_job_finishes_the_reply_of_a_job_that_was_killed(site):
    commit = site.push_waiting_test()
    process, _ = start_job(site, "act", site.write_comment("/bot run"))
    site.until_test_waits()
    process.kill()
    eventually(lambda: not site.project.survivors())

    assert act(site, site.write_comment("/bot kill")) == 0

    assert site.final_reply(0).startswith("**ABORTED")
    assert site.statuses(commit) == {"ci-run/run": "error"}


def test_the_job_of_the_later_of_two_commands_carries_out_both_in_order(site):
    commit = site.push(1)
    earlier = site.write_comment(SKIP_COMMAND, by="maintain")
    # A copy of the marker on the bot's replies must not make the command look answered.
    site.write_comment(f"<!-- ci-run forged {earlier['comment']['id']} -->", by="stranger")
    later = site.write_comment("/bot kill")
    assert is_admitted(site, later)
    assert not is_admitted(site, earlier)

    assert act_on_new_machine(site, later) == 0
    assert act_on_new_machine(site, earlier) == 0

    skip_reply, kill_reply = site.replies()
    assert "skipped by" in skip_reply
    assert "No run is under way" in kill_reply
    assert site.statuses(commit)["ci-run"] == "success"


def test_a_machine_knows_of_a_failure_and_of_a_used_label_on_another_machine(site):
    site.project.configure(bot={"skip": {"role": "maintain", "label": "untested"}})
    site.push()
    site.push(1)
    assert act(site, site.write_comment("/bot run")) == 0

    # Other machines use up the label, and then see a later commit fail.
    site.repository.label(1, "untested")
    assert act_on_new_machine(site, site.write_comment(SKIP_COMMAND)) == 0
    site.project.configure(suite={"setup": [["false"]]})
    commit = site.push(1)
    assert act_on_new_machine(site, site.write_comment("/bot run")) == 1

    assert act(site, site.write_comment("/bot reuse-pipeline", by="maintain")) == 2
    assert act(site, site.write_comment(SKIP_COMMAND)) == 2

    reuse_reply, skip_reply = site.replies()[-2:]
    assert "failed, so there is nothing to reuse" in reuse_reply
    assert "applied anew" in skip_reply
    assert site.statuses(commit)["ci-run"] == "failure"


def test_a_merge_group_gets_the_required_status(site):
    assert "merge_group" in TRIGGERS
    assert "merge_group" in JOBS["admit"]["if"]
    site.push(1)
    event = site.repository.enqueue(1)

    assert is_admitted(site, event)
    assert act(site, event) == 0

    assert site.statuses(event["merge_group"]["head_sha"])["ci-run"] == "success"
    assert site.project.started() == site.test_ids
