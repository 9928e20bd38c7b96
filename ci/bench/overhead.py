"""What ci-run itself costs, on tests that do nothing."""

from __future__ import annotations

import os
import pty
import subprocess
import termios
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from measure import PYTEST, ROOT, Bench, Failed, Row, peak_mib, pytest_project, timed, write

NAP = """
import pathlib, time, pytest

@pytest.mark.parametrize("n", range(4))
def test_nap(n):
    pathlib.Path(f"{n}.asleep").touch()
    time.sleep(8)
"""


def empty_tests(bench: Bench, count: int) -> Path:
    hundred = "".join(f"def test_{number}(): pass\n" for number in range(100))
    return pytest_project(bench.scratch / "empty", {f"test_{number}.py": hundred for number in range(count // 100)})


def pytest(bench: Bench) -> Row:
    project = empty_tests(bench, 5000)
    timed(project, [*PYTEST, "--collect-only"])  # Fills the bytecode cache.
    best = bench.best_in_turns(
        {
            "ours": partial(bench.run, project, 5000, "--parts", "2"),
            "xdist": partial(timed, project, [*PYTEST, "-n2", "--junitxml=junit.xml"]),
        }
    )
    ratio = best["ours"].wall / best["xdist"].wall
    ours, beside = f"{ratio:.2f}: {best['ours']}", f"xdist: {best['xdist']}"
    return Row("5,000 empty pytest tests, 2 parts", "at most 0.8 of xdist's time", ours, beside, ratio <= 0.8)


def rust(bench: Bench) -> Row:
    project = bench.scratch / "crate"
    write(project / "Cargo.toml", '[package]\nname = "empty"\nedition = "2021"\n')
    write(project / "src/lib.rs", "".join(f"#[test]\nfn test_{number}() {{}}\n" for number in range(2000)))
    write(project / ".config/nextest.toml", '[profile.default.junit]\npath = "junit.xml"\n')
    timed(project, [str(ROOT / "ci/setup-nextest")])
    timed(project, ["cargo", "nextest", "list"])  # Builds the tests.
    best = bench.best_in_turns(
        {
            "ours": partial(bench.run, project, 2000, "--parts", "2"),
            "nextest": partial(timed, project, ["cargo", "nextest", "run", "-j2"]),
        }
    )
    ratio = best["ours"].wall / best["nextest"].wall
    ours, beside = f"{ratio:.2f}: {best['ours']}", f"nextest: {best['nextest']}"
    return Row("2,000 empty Rust tests, 2 parts", "at most 1.0 of nextest's time", ours, beside, ratio <= 1)


def footprint(bench: Bench) -> Row:
    peak = peak_mib(empty_tests(bench, 50_000), bench.command("--parts", "2"))
    bench.check(50_000)
    plain, live = idle_shares(bench)
    return Row(
        "`ci-run` itself, running 50,000 tests; with its keepers, while 4 parts sleep",
        "under 150 MiB; under 1% of a core",
        f"{peak:.0f} MiB; {plain:.2%}, and {live:.2%} on a terminal",
        "",
        peak < 150 and max(plain, live) < 0.01,
    )


def idle_shares(bench: Bench) -> tuple[float, float]:
    """With the output in a file, and on a terminal."""
    project = pytest_project(bench.scratch / "naps", {"test_naps.py": NAP})
    with (bench.scratch / "log").open("w") as log:
        plain = idle_share(bench, project, log.fileno())
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    os.set_blocking(ours, False)
    live = idle_share(bench, project, theirs, drain=ours)
    os.close(ours)
    os.close(theirs)
    return plain, live


def idle_share(bench: Bench, project: Path, output: int, drain: int | None = None) -> float:
    def pause(tenths: int) -> None:
        for _ in range(tenths):
            time.sleep(0.1)
            if drain is not None:
                with suppress(BlockingIOError):
                    os.read(drain, 1 << 16)

    for mark in project.glob("*.asleep"):
        mark.unlink()
    command, env = bench.command("--parts", "4", "--no-steal"), {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, cwd=project, env=env, stdout=output, stderr=output) as run:
        while len(list(project.glob("*.asleep"))) < 4:
            if run.poll() is not None:
                raise Failed("the sleeping tests did not start")
            pause(1)
        began, before = time.monotonic(), cpu_seconds(run.pid)
        pause(40)
        share = (cpu_seconds(run.pid) - before) / (time.monotonic() - began)
        while run.poll() is None:
            pause(1)
    bench.check(4)
    return share


def cpu_seconds(pid: int) -> float:
    """Of all threads of the process and of its children, which are the keepers."""
    family = [Path(f"/proc/{pid}")]
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                family.append(stat.parent)
    return sum(int(stat.read_text().split()[0]) for one in family for stat in one.glob("task/*/schedstat")) / 1e9
