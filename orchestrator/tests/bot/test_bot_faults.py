"""The bot when things go wrong: deliveries that must start nothing, a GitHub that misbehaves, and its own death."""

import time
from contextlib import suppress

import pytest
from bot_site import GREEN, SKIP_COMMAND
from github.repository import NAME
from github.server import Fault
from processes import process_exists
from scratch import eventually


def call_times(github, operation):
    return [when for name, when in github.calls if name == operation]


def test_only_a_new_signed_command_from_a_person_is_accepted(site):
    commit = site.push(1)
    site.serve()
    event = site.write_unlisted_comment(SKIP_COMMAND, by="admin")
    body = site.github.payload(event)
    assert site.request("GET", "/health") == 200

    # A delivery with a wrong signature, with none, with a cut body or with a huge one is refused.
    assert site.post_signed(body, secret="another") == 401
    assert site.request("POST", "/webhook", body, {"X-GitHub-Event": "issue_comment"}) == 401
    assert site.post_signed(body[:-9]) == 400
    # The refusal may close the connection while the body is still being sent.
    with suppress(ConnectionError):
        assert site.post_signed(body + b" " * (2 << 20)) == 413

    ignored_events = {
        "an edit": {**event, "action": "edited", "changes": {"body": {"from": "Hello"}}},
        "not on a pull request": {**event, "issue": {"number": 1, "user": {}}},
        "in another repository": {**event, "repository": {"full_name": "example/other"}},
        "by a bot": site.write_comment(SKIP_COMMAND, by="ci-run[bot]"),
        "in a quotation": site.write_comment(f"> {SKIP_COMMAND}", by="admin"),
        "in a code block": site.write_comment(f"```\n{SKIP_COMMAND}\n```", by="admin"),
        "not on the first line": site.write_comment(f"Try\n{SKIP_COMMAND}", by="admin"),
    }
    for description, ignored_event in ignored_events.items():
        assert site.deliver(ignored_event) == 200, description
    assert site.statuses(commit) == {}

    assert site.post_signed(body) == 202
    assert site.statuses(commit)["ci-run"] == "success"


def test_a_redelivery_starts_nothing_even_after_a_restart(site):
    commit = site.push(1)
    site.serve()
    event = site.write_comment("/bot run")
    assert site.deliver(event) == 202
    assert site.deliver(event) == 202
    site.final_reply(0)
    site.stop()

    site.serve()
    assert site.deliver(event) == 202

    assert site.statuses(commit)["ci-run"] == "success"
    assert len(site.replies()) == 1
    assert site.project.started() == site.test_ids


def test_every_accepted_command_is_carried_out_after_the_bot_is_killed_and_restarted(site):
    # One command is running, and another is held up by a rate limit.
    commit = site.push_waiting_test()
    site.push(2)
    site.serve()
    site.send("/bot run")
    first_pid = site.until_test_waits()
    eventually(site.replies)
    permission_lookup = "repos/get-collaborator-permission-level"
    site.github.faults[permission_lookup] = [Fault(429, {"Retry-After": "600"})]
    site.send("/bot help", pr=2)
    eventually(lambda: not site.github.faults[permission_lookup])

    site.bot.kill()
    site.bot.wait()
    site.serve()
    site.until_test_waits(times=2)
    eventually(lambda: not process_exists(first_pid))
    site.release_waiting_test()

    assert site.final_reply(0).startswith("**SUCCESS")
    assert len(site.replies()) == 1
    assert "reuse-pipeline" in site.final_reply(0, pr=2)
    assert site.statuses(commit) == GREEN
    site.bot.terminate()
    eventually(lambda: not site.project.survivors())


def test_rate_limits_are_waited_out_and_server_errors_are_retried(site):
    github = site.github
    commit = site.push(1)
    site.serve()
    github.page_size = 2
    for _ in range(4):
        site.write_comment("Looks good")
    reset_time = int(time.time()) + 2
    github.faults = {
        "pulls/get": [Fault(403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(reset_time)})],
        "repos/list-activities": [Fault(429, {"Retry-After": "1"})],
        # The comment is created despite the error, so a blind retry would post it twice.
        "issues/create-comment": [Fault(502, is_done=True)],
        "repos/create-commit-status": [Fault(500), Fault(503)],
    }

    site.ask(SKIP_COMMAND, by="admin")

    assert site.statuses(commit)["ci-run"] == "success"
    assert len(site.replies()) == 1
    assert call_times(github, "pulls/get")[1] >= reset_time
    first_try, second_try = call_times(github, "repos/list-activities")[:2]
    assert second_try - first_try >= 1


def test_a_deleted_reply_is_posted_again(site):
    site.push_waiting_test()
    site.serve()
    site.send("/bot run")
    eventually(lambda: "**RUNNING" in "".join(site.replies()))

    site.repository.comments[1].clear()
    site.release_waiting_test()

    assert site.final_reply(0).startswith("**SUCCESS")


def test_an_admin_can_kill_a_run_while_the_default_branch_is_broken(site):
    site.push_waiting_test()
    site.serve()
    site.send("/bot run")
    eventually(site.replies)
    site.project.write("ci-run.yml", "version: 1\nstagse: {}\n")
    site.push()

    assert "stagse" in site.ask("/bot run")
    assert "stagse" in site.ask("/bot kill")
    assert "is stopped" in site.ask("/bot kill", by="admin")


@pytest.mark.parametrize(
    ("method", "route", "body"),
    [
        ("GET", "pull/1", b""),
        ("GET", "activity?branch=main", b""),
        ("POST", "statuses/abc", b'{"state": "aborted"}'),
        ("POST", "issues/1/comments", b'{"body": "", "text": ""}'),
    ],
)
def test_the_stand_in_refuses_what_githubs_openapi_description_does_not_allow(site, method, route, body):
    site.address = site.github.url.removeprefix("http://")

    assert site.request(method, f"/repos/{NAME}/{route}", body) == 400
    assert "Mismatch" in site.github.violations.pop()
