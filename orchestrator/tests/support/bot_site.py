"""A scratch project on the stand-in GitHub of fixtures/github, with the bot serving it."""

import http.client
import subprocess
from contextlib import closing

from github.repository import NAME
from github.server import SECRET, TOKEN, delivery_headers, event_name
from scratch import eventually

SKIP_COMMAND = "/bot skip --comment docs"

# The statuses of a commit that may be merged. `ci-run` is the required one, and `ci-run/run` shows the latest run.
GREEN = {"ci-run": "success", "ci-run/run": "success"}

# A scratch test that passes once `Site.release_waiting_test` has been called.
WAITING_TEST = """
import os, time

def test_waits():
    while not os.path.exists(os.environ["SCRATCH"] + "/../go"):
        time.sleep(0.02)
"""

# The number of a pull request that only `Site.statuses` comments on.
SPARE_PULL_REQUEST = 99


class Site:
    """The default branch starts with two passing tests, whose ids are in `test_ids`.

    Users are named after their roles, so `by="maintain"` comments as a maintainer. Any other name has the role `read`.
    Methods act on pull request 1 unless `pr` says otherwise.
    """

    def __init__(self, project, github):
        self.project = project
        self.github = github
        self.repository = github.repository
        self.state_folder = project.root.parent / "state"
        # The process of `bot serve` and the address of its webhook, once `serve` has been called.
        self.bot = None
        self.address = None

        project.remove_proxy_variables()
        project.env.update(GITHUB_TOKEN=TOKEN, CI_RUN_WEBHOOK_SECRET=SECRET)
        project.write(".gitignore", "trace.jsonl\n")
        self.test_ids = project.passing(2)
        self.push()

    # Commits

    def push(self, pr=None, fork=False):
        """Commits the project's files to this pull request, or else to the default branch. Returns the commit."""
        return self.repository.push(pr, fork=fork)

    def push_waiting_test(self):
        """Pushes a test to pull request 1 that keeps a run going until it is released. Returns the commit."""
        self.project.write("tests/test_waits.py", WAITING_TEST)
        return self.push(1)

    def until_test_waits(self, times=1):
        """Blocks until the waiting test has started that many times. Returns the pid of that start."""

        def pids():
            return [record["pid"] for record in self.project.trace() if "test_waits" in record["id"]]

        eventually(lambda: len(pids()) >= times, 60)
        return pids()[times - 1]

    def release_waiting_test(self):
        (self.project.root.parent / "go").touch()

    # The bot's process

    @property
    def api_url(self):
        return self.github.url + self.github.base_path

    def serve(self, *args):
        """Starts `ci-run bot serve`, and returns once it listens."""
        flags = ["--repo", NAME, "--listen", "127.0.0.1:0", "--api-url", self.api_url, "--state", self.state_folder]
        self.bot = self.project.spawn(
            "bot", "serve", *flags, *args, stdout=subprocess.PIPE, cwd=self.state_folder.parent
        )
        with self.bot.stdout as stdout:
            first_line = stdout.readline().decode().strip()
        self.address = first_line.removeprefix("listening on http://")
        assert self.address.startswith("127.0.0.1:")

    def stop(self):
        self.bot.terminate()
        assert self.bot.wait(30) == 0

    def actions_env(self, event):
        """The environment of the GitHub Actions job that this event starts."""
        event_file = self.project.new_folder() / "event.json"
        event_file.write_bytes(self.github.payload(event))
        return {
            **self.project.env,
            "GITHUB_EVENT_NAME": event_name(event),
            "GITHUB_EVENT_PATH": str(event_file),
            "GITHUB_REPOSITORY": NAME,
            "GITHUB_API_URL": self.api_url,
            "CI_RUN_STATE_DIR": str(self.state_folder),
        }

    # The webhook. These methods return the HTTP status.

    def request(self, *args):
        """Sends one request to `address`. The arguments are those of `HTTPConnection.request`."""
        with closing(http.client.HTTPConnection(self.address, timeout=30)) as connection:
            connection.request(*args)
            return connection.getresponse().status

    def post_signed(self, body, **header_options):
        return self.request("POST", "/webhook", body, delivery_headers(body, **header_options))

    def deliver(self, event):
        return self.post_signed(self.github.payload(event), name=event_name(event))

    # Comments

    def write_comment(self, text, by="write", pr=1):
        """Adds a comment on GitHub. Returns its event, which has not been delivered."""
        return self.repository.comment(pr, text, by)

    def write_unlisted_comment(self, text, by="write", pr=1):
        """As `write_comment`, but GitHub's lists lag behind, so the bot can learn of it only from a delivery."""
        event = self.write_comment(text, by, pr)
        self.repository.comments[pr].remove(event["comment"])
        return event

    def send(self, text, by="write", pr=1):
        """Writes a comment and delivers it. Returns the index that the bot's reply will have."""
        reply_index = len(self.replies(pr))
        assert self.deliver(self.write_comment(text, by, pr)) == 202
        return reply_index

    def ask(self, text, by="write", pr=1):
        """Sends a comment, and returns the bot's final reply."""
        return self.final_reply(self.send(text, by, pr), pr)

    def replies(self, pr=1):
        """The bot's comments so far, without the hidden marker on their first line."""
        comments = self.repository.comments.get(pr, [])
        return [comment["body"].partition("\n")[2] for comment in comments if comment["user"]["login"] == "ci-run[bot]"]

    def final_reply(self, index, pr=1):
        """Waits until the reply with this index exists and no longer shows a run in progress, and returns it."""

        def reply_if_final():
            assert not self.github.violations
            replies = self.replies(pr)
            if index >= len(replies) or replies[index].startswith(("**QUEUED", "**RUNNING")):
                return None
            return replies[index]

        return eventually(reply_if_final, 60)

    def statuses(self, commit):
        """The latest state of each status of a commit, once the bot has sent all that is due."""
        if self.bot:
            # The bot sends its messages in order, so the reply to a new command comes after every earlier status.
            any_pull_request = next(iter(self.repository.pulls.values()))
            self.repository.pulls.setdefault(SPARE_PULL_REQUEST, any_pull_request | {"number": SPARE_PULL_REQUEST})
            self.ask("/bot help", pr=SPARE_PULL_REQUEST)
        return {status["context"]: status["state"] for status in self.repository.statuses if status["sha"] == commit}
