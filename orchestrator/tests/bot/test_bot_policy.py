"""Who may run which commit, and what a pull request's code gets to see."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import scratch
from pull_requests import SECRET, TOKEN

WRAPPER = ["env", "WRAPPED=yes"]


def test_a_stranger_is_told_once_and_starts_nothing(site):
    commit = site.push(1)
    site.serve()

    assert "need the role write" in site.ask("/bot run", by="stranger")
    site.say("/bot skip --comment please", by="stranger")

    assert site.statuses(commit) == {} and len(site.replies()) == 1 and site.project.started() == []


def test_a_push_after_the_comment_does_not_run(site):
    read = site.push(1)
    events = [site.written(text, by="admin") for text in ("/bot run", f"/bot run --commit {read}")]
    events.append(site.written("/bot skip --comment docs", by="admin"))
    unread = site.push(1)
    site.serve()

    for place, event in enumerate(events):
        site.deliver(event)
        assert unread in site.answer(place)

    assert site.statuses(unread) == {} and site.repository.statuses == [] and site.project.started() == []


def test_a_queued_run_keeps_the_commit_that_was_approved(site):
    site.push_waiting()
    site.serve()
    site.say("/bot run")
    site.until_waiting()
    approved = site.push(2)
    site.say("/bot run", pr=2)
    assert site.statuses(approved) == {"ci-run/run": "pending"}
    site.project.passing(1, "test_later.py")
    later = site.push(2)
    assert site.repository.pulls[2]["head"]["sha"] == later

    site.let_go()

    assert site.answer(0, pr=2).startswith("**SUCCESS")
    assert site.statuses(later) == {} and not any("later" in test for test in site.project.started())


def test_a_fork_needs_the_policy_s_wrapper_and_its_full_commit(site):
    project = site.project
    project.configure(bot={"wrapper": WRAPPER})
    project.write("tests/test_b.py", "import os\nassert os.environ['WRAPPED']\ndef test_wrapped(): pass\n")
    commit = site.push(1, fork=True)
    site.serve()
    assert "`bot.wrapper`" in site.ask(f"/bot run --commit {commit}")

    site.push()
    assert f"/bot run --commit {commit}" in site.ask("/bot run")
    assert "in full" in site.ask(f"/bot run --commit {commit[:12]}")
    assert project.started() == []

    assert site.ask(f"/bot run --commit {commit}").startswith("**SUCCESS")
    assert "test_b.py::test_wrapped" in project.started()


def test_gates_take_a_role_or_a_label_for_one_commit(site):
    stages = {"Unit": {}, "Wide": {"gpu": "B200", "gpus": 2, "on_demand": True}, "Late": {"when": "post_merge"}}
    site.project.configure(stages=stages, bot={"multi_gpu": {"role": "admin"}, "post_merge": {"label": "late"}})
    site.github.page_size = 2
    site.push()
    site.push(1)
    site.serve()
    assert "the role admin" in site.ask('/bot run --stage-list "W*"', by="maintain")
    assert "the label" in site.ask("/bot run --extra-stage Late-1", by="admin")

    for name in "bug", "docs", "late":
        site.repository.label(1, name)
    assert site.ask("/bot run --stage-list Late-1").startswith("**SUCCESS")

    site.push(1)
    assert "applied anew" in site.ask("/bot run --stage-list Late-1")
    assert site.project.started() == site.ids


def test_a_pull_request_changes_neither_the_policy_nor_the_required_stages(site):
    site.project.configure(stages={"Unit": {}, "Slow": {}})
    site.push()
    site.project.configure(bot={"role": "read", "skip": {}, "status": "other"})
    commit = site.push(1)
    site.serve()

    assert "need the role write" in site.ask("/bot run", by="read")
    assert "the role maintain" in site.ask("/bot skip --comment mine")
    reply = site.ask("/bot run")

    assert "Partly tested" in reply and "Slow-1" in reply
    assert site.statuses(commit) == {"ci-run/run": "success"}


def test_a_side_branch_changes_no_policy_and_only_a_protected_one_the_required_stages(site):
    site.project.configure(stages={"Unit": {}, "Slow": {}})
    site.push()
    site.project.configure(bot={"role": "read", "skip": {}, "status": "other"})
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
    assert site.statuses(commit) == {"ci-run": "success", "ci-run/run": "success"}


def test_the_bot_s_own_file_outranks_the_default_branch(site):
    commit = site.push(1)
    policy = site.project.new_folder() / "policy.yml"
    policy.write_bytes(b"\xef\xbb\xbfversion: 1\r\nbot:\r\n  status: gpu\r\n  skip: {role: write}\r\n")
    site.serve("--config", policy)

    site.ask("/bot skip --comment docs")

    assert site.statuses(commit) == {"gpu": "success", "gpu/run": "success"}


def test_no_child_s_variables_or_checkout_hold_a_secret(site):
    project, seen = site.project, site.project.new_folder()
    project.env["COPY"] = f"https://x:{TOKEN}@example.com"
    project.configure(suite={"setup": [["sh", "-c", 'env >"$0/setup" && cp -a . "$0/checkout"', str(seen)]]})
    project.write("tests/test_b.py", f"import os\ndef test_env(): os.system('env >{seen}/test')\n")
    site.push(1)
    site.serve()

    assert site.ask("/bot run").startswith("**SUCCESS")

    files = [file for folder in (seen, site.state) for file in folder.rglob("*") if file.is_file()]
    assert {seen / "setup", seen / "test", seen / "checkout/.git/config"} <= set(files)
    secrets = [TOKEN.encode(), SECRET.encode(), base64.b64encode(f"x-access-token:{TOKEN}".encode())]
    assert [file for file in files for secret in secrets if secret in file.read_bytes()] == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the key and checks the signature")
def test_an_app_gets_one_token_from_an_enterprise_server(site):
    folder = site.project.new_folder()
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True)

    def is_app(jwt):
        signed, _, signature = jwt.rpartition(".")
        (folder / "signature").write_bytes(base64.urlsafe_b64decode(signature + "=="))
        verify = ["openssl", "dgst", "-sha256", "-prverify", folder / "key", "-signature", folder / "signature"]
        subprocess.run(verify, input=signed.encode(), check=True)
        claims = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
        return claims["iss"] == "12" and claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600

    site.github.is_app, site.github.base_path = is_app, "/api/v3"
    del site.project.env["GITHUB_TOKEN"]
    site.project.env.update(CI_RUN_APP_ID="12", CI_RUN_APP_KEY_FILE=str(folder / "key"))
    commit = site.push(1)
    site.serve()

    site.ask("/bot skip --comment docs", by="admin")

    assert site.statuses(commit)["ci-run"] == "success"
    assert [name for name, _ in site.github.calls].count("apps/create-installation-access-token") == 1


@pytest.fixture
def open_folder():
    """Unlike pytest's folders, another user may enter it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.mark.skipif(
    os.geteuid() != 0 or not all(shutil.which(name, path="/usr/bin:/bin") for name in ("setpriv", "python3")),
    reason="needs root, setpriv and the system's Python",
)
def test_behind_a_wrapper_another_user_runs_the_code(open_folder, site, monkeypatch):
    monkeypatch.setattr(scratch, "BINARY", shutil.copy(scratch.BINARY, open_folder))
    project, site.state, group = site.project, open_folder / "state", 65534
    work = site.state / "example+engine/work"
    work.mkdir(parents=True)
    os.chown(work, 0, group)
    work.chmod(0o2755)
    own = [f"CI_RUN_LOCK_DIR={work}/pr-1/locks", "HOME=/nonexistent", "PATH=/usr/bin:/bin"]
    wrapper = ["setpriv", "--reuid=65534", f"--regid={group}", "--clear-groups", "env", *own]
    checks = f"""
        import os
        assert os.getuid() == 65534 and not os.access("{work}/../private", os.R_OK)
        open("built", "w").close()
    """
    project.write("scripts/test_user.py", checks)
    project.configure(suite={"runner": "script", "root": "scripts"}, bot={"wrapper": wrapper})
    site.push()
    commit = site.push(1, fork=True)
    site.serve()

    reply = site.ask(f"/bot run --commit {commit}")

    assert reply.startswith("**SUCCESS") and "1 passed" in reply, reply
    assert site.statuses(commit)["ci-run"] == "success" and not list(work.glob("pr-1/*/checkout"))
