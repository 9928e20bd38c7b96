"""Deliveries that come out of order, or never."""

SKIP = "/bot skip --comment docs"


def test_a_delivery_brings_in_the_earlier_commands_first(site):
    commit = site.push_waiting()
    site.serve()
    run = site.written("/bot run")

    site.say("/bot kill")

    assert "is stopped" in site.answer(1) and site.answer(0).startswith("**ABORTED")
    assert site.deliver(run) == 202
    assert site.statuses(commit) == {"ci-run/run": "error"} and len(site.replies()) == 2


def test_a_late_command_undoes_no_later_one(site):
    commit = site.push_waiting()
    site.serve()
    late = [site.unlisted(text, by="admin") for text in ("/bot run", SKIP, "/bot kill")]
    site.say("/bot run")
    site.until_waiting()

    for event in late:
        site.deliver(event)

    assert "delivered late" in site.answer(1) and "delivered late" in site.answer(2)
    assert "No run is under way" in site.answer(3)
    assert site.statuses(commit) == {"ci-run/run": "pending"}
    site.let_go()
    assert site.answer(0).startswith("**SUCCESS")


def test_serve_catches_up_on_what_was_written_while_it_was_down(site):
    commits = {pr: site.push(pr) for pr in (1, 2, 3)}
    site.github.page_size = 2
    site.written(SKIP, by="admin", pr=2)
    site.serve()
    site.stop()
    edited = site.written("Looks good", by="admin", pr=3)
    site.repository.issues_update_comment(edited["comment"]["id"], SKIP)
    site.written("/bot help", pr=50)
    site.written("/bot help")
    site.written(SKIP, by="admin")

    site.serve()

    assert "reuse-pipeline" in site.answer(0) and "skipped by" in site.answer(1)
    assert site.statuses(commits[1])["ci-run"] == "success"
    assert len(site.replies()) == 2 and site.replies(2) == site.replies(3) == site.replies(50) == []
