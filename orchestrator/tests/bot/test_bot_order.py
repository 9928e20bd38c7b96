"""The bot keeps commands in the order in which they were written, when deliveries come out of order or never."""

from bot_site import SKIP_COMMAND


def test_a_delivery_makes_the_bot_carry_out_earlier_undelivered_commands_first(site):
    commit = site.push_waiting_test()
    site.serve()
    undelivered_run = site.write_comment("/bot run")

    site.send("/bot kill")

    assert "is stopped" in site.final_reply(1)
    assert site.final_reply(0).startswith("**ABORTED")
    assert site.deliver(undelivered_run) == 202
    assert site.statuses(commit) == {"ci-run/run": "error"}
    assert len(site.replies()) == 2


def test_a_command_that_is_delivered_late_does_not_undo_a_newer_one(site):
    commit = site.push_waiting_test()
    site.serve()
    late_events = [site.write_unlisted_comment(text, by="admin") for text in ("/bot run", SKIP_COMMAND, "/bot kill")]
    site.send("/bot run")
    site.until_test_waits()

    for event in late_events:
        site.deliver(event)

    assert "delivered late" in site.final_reply(1)
    assert "delivered late" in site.final_reply(2)
    assert "No run is under way" in site.final_reply(3)
    assert site.statuses(commit) == {"ci-run/run": "pending"}
    site.release_waiting_test()
    assert site.final_reply(0).startswith("**SUCCESS")


def test_the_bot_catches_up_on_commands_that_were_written_while_it_was_down(site):
    commit = site.push(1)
    site.push(2)
    site.push(3)
    site.github.page_size = 2
    # The bot must ignore a command from before its first start, an edited comment, and a comment on an issue.
    site.write_comment(SKIP_COMMAND, by="admin", pr=2)
    site.serve()
    site.stop()
    edited = site.write_comment("Looks good", by="admin", pr=3)
    site.repository.issues_update_comment(edited["comment"]["id"], SKIP_COMMAND)
    site.write_comment("/bot help", pr=50)
    # It must answer these two.
    site.write_comment("/bot help")
    site.write_comment(SKIP_COMMAND, by="admin")

    site.serve()

    assert "reuse-pipeline" in site.final_reply(0)
    assert "skipped by" in site.final_reply(1)
    assert site.statuses(commit)["ci-run"] == "success"
    assert len(site.replies()) == 2
    for number in 2, 3, 50:
        assert site.replies(number) == []
