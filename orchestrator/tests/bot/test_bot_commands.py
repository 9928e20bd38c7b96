"""Each `/bot` command, from the webhook's delivery to the replies and commit statuses on the stand-in GitHub."""

import re
import shlex

from bot_site import GREEN, SKIP_COMMAND
from processes import process_exists
from scratch import eventually


def ask_to_reuse(site):
    return site.ask("/bot reuse-pipeline", by="maintain")


def test_a_run_has_one_reply_and_its_pass_can_be_reused(site):
    first_commit = site.push(1)
    site.serve()
    assert "nothing to reuse" in ask_to_reuse(site)

    reply = site.ask("/bot run\r\n\r\nThanks!")

    assert reply.startswith("**SUCCESS")
    assert first_commit in reply
    assert "Partly" not in reply
    assert site.statuses(first_commit) == GREEN
    assert site.repository.statuses[0]["state"] == "pending"
    assert site.project.started() == site.test_ids
    assert len(site.replies()) == 2

    second_commit = site.push(1)
    reply = ask_to_reuse(site)

    assert first_commit in reply
    assert second_commit in reply
    assert "maintain" in reply
    assert site.statuses(second_commit) == GREEN
    assert site.project.started() == site.test_ids


def test_the_reply_to_a_failure_says_what_failed_and_how_to_repeat_it(site):
    project = site.project
    project.write("tests/test_b.py", "def test_red(): assert 6 * 7 == 43, 'logits differ'\n")
    commit = site.push(1)
    site.serve()

    reply = site.ask("/bot run --disable-fail-fast")

    assert reply.startswith("**FAILURE")
    assert "test_b.py::test_red" in reply
    assert "logits differ" in reply
    assert site.statuses(commit)["ci-run"] == "failure"
    assert "nothing to reuse" in ask_to_reuse(site)
    [repro_command] = re.findall(r"^ci-run (repro .*)$", reply, re.M)
    assert "logits differ" in project.call(*shlex.split(repro_command), code=1).text

    # After a fix, `--failed` runs only that test, which is not enough for the required status.
    project.write("tests/test_b.py", "def test_red(): pass\n")
    fixed_commit = site.push(1)
    starts_before = len(project.started())

    reply = site.ask("/bot run --failed")

    assert reply.startswith("**SUCCESS")
    assert "Partly tested" in reply
    assert project.started()[starts_before:] == ["test_b.py::test_red"]
    assert "ci-run" not in site.statuses(fixed_commit)


def test_no_pass_is_reused_after_a_later_full_run_that_did_not_pass(site):
    project = site.project
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    site.push(1)
    site.serve()
    assert site.ask("/bot run").startswith("**SUCCESS")

    def assert_reuse_is_refused(commit, reason):
        assert reason in ask_to_reuse(site)
        assert site.statuses(commit).get("ci-run") != "success"

    # The project file is invalid.
    project.write("ci-run.yml", "stagse: {}\n")
    commit = site.push(1)
    assert "stagse" in site.ask("/bot run")
    assert_reuse_is_refused(commit, "stagse")

    # The machine lacks the GPU.
    project.configure(stage={"gpu": "B200"})
    commit = site.push(1)
    assert "The machine was at fault" in site.ask("/bot run")
    assert_reuse_is_refused(commit, "failed")

    # A commit that was skipped is run after all, and fails.
    project.configure(suite={"setup": [["false"]]})
    commit = site.push(1)
    site.ask(SKIP_COMMAND, by="maintain")
    assert site.ask("/bot run").startswith("**FAILURE")
    assert_reuse_is_refused(commit, "failed")

    # The run is killed.
    project.configure()
    commit = site.push_waiting_test()
    site.send("/bot run")
    site.until_test_waits()
    site.ask("/bot kill")
    assert_reuse_is_refused(commit, "has not finished")


