"""The bot's state folder across upgrades, crashes and clean-ups, and the replacement of its binary."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import scratch

# The queue's database, as release 0.1 created it.
FIRST_SCHEMA = """
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, pr INTEGER NOT NULL, done INTEGER NOT NULL, task TEXT NOT NULL
);
CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, place TEXT UNIQUE NOT NULL, message TEXT NOT NULL);
CREATE TABLE approvals (labelling INTEGER PRIMARY KEY, sha TEXT NOT NULL);
PRAGMA user_version = 1;
"""


def repository_folder(site):
    return site.state_folder / "example+engine"


def write_first_release_queue(site, commit, state):
    """Writes the comment `/bot run`, and a queue in the format of release 0.1 that holds its run in this state."""
    comment = site.write_comment("/bot run")["comment"]
    key = str(comment["id"])
    is_done = state == "done"
    task = {
        "request": {"key": key, "pr": 1, "author": "write", "line": "/bot run", "at": comment["created_at"]},
        "state": state,
        "owner": "gone",
        "mark": "0123456789abcdef",
        "reply_id": None,
        "from_stranger": False,
        "run": {
            "commit": commit,
            "stages": ["Unit-1"],
            "left_out": [],
            "partial": False,
            "from_fork": False,
            "high_priority": False,
            "args": [],
            "failed_of": None,
            "wrapper": [],
            "status": "ci-run",
            "starts": 1,
            "result": {"ending": "success", "whole": True, "red_stages": []} if is_done else None,
        },
    }
    private_folder = repository_folder(site) / "private"
    (private_folder / "owners").mkdir(parents=True)
    with closing(sqlite3.connect(private_folder / "queue.db")) as queue:
        queue.executescript(FIRST_SCHEMA)
        queue.execute("INSERT INTO tasks VALUES (1, ?, 1, ?, ?)", (key, is_done, json.dumps(task)))
        queue.commit()


def test_the_bot_reads_a_queue_of_the_first_release_and_catches_up_from_it(site):
    tested_commit = site.push(1)
    write_first_release_queue(site, tested_commit, "done")
    new_commit = site.push(1)
    site.write_comment("/bot reuse-pipeline", by="maintain")

    site.serve()

    assert f"run 1 passed at {tested_commit}" in site.final_reply(0)
    assert site.statuses(new_commit)["ci-run"] == "success"


def test_a_run_whose_owner_file_cannot_be_read_is_not_taken_over(site):
    write_first_release_queue(site, site.push(1), "running")
    # A link to itself fails to open with an error other than "not found", even for root.
    (repository_folder(site) / "private/owners/gone").symlink_to("gone")
    env = site.actions_env(site.write_comment("/bot help"))

    output = site.project.call("bot", "event", env=env, code=3)

    assert "owners/gone" in output.stderr
    assert site.replies() == []


def test_the_clean_up_removes_only_old_runs_of_the_bot_itself(site):
    folder = repository_folder(site)
    names = ["work/notes/a", "work/pr-1/run-1/a", "work/pr-1/a", "work/pr-9/run-1/a", "private/my.log", "work/a"]
    users_files = [folder / name for name in names]
    for file in users_files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()

    site.project.configure(suite={"setup": [["false"]]})
    site.push(1)
    site.push(2)
    site.serve()
    site.ask("/bot run")
    [run_folder] = folder.glob("work/pr-1/run-1-*")
    [run_log] = folder.glob("private/run-1-*.log")
    # Everything now looks as if it dated from 1970.
    for path in [*folder.glob("work/*"), *folder.glob("private/*.log")]:
        os.utime(path, (0, 0))

    site.ask("/bot run", pr=2)

    assert not run_folder.exists()
    assert not run_log.exists()
    assert all(file.exists() for file in users_files)


def test_a_run_starts_after_the_bots_binary_was_replaced(site, monkeypatch):
    built = scratch.BINARY
    installed = site.project.new_folder() / "ci-run"
    shutil.copy(built, installed)
    monkeypatch.setattr(scratch, "BINARY", str(installed))
    site.push(1)
    site.serve()

    installed.unlink()
    shutil.copy(built, installed)

    assert site.ask("/bot run").startswith("**SUCCESS")
