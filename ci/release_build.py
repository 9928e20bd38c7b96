"""Builds the ci-run that ci/benchmark and ci/parity use when they are given no --binary."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


class BuildFailed(Exception):
    """Cargo failed, and has already printed why."""


def release_binary() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--target-dir", "target"]
    if subprocess.run(command, cwd=ROOT).returncode != 0:
        raise BuildFailed("the release build failed")
    return ROOT / "target/release/ci-run"
