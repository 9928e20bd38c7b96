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
MAX_BUNDLE_MIB = 60
# The last pytest that supports Python 3.9, and its dependencies there. All are pure Python, so they run on any machine.
PYTEST_PACKAGES = ["pytest==8.4.2", "exceptiongroup==1.2.2", "tomli==2.0.2", "iniconfig==2.1.0", "pluggy==1.6.0"]
# fixtures/nvidia/machine.h describes the format of this line.
STAND_IN_GPU = "ok GPU-00000000-aaaa-bbbb-cccc-0123456789ab 81559 0 9.0 Stand-in H100\n"
WITHOUT_CACHES = shutil.ignore_patterns("__pycache__", ".*_cache")
CUDA_TESTS = [
    "test_accuracy.py::test_cuda_agrees_with_the_cpu",
    "test_parallel.py::test_results_equal_those_of_one_worker",
]


def parse_arguments() -> argparse.Namespace:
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


def engine_settings() -> dict[str, Any]:
    """Returns a project file with this repository's H100 stages, changed to build nothing and to accept any GPU."""
    project = yaml.safe_load((ROOT / "ci/ci-run.yml").read_text())

    suites = {name: suite for name, suite in project["suites"].items() if suite["runner"] == "pytest"}
    for suite in suites.values():
        del suite["setup"]

    stages = {name: stage for name, stage in project["stages"].items() if stage.get("gpu") == "H100"}
    stages["CUDA"] = {"context": "cuda"}
    for stage in stages.values():
        stage["device"] = "*"

    servers = project["servers"]
    # A server that fell back to the CPU would prove nothing.
    servers["engine"]["command"] += ["--device", "cuda"]
    return {"version": 1, "timeout": "2m", "suites": suites, "servers": servers, "stages": stages}


def write_engine_project(project: Path, engine_binary: Path) -> None:
    shutil.copytree(ROOT / "engine/tests", project / "engine/tests", ignore=WITHOUT_CACHES)
    # The engine's tests look for the binary in target/debug, even if it is a release build.
    (project / "target/debug").mkdir(parents=True)
    shutil.copy(engine_binary, project / "target/debug")
    (project / "test-db").mkdir()
    shutil.copy(ROOT / "test-db/l0_h100.yml", project / "test-db")
    (project / "test-db/cuda.txt").write_text("\n".join(CUDA_TESTS) + "\n")
    (project / "settings.json").write_text(json.dumps(engine_settings(), indent=2))


def install_pytest(target: Path) -> None:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    for_old_python = ["--python-version=3.9", "--only-binary=:all:", "--no-warn-conflicts"]
    subprocess.run([*install, *for_old_python, "--target", target, *PYTEST_PACKAGES], check=True)


def write_bundle_contents(folder: Path, binaries: Path) -> None:
    folder.mkdir(parents=True)
    shutil.copy(binaries / "ci-run", folder)
    shutil.copy(HERE / "check.py", folder)
    write_engine_project(folder / "engine-project", binaries / "engine")
    shutil.copytree(HERE / "tests", folder / "sticky-project/tests", ignore=WITHOUT_CACHES)
    install_pytest(folder / "packages")


def build_bundle(binaries: Path, scratch: Path) -> Path:
    write_bundle_contents(scratch / NAME, binaries)
    bundle = ROOT / f"target/{NAME}.tar.gz"
    bundle.parent.mkdir(exist_ok=True)
    with tarfile.open(bundle, "w:gz", compresslevel=4) as archive:
        archive.add(scratch / NAME, NAME)
    size_mib = bundle.stat().st_size / (1 << 20)
    print(f"{bundle}: {size_mib:.1f} MiB", flush=True)
    if size_mib > MAX_BUNDLE_MIB:
        raise SystemExit(f"ci/gpu-check: the bundle may have {MAX_BUNDLE_MIB} MiB at most")
    return bundle


def build_stand_in_driver(folder: Path) -> dict[str, str]:
    """Returns the environment variables that make programs use the stand-in driver."""
    subprocess.run([ROOT / "fixtures/nvidia/build", folder], check=True)
    (folder / "gpus").write_text(STAND_IN_GPU)
    return {
        "LD_LIBRARY_PATH": str(folder),
        "STAND_IN_GPUS": str(folder / "gpus"),
        "CI_RUN_LOCK_DIR": str(folder / "locks"),
        "CUDA_VISIBLE_DEVICES": "0",
    }


def main() -> int:
    args = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="ci-run-gpu-check-") as name:
        scratch = Path(name)
        bundle = build_bundle(args.binaries or release_binaries(), scratch / "built")
        if args.build_only:
            print(f"On the GPU machine: tar xzf {bundle.name} && python3 {NAME}/check.py")
            return 0
        subprocess.run(["tar", "xzf", bundle, "-C", scratch], check=True)
        variables = build_stand_in_driver(scratch / "driver") if args.stand_in else {}
        # Resolving the link leaves the virtual environment, whose packages the GPU machine will not have.
        python = os.path.realpath(sys.executable)
        command = [python, str(scratch / NAME / "check.py"), "--out", str(ROOT / f"target/{NAME}")]
        return subprocess.run(command, env={**os.environ, **variables}, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
