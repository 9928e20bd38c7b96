#!/usr/bin/env python3
"""Measures what ci-run promises about the machine: survivors of killed runs, port failures, and GPU packing.

Needs pytest and a C compiler. All of it stays on loopback and in one temporary folder. Exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
BINARY = os.path.abspath(os.environ.get("CI_RUN_BINARY", REPOSITORY / "target/debug/ci-run"))
LEAKS = ["workers", "group", "session", "daemon", "deaf", "respawn", "bare", "stopped"]
RUN_LIMIT_S = 900


class Project:
    """One pytest file and a stage `S`, with the wayward server in its root."""

    def __init__(self, root: Path, locks: Path, source: str, **settings: Any) -> None:
        self.root = root
        root.mkdir()
        subprocess.run(["cc", "-o", root / "wayward", REPOSITORY / "fixtures/wayward/server.c"], check=True)
        (root / "test_it.py").write_text(source)
        suites = {"py": {"runner": "pytest", "python": sys.executable}}
        (root / "ci-run.yml").write_text(json.dumps({"version": 1, "suites": suites, "stages": {"S": {}}, **settings}))
        self.env = {name: value for name, value in os.environ.items() if not name.endswith("_VISIBLE_DEVICES")}
        self.env.update(CI_RUN_LOCK_DIR=str(locks), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", STRESS=str(root))

    def start(self, *args: str) -> subprocess.Popen[bytes]:
        null = subprocess.DEVNULL
        return subprocess.Popen([BINARY, *args], cwd=self.root, env=self.env, stdin=null, stdout=null, stderr=null)

    def run(self, out: str, *args: str) -> tuple[int, list[dict[str, Any]]]:
        """Returns the exit code and the lines of all journals."""
        run = self.start("--out", out, *args)
        try:
            code = run.wait(RUN_LIMIT_S)
        finally:
            run.kill()
        journals = (self.root / out).glob("part*/journal.jsonl")
        return code, [json.loads(line) for file in journals for line in file.read_text().splitlines()]

    def processes(self) -> dict[int, str]:
        """The name of each process that has this project's variable or runs its server."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                marked = f"STRESS={self.root}".encode() in (process / "environ").read_bytes().split(b"\0")
                if marked or (process / "exe").readlink() == self.root / "wayward":
                    found[int(process.name)] = (process / "comm").read_text().strip()
        return found


