"""Measures how the bot handles a burst of webhook deliveries. The bot talks to the stand-in GitHub."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

from measure import ROOT, Bench, Failed, Row, write

sys.path.insert(0, str(ROOT / "fixtures"))

from github.repository import NAME  # noqa: E402
from github.server import SECRET, TOKEN, GitHub, delivery_headers  # noqa: E402

DELIVERIES = 500
REPLY_TIMEOUT_S = 300


def http_request(body: bytes) -> bytes:
    headers = {**delivery_headers(body), "Host": "127.0.0.1", "Content-Length": str(len(body))}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /webhook HTTP/1.1\r\n{head}\r\n".encode() + body


def deliver_all(port: int, requests: list[bytes]) -> float:
    """Sends all requests at once, and returns the seconds from the first connection to the last response."""
    with ExitStack() as stack:
        began = time.monotonic()
        connections = []
        for _ in requests:
            connection = socket.create_connection(("127.0.0.1", port), timeout=60)
            connections.append(stack.enter_context(connection))
        for connection, request in zip(connections, requests):
            connection.sendall(request)
        for connection in connections:
            response = connection.recv(4096)
            if b" 202 " not in response:
                raise Failed(f"a delivery was answered with {response!r}")
        return time.monotonic() - began


def start_bot(bench: Bench, github: GitHub, stack: ExitStack) -> tuple[subprocess.Popen[str], int]:
    """Returns the bot's process and its port. Closing `stack` kills the process."""
    command = [str(bench.binary), "bot", "serve", "--repo", NAME, "--listen", "127.0.0.1:0"]
    command += ["--api-url", github.url, "--state", str(bench.scratch / "state")]
    env = {"PATH": os.environ["PATH"], "GITHUB_TOKEN": TOKEN, "CI_RUN_WEBHOOK_SECRET": SECRET}
    bot = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
    stack.callback(bot.kill)
    assert bot.stdout
    listening_line = bot.stdout.readline()
    port = int(listening_line.rpartition(":")[2])
    return bot, port


def comment_on_pull_requests(github: GitHub) -> list[bytes]:
    """Opens a pull request for each delivery and comments `/bot help` on it. Returns the webhook requests."""
    repository = github.repository
    repository.push()
    repository.push(1)
    requests = []
    for number in range(1, DELIVERIES + 1):
        repository.pulls[number] = {**repository.pulls[1], "number": number}
        event = repository.comment(number, "/bot help", "write")
        requests.append(http_request(github.payload(event)))
    return requests


def reply_counts(github: GitHub) -> list[int]:
    """Returns the number of replies on each pull request, whose first comment is the command."""
    return [len(comments) - 1 for comments in github.repository.comments.values()]


def wait_for_replies(github: GitHub) -> None:
    deadline = time.monotonic() + REPLY_TIMEOUT_S
    while 0 in reply_counts(github) and time.monotonic() < deadline:
        time.sleep(0.1)


def burst(bench: Bench) -> Row:
    subprocess.run([ROOT / "ci/setup-openapi", sys.executable], check=True)
    root = bench.scratch / "project"
    write(root / "ci-run.yml", "version: 1\nsuites: {all: {runner: script}}\n")
    with ExitStack() as stack:
        github = stack.enter_context(GitHub(root, bench.scratch / "remote"))
        requests = comment_on_pull_requests(github)
        bot, port = start_bot(bench, github, stack)
        # The sender needs its own process. In this one it would compete with the stand-in's threads for the GIL.
        with ProcessPoolExecutor(1) as sender:
            seconds = sender.submit(deliver_all, port, requests).result()
        # Every delivery that the bot acknowledged must be on disk by now, and so survive SIGKILL.
        bot.kill()
        bot.wait()
        start_bot(bench, github, stack)
        wait_for_replies(github)
        replied_once = reply_counts(github).count(1)
    return Row(
        work=f"{DELIVERIES} deliveries at once, then SIGKILL and a restart",
        target="each answered within 1 s, none lost",
        result=f"all answered in {seconds:.2f} s; {replied_once} got one reply",
        comparison="",
        holds=seconds < 1 and replied_once == DELIVERIES and not github.violations,
    )
