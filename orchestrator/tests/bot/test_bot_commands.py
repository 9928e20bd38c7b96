"""The bot's commands, from a webhook to the replies and statuses on the stand-in GitHub."""

import re
import shlex
from pathlib import Path

from scratch import eventually

GREEN = {"ci-run": "success", "ci-run/run": "success"}


def test_a_run_has_one_reply_and_its_pass_can_be_reused(site):
    first = site.push(1)
    site.serve()
    assert "nothing to reuse" in site.ask("/bot reuse-pipeline", by="maintain")

    reply = site.ask("/bot run\r\n\r\nThanks!")

    assert reply.startswith("**SUCCESS") and first in reply and "Partly" not in reply
    assert site.statuses(first) == GREEN
    assert site.repository.statuses[0]["state"] == "pending"
    assert site.project.started() == site.ids and len(site.replies()) == 2

    second = site.push(1)
    reply = site.ask("/bot reuse-pipeline", by="maintain")
    assert first in reply and second in reply and "maintain" in reply
    assert site.statuses(second) == GREEN and site.project.started() == site.ids


def test_a_failure_says_what_failed_and_how_to_repeat_it(site):
    project = site.project
    project.write("tests/test_b.py", "def test_red(): assert 6 * 7 == 43, 'logits differ'\n")
    commit = site.push(1)
    site.serve()

    reply = site.ask("/bot run --disable-fail-fast")

    assert reply.startswith("**FAILURE") and "test_b.py::test_red" in reply and "logits differ" in reply
    assert site.statuses(commit)["ci-run"] == "failure"
    assert "nothing to reuse" in site.ask("/bot reuse-pipeline", by="maintain")
    [repro] = re.findall(r"^ci-run (repro .*)$", reply, re.M)
    assert "logits differ" in project.call(*shlex.split(repro), code=1).text

    project.write("tests/test_b.py", "def test_red(): pass\n")
    fixed, before = site.push(1), len(project.started())
    reply = site.ask("/bot run --failed")
    assert reply.startswith("**SUCCESS") and "Partly tested" in reply
    assert project.started()[before:] == ["test_b.py::test_red"]
    assert "ci-run" not in site.statuses(fixed)


def test_no_pass_is_reused_after_a_whole_run_that_did_not_pass(site):
    project = site.project
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    site.push(1)
    site.serve()
    assert site.ask("/bot run").startswith("**SUCCESS")

    def is_refused(commit, why):
        reply = site.ask("/bot reuse-pipeline", by="maintain")
        return why in reply and site.statuses(commit).get("ci-run") != "success"

    project.write("ci-run.yml", "stagse: {}\n")
    commit = site.push(1)
    assert "stagse" in site.ask("/bot run") and is_refused(commit, "stagse")

    project.configure(stage={"gpu": "B200"})
    commit = site.push(1)
    assert "The machine was at fault" in site.ask("/bot run") and is_refused(commit, "failed")

    project.configure(suite={"setup": [["false"]]})
    commit = site.push(1)
    site.ask("/bot skip --comment docs", by="maintain")
    assert site.ask("/bot run").startswith("**FAILURE") and is_refused(commit, "failed")

    project.configure()
    commit = site.push_waiting()
    site.say("/bot run")
    site.until_waiting()
    site.ask("/bot kill")
    assert is_refused(commit, "has not finished")


def test_a_run_of_one_test_or_on_missing_gpus_does_not_count(site):
    site.project.configure(stage={"gpu": "B200"}, missing_gpus="run")
    site.project.env["CUDA_VISIBLE_DEVICES"] = ""
    site.push()
    commit = site.push(1)
    site.serve()

    assert "Partly tested" in site.ask(f"/bot run --test “{site.ids[1]}”")
    assert site.project.started() == site.ids[1:]
    assert "missing or simulated GPUs" in site.ask("/bot run")
    assert site.statuses(commit) == {"ci-run/run": "success"}
    assert "nothing to reuse" in site.ask("/bot reuse-pipeline", by="maintain")


def test_a_machine_s_fault_is_not_the_change_s(site):
    site.project.configure(stage={"gpu": "B200"})
    site.project.env["CUDA_VISIBLE_DEVICES"] = ""
    commit = site.push(1)
    site.serve()

    assert "The machine was at fault" in site.ask("/bot run")
    assert site.statuses(commit) == {"ci-run/run": "error"}


def test_a_rerun_aborts_the_earlier_run_and_kill_stops_it(site):
    commit = site.push_waiting()
    site.serve()
    site.say("/bot run")
    first = site.until_waiting()
    eventually(site.replies)

    site.say("/bot run")
    second = site.until_waiting(times=2)
    assert site.answer(0).startswith("**ABORTED") and not Path(f"/proc/{first}").exists()
    assert site.statuses(commit) == {"ci-run/run": "pending"}

    assert "is stopped" in site.ask("/bot kill")
    assert site.answer(1).startswith("**ABORTED")
    eventually(lambda: not Path(f"/proc/{second}").exists())
    assert site.statuses(commit) == {"ci-run/run": "error"}
    assert "No run is under way" in site.ask("/bot kill")


def test_skip_records_who_and_why(site):
    commit = site.push(1)
    site.serve()
    assert "--comment" in site.ask("/bot skip", by="maintain")
    assert "the role maintain" in site.ask("/bot skip --comment docs")
    assert site.statuses(commit) == {}

    reply = site.ask(f"/bot skip --comment “it’s only docs 🎉 {'really ' * 30}”", by="maintain")

    assert "maintain" in reply and "only docs" in reply and "No commit of this pull request has been tested" in reply
    assert site.statuses(commit) == GREEN and site.project.started() == []
    assert "skipped by maintain: it's only docs" in site.repository.statuses[-1]["description"]


def test_help_typos_and_debug_are_answered(site):
    commit = site.push(1)
    site.serve()

    assert "reuse-pipeline" in site.ask("/bot help")
    assert "--disable-fail-fast" in site.ask("/bot run --disable-fail-fats")
    assert "Unit" in site.ask("/bot run --stage-list Uint")
    assert "ci-run pipeline --debug --stage-list Unit-1" in site.ask("/bot run --debug --stage-list Unit")
    assert site.statuses(commit) == {}


def test_ids_and_output_stay_text_and_within_the_limit(site):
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

    assert reply.startswith("**FAILURE") and "@team" in reply and "/bot run" in reply
    prose = re.sub(r"(?ms)^(`{3,})text\n.*?\n\1$", "", reply)
    prose = re.sub(r"(`+) .*? \1(?!`)", "", prose)
    assert not re.search("@team|example.com|<img|#1|/bot|`", prose)