def send(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


LEAKING = f"""
import subprocess, time, pytest
@pytest.mark.parametrize("n", range(2))
def test_leak(n):
    subprocess.run(["./wayward", "0", "detach", *{LEAKS}], check=True)
    time.sleep(0.2)
"""
ENDINGS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL", "SIGKILL with the keepers, then sweep"]


def kill_one(project: Project, ending: str, delay: float) -> tuple[bool, int, int]:
    """Returns whether the run was still going, how many processes it had, and how many survived."""
    run = project.start("--out", "out")
    with suppress(subprocess.TimeoutExpired):
        run.wait(delay)
    before = project.processes()
    going = run.poll() is None
    if going and ending.endswith("sweep"):
        send([run.pid], signal.SIGSTOP)
        keepers = [pid for pid, name in project.processes().items() if name == "ci-run-keeper"]
        send(keepers, signal.SIGSTOP)
        send([run.pid, *keepers], signal.SIGKILL)
        run.wait()
        while set(keepers) & set(project.processes()):
            time.sleep(0.02)
    else:
        run.send_signal(signal.Signals[ending.split()[0]])
    run.wait(RUN_LIMIT_S)
    if ending.endswith("sweep"):
        project.start("sweep").wait(RUN_LIMIT_S)
    # After SIGKILL the keepers are still at work; after anything else all must be gone already.
    give_up = time.monotonic() + (10 if ending.startswith("SIGKILL") else 0)
    while (left := project.processes()) and time.monotonic() < give_up:
        time.sleep(0.1)
    send(list(left), signal.SIGKILL)
    if left:
        print(f"kills: {ending} after {delay:.2f} s left {left}", flush=True)
    return going, len(before), len(left)


def kills(folder: Path, runs: int = 200, lanes: int = 4) -> bool:
    servers = {"api": {"command": ["./wayward", "{port}", *LEAKS], "ready": {"http": "/"}, "grace": "200ms"}}

    def lane(number: int) -> list[tuple[int, int]]:
        project = Project(folder / f"kills{number}", folder / f"kills{number}.locks", LEAKING, servers=servers)
        dice, began = random.Random(number), time.monotonic()
        if project.run("out")[0] != 0:
            raise SystemExit("kills: the run that is left alone did not pass")
        length = time.monotonic() - began
        results: list[tuple[int, int]] = []
        survivors = 0
        while len(results) < runs // lanes:
            going, had, left = kill_one(project, ENDINGS[len(results) % len(ENDINGS)], dice.uniform(0, length))
            survivors += left
            if going:
                results.append((had, survivors))
                survivors = 0
        project.start("sweep").wait(RUN_LIMIT_S)
        return results

    with ThreadPoolExecutor(lanes) as pool:
        had, left = zip(*(result for results in pool.map(lane, range(lanes)) for result in results))
    busy = sum(count > len(LEAKS) for count in had)
    print(f"kills: {len(had)} runs killed ({busy} with servers up), {sum(had)} processes, {sum(left)} survivors")
    return not any(left)


CONNECTING = """
import os, socket, pytest
@pytest.mark.parametrize("n", range({parts}))
def test_ports(n):
    low, high = map(int, os.environ["CI_RUN_PORTS"].split("-"))
    held = [socket.create_server(("127.0.0.1", port)) for port in range(low, high + 1)]
    for server in range({servers}):
        port = int(os.environ[f"CI_RUN_SERVER_S{{server}}_URL"].split(":")[-1])
        with socket.create_connection(("127.0.0.1", port), 60) as client:
            client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
            assert client.makefile().read().split()[-1] == os.environ["TMPDIR"]
"""


def ports(folder: Path, lanes: int = 8, runs: int = 5, parts: int = 5, servers: int = 25) -> bool:
    declared = {f"s{n}": {"command": ["./wayward", "{port}"], "ready": {"http": "/"}} for n in range(servers)}
    source = CONNECTING.format(parts=parts, servers=servers)

    def lane(number: int) -> Counter[str]:
        project = Project(folder / f"ports{number}", folder / "ports.locks", source, servers=declared)
        seen: Counter[str] = Counter()
        for _ in range(runs):
            code, lines = project.run("out", "--parts", str(parts), "--no-steal")
            seen.update([line["event"] for line in lines] + ["red"] * (code != 0))
            for line in lines:
                if line["event"] == "fault" or line.get("ending", "passed") != "passed":
                    print(f"ports: {line}", flush=True)
        return seen

    with ThreadPoolExecutor(lanes) as pool:
        seen = sum(pool.map(lane, range(lanes)), Counter[str]())
    starts, failed = seen["server_starting"], seen["server_starting"] - seen["server_ready"]
    print(f"ports: {starts} server starts from {lanes} runs at once, {failed} failed starts, {seen['red']} red runs")
    return starts == lanes * runs * parts * servers and not failed and not seen["red"]


GPUS = 8
SLEEPING = """
import time, pytest
SECONDS = {seconds}
@pytest.mark.parametrize("name", SECONDS)
def test_sleep(name): time.sleep(SECONDS[name])
"""


def pack_one(folder: Path, seed: int, parts: int, bound_s: float) -> float:
    dice, work = random.Random(seed), 0.0
    tests: dict[str, float] = {}
    shares = [dice.uniform(1, 3) / gpus for gpus in (1, 2, 4)]
    while work < GPUS * bound_s:
        gpus, seconds = dice.choices((1, 2, 4), shares)[0], round(bound_s / 200 * 10 ** dice.random(), 3)
        tests[f"{len(tests)}-on{gpus}"], work = seconds, work + gpus * seconds
    name, tests = f"packing{seed}-{parts}", dict(sorted(tests.items(), key=lambda test: test[0][-1]))
    needs = [{"tests": [f"*-on{gpus}]"], "gpus": gpus} for gpus in (2, 4)]
    settings: dict[str, Any] = {"stages": {"S": {"gpu": "B200"}}, "needs": needs, "durations": "durations.json"}
    project = Project(folder / name, folder / f"{name}.locks", SLEEPING.format(seconds=tests), **settings)
    durations = {f"test_it.py::test_sleep[{test}]": seconds for test, seconds in tests.items()}
    (project.root / "durations.json").write_text(json.dumps(durations))
    code, lines = project.run("out", "--parts", str(parts), "--simulate-gpus", f"B200:{GPUS}")
    if code != 0:
        raise SystemExit(f"packing: seed {seed} in {parts} parts ended with {code}")
    leases = [float(line["at"]) for line in lines if line["event"] == "gpus"]
    best, took = work / GPUS, max(leases) - min(leases)
    print(f"packing (simulated): seed {seed}, {len(tests)} tests, {parts} parts: {took:.1f} s, {best / took:.1%} busy")
    return best / took


def packing(folder: Path, bound_s: float = 300) -> bool:
    with ThreadPoolExecutor(9) as pool:
        cases = []
        for seed, parts in [(seed, parts) for seed in (1, 2, 3) for parts in (8, 12, 32)]:
            cases.append(pool.submit(pack_one, folder, seed, parts, bound_s))
            # The runs only sleep, and so can share the CPU if they do not all start at once.
            time.sleep(3)
    return min(case.result() for case in cases) >= 0.9


def main() -> int:
    checks: dict[str, Callable[[Path], bool]] = {"kills": kills, "ports": ports, "packing": packing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", nargs="?", choices=checks, help="default: all")
    chosen = parser.parse_args().check
    # Under nohup or a shell's `&` these are ignored, and the runs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with tempfile.TemporaryDirectory() as folder:
        met = [check(Path(folder).resolve()) for name, check in checks.items() if chosen in (None, name)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
