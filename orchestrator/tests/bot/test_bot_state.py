"""The bot's own folder, and its binary."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import scratch

FIRST_SCHEMA = """
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, pr INTEGER NOT NULL, done INTEGER NOT NULL, task TEXT NOT NULL
);
CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, place TEXT UNIQUE NOT NULL, message TEXT NOT NULL);
CREATE TABLE approvals (labelling INTEGER PRIMARY KEY, sha TEXT NOT NULL);
PRAGMA user_version = 1;
"""


def folder_of(site):
    return site.state / "example+engine"


def store_as_first_release(site, comment, commit, state):
    """A queue as 0.1 wrote it, with one run."""
    request = {"key": str(comment["id"]), "pr": 1, "author": "write", "line": "/bot run", "at": comment["created_at"]}
    run = {"commit": commit, "stages": ["Unit-1"], "left_out": [], "partial": False, "from_fork": False}
    run |= {"high_priority": False, "args": [], "failed_of": None, "wrapper": [], "status": "ci-run", "starts": 1}
    task = {"request": request, "state": state, "owner": "gone", "mark": "0123456789abcdef", "reply_id": None}
    task |= {"from_stranger": False, "run": {**run, "result": None}}
    if state == "done":
        task["run"]["result"] = {"ending": "success", "whole": True, "red_stages": []}
    (folder_of(site) / "private/owners").mkdir(parents=True)
    with closing(sqlite3.connect(folder_of(site) / "private/queue.db")) as queue, queue:
        queue.executescript(FIRST_SCHEMA)
        queue.execute("INSERT INTO tasks VALUES (1, ?, 1, ?, ?)", (request["key"], state == "done", json.dumps(task)))


def test_the_first_release_s_queue_is_used_and_caught_up_from(site):
    tested = site.push(1)
    store_as_first_release(site, site.written("/bot run")["comment"], tested, "done")
    commit = site.push(1)
    site.written("/bot reuse-pipeline", by="maintain")

    site.serve()

    assert f"run 1 passed at {tested}" in site.answer(0) and site.statuses(commit)["ci-run"] == "success"


def test_a_run_whose_owner_cannot_be_read_is_not_taken_over(site):
    commit = site.push(1)
    store_as_first_release(site, site.written("/bot run")["comment"], commit, "running")
    (folder_of(site) / "private/owners/gone").symlink_to("gone")

    said = site.project.call("bot", "event", env=site.job_env(site.written("/bot help")), code=3)

    assert "owners/gone" in said.stderr and site.replies() == []


def test_only_the_bot_s_own_runs_are_removed(site):
    folder = folder_of(site)
    names = ["work/notes/a", "work/pr-1/run-1/a", "work/pr-1/a", "work/pr-9/run-1/a", "private/my.log", "work/a"]
    others = [folder / name for name in names]
    for file in others:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    site.project.configure(suite={"setup": [["false"]]})
    site.push(1)
    site.push(2)
    site.serve()
    site.ask("/bot run")
    own = [*folder.glob("work/pr-1/run-1-*"), *folder.glob("private/run-1-*.log")]
    for path in [*folder.glob("work/*"), *folder.glob("private/*.log")]:
        os.utime(path, (0, 0))

    site.ask("/bot run", pr=2)

    assert [path.exists() for path in own] == [False, False]
    assert all(file.exists() for file in others)


def test_a_run_starts_after_the_binary_was_replaced(site, monkeypatch):
    installed = site.project.new_folder() / "ci-run"
    built = scratch.BINARY
    monkeypatch.setattr(scratch, "BINARY", shutil.copy(built, installed))
    site.push(1)
    site.serve()
    installed.unlink()
    shutil.copy(built, installed)

    assert site.ask("/bot run").startswith("**SUCCESS")
