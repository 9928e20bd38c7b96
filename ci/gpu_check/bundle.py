"""Builds target/gpu-check.tar.gz, which needs only a GPU and a Python, and runs it on this machine."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
NAME = "gpu-check"
LARGEST_BUNDLE_MIB = 60
# The last pytest for Python 3.9, and what it needs there. All of it is plain Python.
PYTEST = ["pytest==8.4.2", "exceptiongroup==1.2.2", "tomli==2.0.2", "iniconfig==2.1.0", "pluggy==1.6.0"]
STAND_IN_GPU = "ok GPU-00000000-aaaa-bbbb-cccc-0123456789ab 81559 0 9.0 Stand-in H100\n"
CUDA_TESTS = [
    "test_accuracy.py::test_cuda_agrees_with_the_cpu",
    "test_parallel.py::test_results_equal_those_of_one_worker",
]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/gpu-check", description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--build-only", action="store_true", help="do not run it: it is for another machine")
    mode.add_argument("--stand-in", action="store_true", help="run it against the stand-in driver, which is no GPU")
    parser.add_argument(
        "--binaries", type=Path, metavar="DIR", help="with ci-run and engine (default: a release build)"
    )
    return parser.parse_args()


def release_binaries() -> Path:
    command = ["cargo", "build", "--release", "--locked", "-p", "ci-run", "-p", "engine", "--target-dir", "target"]
    subprocess.run(command, cwd=ROOT, check=True)
    return ROOT / "target/release"


def engine_project() -> dict[str, Any]:
    """This repository's H100 stages, with nothing to build, and for whichever GPU the machine has."""
    own = yaml.safe_load((ROOT / "ci/ci-run.yml").read_text())
    suites = {name: suite for name, suite in own["suites"].items() if suite["runner"] == "pytest"}
    for suite in suites.values():
        del suite["setup"]
    stages = {name: stage for name, stage in own["stages"].items() if stage.get("gpu") == "H100"}
    stages["CUDA"] = {"context": "cuda"}
    for stage in stages.values():
        stage["device"] = "*"
    # A server that fell back to the CPU would prove nothing.
    own["servers"]["engine"]["command"] += ["--device", "cuda"]
    return {"version": 1, "timeout": "2m", "suites": suites, "servers": own["servers"], "stages": stages}


def fill(folder: Path, binaries: Path) -> None:
    no_caches = shutil.ignore_patterns("__pycache__", ".*_cache")
    engine = folder / "engine-project"
    shutil.copytree(ROOT / "engine/tests", engine / "engine/tests", ignore=no_caches)
    shutil.copytree(HERE / "tests", folder / "sticky-project/tests", ignore=no_caches)
    for subfolder in "target/debug", "test-db":
        (engine / subfolder).mkdir(parents=True)
    shutil.copy(binaries / "ci-run", folder)
    # The engine's tests look for it there.
    shutil.copy(binaries / "engine", engine / "target/debug")
    shutil.copy(ROOT / "test-db/l0_h100.yml", engine / "test-db")
    (engine / "test-db/cuda.txt").write_text("\n".join(CUDA_TESTS) + "\n")
    (engine / "settings.json").write_text(json.dumps(engine_project(), indent=2))
    shutil.copy(HERE / "check.py", folder)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    for_old_python = ["--python-version=3.9", "--only-binary=:all:", "--no-warn-conflicts"]
    subprocess.run([*install, *for_old_python, "--target", folder / "packages", *PYTEST], check=True)


def build(binaries: Path, scratch: Path) -> Path:
    fill(scratch / NAME, binaries)
    bundle = ROOT / f"target/{NAME}.tar.gz"
    bundle.parent.mkdir(exist_ok=True)
    with tarfile.open(bundle, "w:gz", compresslevel=4) as archive:
        archive.add(scratch / NAME, NAME)
    size_mib = bundle.stat().st_size / (1 << 20)
    print(f"{bundle}: {size_mib:.1f} MiB", flush=True)
    if size_mib > LARGEST_BUNDLE_MIB:
        raise SystemExit(f"ci/gpu-check: the bundle may have {LARGEST_BUNDLE_MIB} MiB at most")
    return bundle


def stand_in_variables(folder: Path) -> dict[str, str]:
    subprocess.run([ROOT / "fixtures/nvidia/build", folder], check=True)
    (folder / "gpus").write_text(STAND_IN_GPU)
    return {
        "LD_LIBRARY_PATH": str(folder),
        "STAND_IN_GPUS": str(folder / "gpus"),
        "CI_RUN_LOCK_DIR": str(folder / "locks"),
        "CUDA_VISIBLE_DEVICES": "0",
    }


def main() -> int:
    args = arguments()
    with tempfile.TemporaryDirectory(prefix="ci-run-gpu-check-") as name:
        scratch = Path(name)
        bundle = build(args.binaries or release_binaries(), scratch / "built")
        if args.build_only:
            print(f"On the GPU machine: tar xzf {bundle.name} && python3 {NAME}/check.py")
            return 0
        subprocess.run(["tar", "xzf", bundle, "-C", scratch], check=True)
        variables = stand_in_variables(scratch / "driver") if args.stand_in else {}
        # Outside the virtual environment, whose packages the GPU machine will not have.
        command = [
            os.path.realpath(sys.executable),
            str(scratch / NAME / "check.py"),
            "--out",
            str(ROOT / f"target/{NAME}"),
        ]
        return subprocess.run(command, env={**os.environ, **variables}, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
