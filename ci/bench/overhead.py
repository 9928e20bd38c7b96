"""Measures the time, memory and CPU that ci-run itself costs, on tests that do nothing."""

from __future__ import annotations

import os
import pty
import subprocess
import termios
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from measure import PYTEST, ROOT, Bench, Failed, Row, peak_mib, pytest_project, speed_row, timed, write

SLEEPING_TESTS = """
import pathlib, time, pytest

@pytest.mark.parametrize("n", range(4))
def test_nap(n):
    pathlib.Path(f"{n}.asleep").touch()
    time.sleep(8)
"""


def empty_tests(bench: Bench, count: int) -> Path:
    """Writes a project of empty tests, a hundred in each file."""
    source = "".join(f"def test_{number}(): pass\n" for number in range(100))
    files = {f"test_{number}.py": source for number in range(count // 100)}
    return pytest_project(bench.scratch / "empty", files)


def pytest(bench: Bench) -> Row:
    project = empty_tests(bench, 5000)
    # Collecting once fills the bytecode cache for both contenders.
    timed(project, [*PYTEST, "--collect-only"])
    best = bench.best_in_turns(
        {
            "ours": partial(bench.run, project, 5000, "--parts", "2"),
            "xdist": partial(timed, project, [*PYTEST, "-n2", "--junitxml=junit.xml"]),
        }
    )
    return speed_row("5,000 empty pytest tests, 2 parts", best["ours"], "xdist", best["xdist"], max_ratio=0.8)


def rust(bench: Bench) -> Row:
    project = bench.scratch / "crate"
    write(project / "Cargo.toml", '[package]\nname = "empty"\nedition = "2021"\n')
    write(project / "src/lib.rs", "".join(f"#[test]\nfn test_{number}() {{}}\n" for number in range(2000)))
    write(project / ".config/nextest.toml", '[profile.default.junit]\npath = "junit.xml"\n')
    timed(project, [str(ROOT / "ci/setup-nextest")])
    # Listing the tests builds them, so that neither contender is timed compiling.
    timed(project, ["cargo", "nextest", "list"])
    best = bench.best_in_turns(
        {
            "ours": partial(bench.run, project, 2000, "--parts", "2"),
            "nextest": partial(timed, project, ["cargo", "nextest", "run", "-j2"]),
        }
    )
    return speed_row("2,000 empty Rust tests, 2 parts", best["ours"], "nextest", best["nextest"], max_ratio=1.0)


def footprint(bench: Bench) -> Row:
    peak = peak_mib(empty_tests(bench, 50_000), bench.command("--parts", "2"))
    bench.require_passed(50_000)
    project = pytest_project(bench.scratch / "naps", {"test_naps.py": SLEEPING_TESTS})
    with_log_file = idle_cpu_with_log_file(bench, project)
    on_terminal = idle_cpu_on_terminal(bench, project)
    return Row(
        work="`ci-run` itself, running 50,000 tests; with its keepers, while 4 parts sleep",
        target="under 150 MiB; under 1% of a core",
        result=f"{peak:.0f} MiB; {with_log_file:.2%}, and {on_terminal:.2%} on a terminal",
        comparison="",
        holds=peak < 150 and max(with_log_file, on_terminal) < 0.01,
    )


def idle_cpu_with_log_file(bench: Bench, project: Path) -> float:
    with (bench.scratch / "log").open("w") as log:
        return idle_cpu(bench, project, log.fileno())


def idle_cpu_on_terminal(bench: Bench, project: Path) -> float:
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 120))
    os.set_blocking(reader, False)
    share = idle_cpu(bench, project, terminal, drain_fd=reader)
    os.close(reader)
    os.close(terminal)
    return share


def idle_cpu(bench: Bench, project: Path, output_fd: int, drain_fd: int | None = None) -> float:
    """Returns the share of a core that ci-run and its keepers use over four seconds in which every test sleeps."""
    for marker in project.glob("*.asleep"):
        marker.unlink()
    command = bench.command("--parts", "4", "--no-steal")
    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, cwd=project, env=env, stdout=output_fd, stderr=output_fd) as run:
        while len(list(project.glob("*.asleep"))) < 4:
            if run.poll() is not None:
                raise Failed("the sleeping tests did not start")
            sleep_a_tenth(drain_fd)

        began = time.monotonic()
        cpu_before = cpu_seconds(run.pid)
        for _ in range(40):
            sleep_a_tenth(drain_fd)
        share = (cpu_seconds(run.pid) - cpu_before) / (time.monotonic() - began)

        while run.poll() is None:
            sleep_a_tenth(drain_fd)
    bench.require_passed(4)
    return share


def sleep_a_tenth(drain_fd: int | None) -> None:
    """Sleeps for 0.1 s, and then empties the terminal, if there is one, so that ci-run never blocks writing to it."""
    time.sleep(0.1)
    if drain_fd is not None:
        with suppress(BlockingIOError):
            os.read(drain_fd, 1 << 16)


def cpu_seconds(pid: int) -> float:
    """Returns the CPU time of all threads of the process and of its direct children, which are the keepers."""
    nanoseconds = 0
    for process in [Path(f"/proc/{pid}"), *children(pid)]:
        for schedstat in process.glob("task/*/schedstat"):
            nanoseconds += int(schedstat.read_text().split()[0])
    return nanoseconds / 1e9


def children(pid: int) -> list[Path]:
    """Returns the /proc folder of each direct child."""
    folders = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        # A process may exit while the others are being read.
        with suppress(OSError):
            fields_after_name = stat.read_text().rpartition(")")[2].split()
            parent_pid = int(fields_after_name[1])
            if parent_pid == pid:
                folders.append(stat.parent)
    return folders
