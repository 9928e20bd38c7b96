"""The bot's policy: who may run which commit, and which branch's project file decides that."""

from bot_site import GREEN, SKIP_COMMAND

# A policy that would let anyone run and skip, and that renames the required status.
LAX_POLICY = {"role": "read", "skip": {}, "status": "other"}


def test_a_user_without_the_role_gets_one_refusal_and_starts_nothing(site):
    commit = site.push(1)
    site.serve()

    assert "need the role write" in site.ask("/bot run", by="stranger")
    site.send("/bot skip --comment please", by="stranger")

    assert site.statuses(commit) == {}
    assert len(site.replies()) == 1
    assert site.project.started() == []


def test_a_commit_that_is_pushed_after_the_comment_is_neither_run_nor_skipped(site):
    reviewed_commit = site.push(1)
    commands = ["/bot run", f"/bot run --commit {reviewed_commit}", SKIP_COMMAND]
    events = [site.write_comment(command, by="admin") for command in commands]
    later_commit = site.push(1)
    site.serve()

    for index, event in enumerate(events):
        site.deliver(event)
        assert later_commit in site.final_reply(index)

    assert site.statuses(later_commit) == {}
    assert site.repository.statuses == []
    assert site.project.started() == []


def test_a_queued_run_keeps_the_commit_that_was_approved(site):
    # The run of pull request 1 keeps that of pull request 2 in the queue.
    site.push_waiting_test()
    site.serve()
    site.send("/bot run")
    site.until_test_waits()
    approved_commit = site.push(2)
    site.send("/bot run", pr=2)
    assert site.statuses(approved_commit) == {"ci-run/run": "pending"}

    site.project.passing(1, "test_later.py")
    later_commit = site.push(2)
    assert site.repository.pulls[2]["head"]["sha"] == later_commit
    site.release_waiting_test()

    assert site.final_reply(0, pr=2).startswith("**SUCCESS")
    assert site.statuses(later_commit) == {}
    assert not any("later" in test for test in site.project.started())


def test_a_fork_needs_a_wrapper_on_the_default_branch_and_its_full_commit_in_the_command(site):
    project = site.project
    project.configure(bot={"wrapper": ["env", "WRAPPED=yes"]})
    project.write("tests/test_b.py", "import os\nassert os.environ['WRAPPED']\ndef test_wrapped(): pass\n")
    commit = site.push(1, fork=True)
    site.serve()

    # So far only the fork's own project file has the wrapper.
    assert "`bot.wrapper`" in site.ask(f"/bot run --commit {commit}")

    site.push()
    assert f"/bot run --commit {commit}" in site.ask("/bot run")
    assert "in full" in site.ask(f"/bot run --commit {commit[:12]}")
    assert project.started() == []

    assert site.ask(f"/bot run --commit {commit}").startswith("**SUCCESS")
    assert "test_b.py::test_wrapped" in project.started()


def test_a_gated_stage_needs_a_role_or_a_label_and_a_label_approves_one_commit(site):
    stages = {"Unit": {}, "Wide": {"gpu": "B200", "gpus": 2, "on_demand": True}, "Late": {"when": "post_merge"}}
    site.project.configure(stages=stages, bot={"multi_gpu": {"role": "admin"}, "post_merge": {"label": "late"}})
    site.github.page_size = 2
    site.push()
    site.push(1)
    site.serve()
    assert "the role admin" in site.ask('/bot run --stage-list "W*"', by="maintain")
    assert "the label" in site.ask("/bot run --extra-stage Late-1", by="admin")

    for label in "bug", "docs", "late":
        site.repository.label(1, label)
    assert site.ask("/bot run --stage-list Late-1").startswith("**SUCCESS")

    site.push(1)
    assert "applied anew" in site.ask("/bot run --stage-list Late-1")
    assert site.project.started() == site.test_ids


def test_a_pull_request_changes_neither_the_policy_nor_the_required_stages(site):
    site.project.configure(stages={"Unit": {}, "Slow": {}})
    site.push()
    site.project.configure(bot=LAX_POLICY)
    commit = site.push(1)
    site.serve()

    assert "need the role write" in site.ask("/bot run", by="read")
    assert "the role maintain" in site.ask("/bot skip --comment mine")
    reply = site.ask("/bot run")

    assert "Partly tested" in reply
    assert "Slow-1" in reply
    assert site.statuses(commit) == {"ci-run/run": "success"}


def test_another_base_branch_never_sets_the_policy_and_sets_the_required_stages_only_if_protected(site):
    site.project.configure(stages={"Unit": {}, "Slow": {}})
    site.push()
    site.project.configure(bot=LAX_POLICY)
    site.repository.push_branch("release/1")
    commit = site.push(1)
    site.repository.pulls[1]["base"]["ref"] = "release/1"
    site.serve()

    assert "Slow-1" in site.ask("/bot run")
    assert site.statuses(commit) == {"ci-run/run": "success"}

    site.repository.protected.add("release/1")
    assert "need the role write" in site.ask("/bot run", by="read")
    assert "the role maintain" in site.ask("/bot skip --comment mine")
    assert "Partly" not in site.ask("/bot run")
    assert site.statuses(commit) == GREEN


def test_a_policy_given_with_config_overrides_that_of_the_default_branch(site):
    commit = site.push(1)
    policy = site.project.new_folder() / "policy.yml"
    policy.write_bytes(b"\xef\xbb\xbfversion: 1\r\nbot:\r\n  status: gpu\r\n  skip: {role: write}\r\n")
    site.serve("--config", policy)

    site.ask(SKIP_COMMAND)

    assert site.statuses(commit) == {"gpu": "success", "gpu/run": "success"}
