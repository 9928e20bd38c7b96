"""A project on the stand-in GitHub, and the bot at work on it."""

import http.client
import subprocess
import sys
from contextlib import closing

from scratch import FIXTURES, eventually

sys.path.insert(0, str(FIXTURES))

from github.repository import NAME  # noqa: E402
from github.server import SECRET, TOKEN, Fault, GitHub, delivery_headers, event_name  # noqa: E402

__all__ = ["NAME", "SECRET", "TOKEN", "Fault", "GitHub", "Site"]

# Passes once there is a file `go`.
WAITING = """
import os, time

def test_waits():
    while not os.path.exists(os.environ["SCRATCH"] + "/../go"):
        time.sleep(0.02)
"""


class Site:
    """The default branch has two passing tests. Users are named after their roles."""

    def __init__(self, project, github):
        self.project, self.github, self.repository = project, github, github.repository
        self.state, self.push = project.root.parent / "state", github.repository.push
        project.env = {name: value for name, value in project.env.items() if not name.lower().endswith("_proxy")}
        project.env.update(GITHUB_TOKEN=TOKEN, CI_RUN_WEBHOOK_SECRET=SECRET)
        project.write(".gitignore", "trace.jsonl\n")
        self.ids = project.passing(2)
        self.push()

    def push_waiting(self):
        self.project.write("tests/test_waits.py", WAITING)
        return self.push(1)

    def until_waiting(self, times=1):
        """Returns the pid of the test that waits."""

        def pids():
            return [seen["pid"] for seen in self.project.trace() if "test_waits" in seen["id"]][times - 1 :]

        return eventually(pids, 60)[0]

    def let_go(self):
        (self.project.root.parent / "go").touch()

    @property
    def api_url(self):
        return self.github.url + self.github.base_path

    def serve(self, *args):
        where = ["--repo", NAME, "--listen", "127.0.0.1:0", "--api-url", self.api_url, "--state", self.state]
        self.bot = self.project.spawn("bot", "serve", *where, *args, stdout=subprocess.PIPE, cwd=self.state.parent)
        with self.bot.stdout as said:
            self.address = said.readline().decode().strip().removeprefix("listening on http://")
        assert self.address.startswith("127.0.0.1:")

    def request(self, *words):
        with closing(http.client.HTTPConnection(self.address, timeout=30)) as connection:
            connection.request(*words)
            return connection.getresponse().status

    def post(self, body, **how):
        return self.request("POST", "/webhook", body, delivery_headers(body, **how))

    def written(self, text, by="write", pr=1):
        """The event of a comment, not yet delivered."""
        return self.repository.comment(pr, text, by)

    def unlisted(self, text, **who):
        """The event of a comment that only its delivery can tell of, as when GitHub's lists lag behind."""
        event = self.written(text, **who)
        self.repository.comments[event["issue"]["number"]].remove(event["comment"])
        return event

    def deliver(self, event):
        return self.post(self.github.payload(event), name=event_name(event))

    def stop(self):
        self.bot.terminate()
        assert self.bot.wait(30) == 0

    def say(self, text, pr=1, **who):
        """Returns the place that its reply will have."""
        place = len(self.replies(pr))
        assert self.deliver(self.written(text, pr=pr, **who)) == 202
        return place

    def ask(self, text, pr=1, **who):
        return self.answer(self.say(text, pr, **who), pr)

    def replies(self, pr=1):
        comments = self.repository.comments.get(pr, [])
        return [one["body"].partition("\n")[2] for one in comments if one["user"]["login"] == "ci-run[bot]"]

    def answer(self, place, pr=1):
        def final():
            assert not self.github.violations
            return [text for text in self.replies(pr)[place:][:1] if not text.startswith(("**QUEUED", "**RUNNING"))]

        return eventually(final, 60)[0]

    def statuses(self, commit):
        """Once all that was due has been sent, which a later command's reply shows."""
        if hasattr(self, "bot"):
            self.repository.pulls.setdefault(99, next(iter(self.repository.pulls.values())) | {"number": 99})
            self.ask("/bot help", pr=99)
        return {status["context"]: status["state"] for status in self.repository.statuses if status["sha"] == commit}

    def job_env(self, event):
        """The variables of the Actions job that this event starts."""
        file = self.project.new_folder() / "event.json"
        file.write_bytes(self.github.payload(event))
        env = {"GITHUB_EVENT_NAME": event_name(event), "GITHUB_EVENT_PATH": str(file), "GITHUB_REPOSITORY": NAME}
        return {**self.project.env, **env, "GITHUB_API_URL": self.api_url, "CI_RUN_STATE_DIR": str(self.state)}
