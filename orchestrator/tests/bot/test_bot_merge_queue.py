"""The required status of the commits that a merge queue makes."""

from scratch import eventually


def required_status(site, event):
    return site.statuses(event["merge_group"]["head_sha"]).get("ci-run")


def test_a_group_is_tested_apart_from_its_pull_request(site):
    commit = site.push(1)
    site.serve()
    site.project.configure(stages={"Renamed": {}})
    group = site.repository.enqueue(1)

    assert site.deliver(group) == 202

    assert site.answer(0).startswith("**SUCCESS** in the merge queue") and site.project.started() == site.ids
    assert required_status(site, group) == "success" and site.statuses(commit) == {}
    assert "nothing to reuse" in site.ask("/bot reuse-pipeline", by="maintain")


def test_a_group_that_cannot_pass_is_red(site):
    project = site.project
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    site.serve()
    settings = [{"stagse": {}}, {"suite": {"setup": [["false"]]}}, {"stage": {"gpu": "B200"}, "missing_gpus": "run"}]
    states = []
    for pr, keys in enumerate(settings, 1):
        project.configure(**keys)
        site.push(pr)
        group = site.repository.enqueue(pr)
        site.deliver(group)
        site.answer(0, pr)
        states.append(required_status(site, group))

    assert states == ["error", "failure", "error"]


def test_a_missed_group_is_found_and_a_dropped_one_stops(site):
    site.push_waiting()
    site.push(2)
    imitation = site.repository.enqueue(2, actor="write")
    group = site.repository.enqueue(1)

    site.serve()

    site.until_waiting()
    eventually(site.replies)
    assert "No run is under way" in site.ask("/bot kill")
    site.deliver({**group, "action": "destroyed", "reason": "dequeued"})
    assert site.answer(0).startswith("**ABORTED") and required_status(site, group) == "error"
    assert site.statuses(imitation["merge_group"]["head_sha"]) == {}
