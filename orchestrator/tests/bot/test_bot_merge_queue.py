"""The bot and GitHub's merge queue: the required status of the commit of each merge group."""

from scratch import eventually


def group_statuses(site, group_event):
    return site.statuses(group_event["merge_group"]["head_sha"])


def test_a_merge_group_is_tested_separately_from_its_pull_request(site):
    commit = site.push(1)
    site.serve()
    site.project.configure(stages={"Renamed": {}})
    group = site.repository.enqueue(1)

    assert site.deliver(group) == 202

    assert site.final_reply(0).startswith("**SUCCESS** in the merge queue")
    assert site.project.started() == site.test_ids
    assert group_statuses(site, group)["ci-run"] == "success"
    assert site.statuses(commit) == {}
    assert "nothing to reuse" in site.ask("/bot reuse-pipeline", by="maintain")


def test_a_merge_group_that_cannot_pass_gets_a_red_status(site):
    site.project.env["CUDA_VISIBLE_DEVICES"] = ""
    site.serve()

    def required_status(pr, **settings):
        site.project.configure(**settings)
        site.push(pr)
        group = site.repository.enqueue(pr)
        site.deliver(group)
        site.final_reply(0, pr)
        return group_statuses(site, group)["ci-run"]

    assert required_status(1, stagse={}) == "error"
    assert required_status(2, suite={"setup": [["false"]]}) == "failure"
    assert required_status(3, stage={"gpu": "B200"}, missing_gpus="run") == "error"


def test_a_group_queued_while_the_bot_was_down_is_run_and_stops_when_it_is_dequeued(site):
    site.push_waiting_test()
    site.push(2)
    # A person can push a branch with the name of a merge group, which the bot must not take for one.
    imitation = site.repository.enqueue(2, actor="write")
    group = site.repository.enqueue(1)

    site.serve()

    site.until_test_waits()
    eventually(site.replies)
    assert "No run is under way" in site.ask("/bot kill")

    site.deliver({**group, "action": "destroyed", "reason": "dequeued"})

    assert site.final_reply(0).startswith("**ABORTED")
    assert group_statuses(site, group)["ci-run"] == "error"
    assert group_statuses(site, imitation) == {}
