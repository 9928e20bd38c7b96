"""A client for the engine, a way to start one, and the helpers that the tests share."""

import contextlib
import json
import os
import random
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

BINARY = Path(__file__).resolve().parents[3] / "target/debug/engine"
# The engine's context length, and the size of a block of its prefix cache, in tokens.
CONTEXT = 1024
BLOCK = 16
TIMEOUT_S = 120
WORDS = "the a river stone of bright under seven keys turn slowly and nobody counts rain green door north".split()
# This opener ignores proxies set in the environment, which must not receive loopback requests.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def prompt(length, seed=0):
    """Returns a reproducible text of exactly `length` tokens."""
    return " ".join(random.Random(seed).choices(WORDS, k=length))[:length]


def prompts(count, length=24):
    """Returns distinct prompts, each a little longer than `length`."""
    return [f"{index} {prompt(length + index % 5, index)}" for index in range(count)]


def content(outputs):
    """Returns the fields that must not depend on batching, caching or parallelism.

    The log-probabilities are included, so comparing contents checks the arithmetic bit for bit.
    """
    return [(output["text"], output["logprobs"], output["finish_reason"]) for output in outputs]


def wait_for(condition, timeout=TIMEOUT_S):
    """Polls `condition` until it gives a true value, and returns that value."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.005)


class Client:
    """Calls the HTTP API of a running engine."""

    def __init__(self, url):
        self.url = url.rstrip("/")

    def request(self, method, path, data=None):
        """Returns the status and the parsed body, even of an error response."""
        request = urllib.request.Request(self.url + path, data, method=method)
        try:
            response = OPENER.open(request, timeout=TIMEOUT_S)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.load(response)

    def post(self, path, /, status=200, **body):
        """Sends `body` as JSON, asserts that the response has `status`, and returns its body."""
        actual_status, answer = self.request("POST", path, json.dumps(body).encode())
        assert actual_status == status, answer
        return answer

    def health(self):
        """Returns the status of /health, or None when nothing listens on the port."""
        try:
            status, _ = self.request("GET", "/health")
        except OSError:
            return None
        return status

    def generate(self, text, **params):
        return self.post("/generate", text=text, sampling_params=params)["outputs"]

    def generate_one(self, text, **params):
        (output,) = self.generate(text, **params)
        return output

    def stream(self, **body):
        """Yields the events of a completion as they arrive."""
        data = json.dumps({"stream": True, **body}).encode()
        with OPENER.open(self.url + "/v1/completions", data, TIMEOUT_S) as response:
            assert response.headers["Content-Type"] == "text/event-stream"
            for line in iter(response.readline, b"data: [DONE]\n"):
                assert line.startswith(b"data: "), line
                assert response.readline() == b"\n", line
                yield json.loads(line.removeprefix(b"data: "))

    def reset_cache(self):
        self.post("/reset_prefix_cache")

    def info(self):
        status, info = self.request("GET", "/server_info")
        assert status == 200, info
        return info

    def replica(self):
        """Returns the state of the server's only replica."""
        (replica,) = self.info()["replicas"]
        return replica

    @contextlib.contextmanager
    def counter_growth(self):
        """Yields an empty dict. When the block exits, the dict holds how much each counter grew during it."""
        before = self.replica()["counters"]
        growth = {}
        yield growth
        for name, count in self.replica()["counters"].items():
            growth[name] = count - before[name]


class Server(Client):
    """An engine that a test starts for itself."""

    def __init__(self, port, flags, log):
        super().__init__(f"http://127.0.0.1:{port}")
        self.port = port
        self.log = log
        command = [BINARY, "serve", "--port", str(port), *map(str, flags)]
        with log.open("w") as output:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def has_exited(self):
        return self.process.poll() is not None

    def ready(self):
        """Waits until the server is healthy, and returns it."""
        wait_for(lambda: self.has_exited() or self.health() == 200)
        assert not self.has_exited(), self.log.read_text()
        return self

    def worker_pids(self):
        """Returns the pids of the replicas and shards that run outside the server's own process."""
        pids = set()
        for replica in self.info()["replicas"]:
            pids.add(replica["pid"])
            pids.update(shard["pid"] for shard in replica["shards"])
        return sorted(pids - {self.process.pid})

    def stop(self):
        """Kills the server, and waits until its workers have exited too."""
        workers = []
        if not self.has_exited() and self.health() == 200:
            workers = self.worker_pids()
        self.process.kill()
        self.process.wait()
        wait_until_exited(workers)


def proc_stat(pid):
    """Returns the fields of /proc/PID/stat that follow the command name. The first is the state."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_running(pid):
    """A zombie does not count as running."""
    try:
        state = proc_stat(pid)[0]
    except (FileNotFoundError, ProcessLookupError):
        return False
    return state not in "ZX"


def wait_until_exited(pids):
    wait_for(lambda: not any(is_running(pid) for pid in pids))


def required_variable(name):
    assert name in os.environ, f"{name} is not set: run this test through ci-run, or see docs/project/engine.md"
    return os.environ[name]
