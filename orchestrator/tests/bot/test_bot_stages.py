"""The bot with stages that run only if their paths change, and with stages that are allowed to fail."""

from bot_site import GREEN
from script_stages import configure_script_stages, only_for


def test_a_change_that_needs_no_stage_passes_and_cannot_be_reused_for_one_that_does(site):
    configure_script_stages(site.project, {"Kernels": only_for("kernels"), "Red": only_for("api")})
    site.push()
    site.project.write("README.md", "")
    docs_commit = site.push(1)
    site.serve()

    reply = site.ask("/bot run")
    assert "nothing under their paths changed: ` Kernels-1 `, ` Red-1 `" in reply
    assert site.statuses(docs_commit) == GREEN

    site.project.write("test-db/kernels.yml", site.project.read("test-db/kernels.yml") + "\n")
    list_commit = site.push(1)
    assert "This commit needs ` Kernels-1 `" in site.ask("/bot reuse-pipeline", by="maintain")
    assert "| ` Kernels-1 ` | passed" in site.ask("/bot run")
    assert site.statuses(list_commit) == GREEN

    group = site.repository.enqueue(1)
    reply_index = len(site.replies())
    site.deliver(group)
    assert "changed: ` Red-1 `" in site.final_reply(reply_index)
    assert site.statuses(group["merge_group"]["head_sha"])["ci-run"] == "success"


def test_a_stage_may_fail_only_if_the_base_branch_says_so(site):
    configure_script_stages(site.project, {"Red": {}})
    site.push()
    stages = {"Red": {"allow_failure": True}, "Degraded": {"allow_failure": True, "gpu": "NoSuchGpu"}, "Green": {}}
    configure_script_stages(site.project, stages, missing_gpus="run")
    commit = site.push(1)
    site.serve()

    site.ask("/bot run")
    assert site.statuses(commit)["ci-run"] == "failure"

    site.push()
    assert "**failed**, allowed to fail" in site.ask("/bot run")
    assert site.statuses(commit) == GREEN


def test_affected_reuses_the_passes_of_an_earlier_commit_and_gives_the_time_saved(site):
    site.push(1)
    site.serve()
    assert site.ask("/bot run --affected").startswith("**SUCCESS")

    site.project.write("README.md", "")
    commit = site.push(1)
    reply = site.ask("/bot run --affected")

    assert "--affected reused 2 tests, which saved" in reply
    assert site.statuses(commit) == GREEN
    assert site.project.started() == site.test_ids