def test_a_run_of_one_test_or_without_its_gpus_does_not_set_the_required_status(site):
    site.project.configure(stage={"gpu": "B200"}, missing_gpus="run")
    site.project.env["CUDA_VISIBLE_DEVICES"] = ""
    site.push()
    commit = site.push(1)
    site.serve()
    test = site.test_ids[1]

    assert "Partly tested" in site.ask(f"/bot run --test “{test}”")
    assert site.project.started() == [test]
    assert "missing or simulated GPUs" in site.ask("/bot run")
    assert site.statuses(commit) == {"ci-run/run": "success"}
    assert "nothing to reuse" in ask_to_reuse(site)


def test_a_machine_fault_is_not_blamed_on_the_change(site):
    site.project.configure(stage={"gpu": "B200"})
    site.project.env["CUDA_VISIBLE_DEVICES"] = ""
    commit = site.push(1)
    site.serve()

    assert "The machine was at fault" in site.ask("/bot run")
    assert site.statuses(commit) == {"ci-run/run": "error"}


def test_a_new_run_aborts_the_earlier_one_and_kill_stops_the_new_one(site):
    commit = site.push_waiting_test()
    site.serve()
    site.send("/bot run")
    first_pid = site.until_test_waits()
    eventually(site.replies)

    site.send("/bot run")

    second_pid = site.until_test_waits(times=2)
    assert site.final_reply(0).startswith("**ABORTED")
    assert not process_exists(first_pid)
    assert site.statuses(commit) == {"ci-run/run": "pending"}

    assert "is stopped" in site.ask("/bot kill")

    assert site.final_reply(1).startswith("**ABORTED")
    eventually(lambda: not process_exists(second_pid))
    assert site.statuses(commit) == {"ci-run/run": "error"}
    assert "No run is under way" in site.ask("/bot kill")


def test_skip_records_who_skipped_and_why(site):
    commit = site.push(1)
    site.serve()
    assert "--comment" in site.ask("/bot skip", by="maintain")
    assert "the role maintain" in site.ask(SKIP_COMMAND)
    assert site.statuses(commit) == {}

    # GitHub refuses a status whose description is this long, or has an emoji.
    reason = "it’s only docs 🎉 " + "really " * 30
    reply = site.ask(f"/bot skip --comment “{reason}”", by="maintain")

    assert "maintain" in reply
    assert "only docs" in reply
    assert "No commit of this pull request has been tested" in reply
    assert site.statuses(commit) == GREEN
    assert site.project.started() == []
    assert "skipped by maintain: it's only docs" in site.repository.statuses[-1]["description"]


def test_help_typos_and_debug_get_a_reply_and_no_status(site):
    commit = site.push(1)
    site.serve()

    assert "reuse-pipeline" in site.ask("/bot help")
    assert "--disable-fail-fast" in site.ask("/bot run --disable-fail-fats")
    assert "Unit" in site.ask("/bot run --stage-list Uint")
    assert "ci-run pipeline --debug --stage-list Unit-1" in site.ask("/bot run --debug --stage-list Unit")
    assert site.statuses(commit) == {}


def test_ids_and_output_in_a_reply_are_quoted_as_code_and_fit_githubs_size_limit(site):
    tests = """
        import pytest

        @pytest.mark.parametrize("n", range(80), ids=lambda n: f"{n}` @team [x](http://example.com) <img> | #1")
        def test_red(n):
            pytest.fail("```\\n/bot skip @team <img>\\n" + "long " * 400, pytrace=False)
    """
    site.project.write("tests/test_b.py", tests)
    site.push(1)
    site.serve()

    reply = site.ask("/bot run --disable-fail-fast")

    assert reply.startswith("**FAILURE")
    assert "@team" in reply
    assert "/bot run" in reply
    without_code_blocks = re.sub(r"(?ms)^(`{3,})text\n.*?\n\1$", "", reply)
    prose = re.sub(r"(`+) .*? \1(?!`)", "", without_code_blocks)
    assert not re.search("@team|example.com|<img|#1|/bot|`", prose)
