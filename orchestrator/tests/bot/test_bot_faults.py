"""Deliveries that must start nothing, a GitHub that misbehaves, and a bot that dies."""

import time
from contextlib import suppress
from pathlib import Path

import pytest
from pull_requests import NAME, Fault
from scratch import eventually

SKIP = "/bot skip --comment docs"


def test_only_a_person_s_new_signed_command_is_taken(site):
    commit = site.push(1)
    site.serve()
    event = site.unlisted(SKIP, by="admin")
    body = site.github.payload(event)
    assert site.request("GET", "/health") == 200

    assert site.post(body, secret="another") == 401
    assert site.request("POST", "/webhook", body, {"X-GitHub-Event": "issue_comment"}) == 401
    assert site.post(body[:-9]) == 400
    # The refusal may close the connection while the body is still being sent.
    with suppress(ConnectionError):
        assert site.post(body + b" " * (2 << 20)) == 413
    ignored = [
        {**event, "action": "edited", "changes": {"body": {"from": "Hello"}}},
        {**event, "issue": {"number": 1, "user": {}}},
        {**event, "repository": {"full_name": "example/other"}},
        site.written(SKIP, by="ci-run[bot]"),
        *(site.written(text, by="admin") for text in (f"> {SKIP}", f"```\n{SKIP}\n```", f"Try\n{SKIP}")),
    ]
    assert {site.deliver(one) for one in ignored} == {200}
    assert site.statuses(commit) == {}

    assert site.post(body) == 202
    assert site.statuses(commit)["ci-run"] == "success"


def test_a_redelivery_starts_nothing_even_after_a_restart(site):
    commit = site.push(1)
    site.serve()
    event = site.written("/bot run")
    assert [site.deliver(event), site.deliver(event)] == [202, 202]
    site.answer(0)
    site.stop()

    site.serve()
    assert site.deliver(event) == 202

    assert site.statuses(commit)["ci-run"] == "success"
    assert len(site.replies()) == 1 and site.project.started() == site.ids


def test_after_sigkill_every_accepted_command_is_done(site):
    commit = site.push_waiting()
    site.push(2)
    site.serve()
    site.say("/bot run")
    first = site.until_waiting()
    eventually(site.replies)
    site.github.faults["repos/get-collaborator-permission-level"] = [Fault(429, {"Retry-After": "600"})]
    site.say("/bot help", pr=2)
    eventually(lambda: not site.github.faults["repos/get-collaborator-permission-level"])

    site.bot.kill()
    site.bot.wait()
    site.serve()
    site.until_waiting(times=2)
    eventually(lambda: not Path(f"/proc/{first}").exists())
    site.let_go()

    assert site.answer(0).startswith("**SUCCESS") and len(site.replies()) == 1
    assert "reuse-pipeline" in site.answer(0, pr=2)
    assert site.statuses(commit) == {"ci-run": "success", "ci-run/run": "success"}
    site.bot.terminate()
    eventually(lambda: not site.project.survivors())


def test_rate_limits_are_waited_out_and_server_errors_retried(site):
    commit, github = site.push(1), site.github
    site.serve()
    github.page_size, reset = 2, int(time.time()) + 2
    for _ in range(4):
        site.written("Looks good")
    github.faults = {
        "pulls/get": [Fault(403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(reset)})],
        "repos/list-activities": [Fault(429, {"Retry-After": "1"})],
        "issues/create-comment": [Fault(502, is_done=True)],
        "repos/create-commit-status": [Fault(500), Fault(503)],
    }

    site.ask(SKIP, by="admin")

    assert site.statuses(commit)["ci-run"] == "success" and len(site.replies()) == 1
    pulls, pushes = ([at for name, at in github.calls if name == one] for one in ("pulls/get", "repos/list-activities"))
    assert pulls[1] >= reset and pushes[1] - pushes[0] >= 1


def test_a_deleted_reply_is_made_again(site):
    site.push_waiting()
    site.serve()
    site.say("/bot run")
    eventually(lambda: "**RUNNING" in "".join(site.replies()))
    site.repository.comments[1].clear()
    site.let_go()

    assert site.answer(0).startswith("**SUCCESS")


def test_kill_works_while_the_default_branch_is_broken(site):
    site.push_waiting()
    site.serve()
    site.say("/bot run")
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
def test_the_stand_in_refuses_what_the_description_does_not_allow(site, method, route, body):
    site.address = site.github.url.removeprefix("http://")

    assert site.request(method, f"/repos/{NAME}/{route}", body) == 400
    assert "Mismatch" in site.github.violations.pop()
