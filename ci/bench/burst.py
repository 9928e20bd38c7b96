"""A burst of webhook deliveries, to a bot that talks to the stand-in GitHub."""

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
PATIENCE_S = 300


def request_for(body: bytes) -> bytes:
    headers = {**delivery_headers(body), "Host": "127.0.0.1", "Content-Length": str(len(body))}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /webhook HTTP/1.1\r\n{head}\r\n".encode() + body


def deliver_all(port: int, requests: list[bytes]) -> float:
    """The seconds from the first connection to the last answer."""
    with ExitStack() as stack:
        began = time.monotonic()
        connections = [stack.enter_context(socket.create_connection(("127.0.0.1", port), 60)) for _ in requests]
        for connection, request in zip(connections, requests):
            connection.sendall(request)
        for connection in connections:
            if b" 202 " not in (answer := connection.recv(4096)):
                raise Failed(f"a delivery was answered with {answer!r}")
        return time.monotonic() - began


def serve(bench: Bench, github: GitHub, stack: ExitStack) -> tuple[subprocess.Popen[str], int]:
    command = [str(bench.binary), "bot", "serve", "--repo", NAME, "--listen", "127.0.0.1:0"]
    command += ["--api-url", github.url, "--state", str(bench.scratch / "state")]
    env = {"PATH": os.environ["PATH"], "GITHUB_TOKEN": TOKEN, "CI_RUN_WEBHOOK_SECRET": SECRET}
    bot = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
    stack.callback(bot.kill)
    assert bot.stdout
    return bot, int(bot.stdout.readline().rpartition(":")[2])


def burst(bench: Bench) -> Row:
    subprocess.run([ROOT / "ci/setup-openapi", sys.executable], check=True)
    root = write(bench.scratch / "project/ci-run.yml", "version: 1\nsuites: {all: {runner: script}}\n").parent
    with ExitStack() as stack:
        github = stack.enter_context(GitHub(root, bench.scratch / "remote"))
        repository, numbers = github.repository, range(1, DELIVERIES + 1)
        repository.push()
        repository.push(1)
        repository.pulls.update({pr: {**repository.pulls[1], "number": pr} for pr in numbers})
        bodies = [github.payload(repository.comment(pr, "/bot help", "write")) for pr in numbers]
        bot, port = serve(bench, github, stack)
        # In this process the sender would wait for the stand-in's threads.
        with ProcessPoolExecutor(1) as sender:
            seconds = sender.submit(deliver_all, port, [request_for(body) for body in bodies]).result()
        # What was answered must be on disk by now.
        bot.kill()
        bot.wait()
        serve(bench, github, stack)
        give_up = time.monotonic() + PATIENCE_S
        while min(map(len, repository.comments.values())) < 2 and time.monotonic() < give_up:
            time.sleep(0.1)
        once = sum(len(comments) == 2 for comments in repository.comments.values())
    return Row(
        f"{DELIVERIES} deliveries at once, then SIGKILL and a restart",
        "each answered within 1 s, none lost",
        f"all answered in {seconds:.2f} s; {once} got one reply",
        "",
        seconds < 1 and once == DELIVERIES and not github.violations,
    )
