"""A client for the engine, and a way to start one."""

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
CONTEXT = 1024
BLOCK = 16
WORDS = "the a river stone of bright under seven keys turn slowly and nobody counts rain green door north".split()
# A proxy from the environment must not get loopback requests.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def prompt(length, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=length))[:length]


def prompts(count, length=24):
    return [f"{index} {prompt(length + index % 5, index)}" for index in range(count)]


def content(outputs):
    """What must not depend on batching, caching or parallelism. Equal logprobs mean equal bits."""
    return [(output["text"], output["logprobs"], output["finish_reason"]) for output in outputs]


def wait_for(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.005)
    return result


class Client:
    def __init__(self, url):
        self.url = url.rstrip("/")

    def request(self, method, path, data=None):
        try:
            response = OPENER.open(urllib.request.Request(self.url + path, data, method=method), timeout=120)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.load(response)

    def post(self, path, /, status=200, **body):
        got, answer = self.request("POST", path, json.dumps(body).encode())
        assert got == status, answer
        return answer

    def health(self):
        """The status, or None when nothing listens."""
        try:
            return self.request("GET", "/health")[0]
        except OSError:
            return None

    def generate(self, text, **params):
        return self.post("/generate", text=text, sampling_params=params)["outputs"]

    def stream(self, **body):
        """Yields the events of a completion as they arrive."""
        with OPENER.open(self.url + "/v1/completions", json.dumps({"stream": True, **body}).encode(), 120) as response:
            assert response.headers["Content-Type"] == "text/event-stream"
            while (line := response.readline()) != b"data: [DONE]\n":
                assert line.startswith(b"data: ") and response.readline() == b"\n", line
                yield json.loads(line.removeprefix(b"data: "))

    def one(self, text, **params):
        (output,) = self.generate(text, **params)
        return output

    def reset(self):
        self.post("/reset_prefix_cache")

    def info(self):
        status, info = self.request("GET", "/server_info")
        assert status == 200, info
        return info

    def replica(self):
        (replica,) = self.info()["replicas"]
        return replica

    @contextlib.contextmanager
    def counting(self):
        """Yields a dict, which afterwards holds how much each counter grew."""
        before, grown = self.replica()["counters"], {}
        yield grown
        grown.update({name: count - before[name] for name, count in self.replica()["counters"].items()})


class Server(Client):
    """An engine that a test starts for itself."""

    def __init__(self, port, flags, log):
        super().__init__(f"http://127.0.0.1:{port}")
        self.port, self.log = port, log
        with log.open("w") as output:
            command = [BINARY, "serve", "--port", str(port), *map(str, flags)]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def ready(self):
        wait_for(lambda: self.process.poll() is not None or self.health() == 200)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def workers(self):
        replicas = self.info()["replicas"]
        pids = {process["pid"] for replica in replicas for process in [replica, *replica["shards"]]}
        return sorted(pids - {self.process.pid})

    def stop(self):
        workers = self.workers() if self.process.poll() is None and self.health() == 200 else []
        self.process.kill()
        self.process.wait()
        wait_for(lambda: not any(map(running, workers)))


def stat(pid):
    """The fields of /proc/PID/stat, from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def running(pid):
    try:
        return stat(pid)[0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def variable(name):
    assert name in os.environ, f"{name} is not set: run this test through ci-run, or see docs/engine.md"
    return os.environ[name]
