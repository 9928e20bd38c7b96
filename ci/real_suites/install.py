"""Downloads a suite's source and builds its Python environment. Both are cached."""

from __future__ import annotations

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .suite import CannotRun, Suite

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ci-run-parity"
CONSTRAINTS = Path(__file__).with_name("constraints.txt")
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
# These packages come from conda-forge, because PyPI's torch for Linux brings gigabytes of CUDA libraries.
TORCH_PACKAGES = ["python=3.13.16", "pytorch-cpu=2.14.1", "numpy=2.5.4"]


@dataclass(frozen=True)
class Installed:
    """A suite whose source and Python environment are in the cache."""

    suite: Suite
    # The cached source must stay as it was published, so tests run in a copy that `copy_source` makes.
    source: Path
    python: Path

    def copy_source(self, checkout: Path) -> None:
        shutil.copytree(self.source, checkout, symlinks=True)

    def variables(self, checkout: Path) -> dict[str, str]:
        """Returns all the environment variables for a run in this checkout."""
        bin_folder = self.python.parent
        variables = {name: value for name, value in os.environ.items() if not affects_test_runs(name)}
        variables["PATH"] = f"{bin_folder}{os.pathsep}{os.environ['PATH']}"
        # The package is also installed, for its metadata and entry points, but tests must import the checkout's copy.
        import_root = checkout / "src" if (checkout / "src").is_dir() else checkout
        variables["PYTHONPATH"] = str(import_root)
        # ci-run sets this by default, so the other runner needs it too.
        variables["PYTHONHASHSEED"] = "0"
        if self.suite.needs_torch:
            # Otherwise every process starts a thread for each core, and their busy-waiting slows all of them.
            variables["OMP_NUM_THREADS"] = "1"
            variables["MKL_NUM_THREADS"] = "1"
        for name, value in self.suite.variables.items():
            variables[name] = value.format(bin=bin_folder)
        return variables


def affects_test_runs(variable: str) -> bool:
    return variable.startswith(("PYTHON", "PYTEST_", "COVERAGE_", "DJANGO_", "CI_RUN_"))


def install(suite: Suite) -> Installed:
    # The environment comes first, so that a missing micromamba is reported before any download.
    python = install_environment(suite)
    source = download_source(suite)
    return Installed(suite, source, python)


def download_source(suite: Suite) -> Path:
    def download(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as downloads:
            only_source = ["--no-deps", "--no-binary", suite.name]
            call(*PIP, "download", *only_source, "--dest", downloads, f"{suite.name}=={suite.version}")
            (archive,) = Path(downloads).iterdir()
            with tarfile.open(archive) as package:
                package.extractall(folder, filter="data")

    (unpacked,) = cached(f"sources/{suite.name}-{suite.version}", download).iterdir()
    return unpacked


def install_environment(suite: Suite) -> Path:
    """Returns the Python of a virtual environment that has the suite's package, its pytest and its plugins."""
    base_python = install_torch() if suite.needs_torch else Path(sys.executable).resolve()
    requirements = [f"{suite.name}=={suite.version}", f"pytest=={suite.pytest}", *suite.requirements]

    def build(folder: Path) -> None:
        inherit_torch = ["--system-site-packages"] if suite.needs_torch else []
        call(base_python, "-m", "venv", "--without-pip", *inherit_torch, folder)
        call(*PIP, "--python", folder / "bin/python", "install", "--constraint", CONSTRAINTS, *requirements)

    key = cache_key(str(base_python), CONSTRAINTS.read_text(), *requirements)
    return cached(f"environments/{suite.name}-{key}", build) / "bin/python"


def install_torch() -> Path:
    """Returns the Python of a conda environment that has torch. The suites that need torch share it."""

    def build(folder: Path) -> None:
        if not shutil.which("micromamba"):
            raise CannotRun("micromamba is not on the PATH. Install it: it fetches torch from conda-forge.")
        only_conda_forge = ["--override-channels", "--channel", "conda-forge"]
        call("micromamba", "create", "--yes", "--prefix", folder, *only_conda_forge, *TORCH_PACKAGES)

    return cached(f"torch/{cache_key(*TORCH_PACKAGES)}", build) / "bin/python"


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """Returns a folder of the cache, after building it if necessary.

    Environments cannot be moved, so the folder is built in place, and a marker file records that the build finished.
    """
    folder = CACHE / name
    marker = CACHE / f"{name}.complete"
    if not (marker.exists() and folder.exists()):
        print(f"Installing {folder}", file=sys.stderr)
        marker.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        build(folder)
        marker.touch()
    return folder


def cache_key(*inputs: str) -> str:
    return short_digest("\n".join(inputs).encode())


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def call(*arguments: str | Path) -> None:
    """Runs a command, and shows its output only if it fails."""
    command = [str(argument) for argument in arguments]
    completed = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if completed.returncode:
        raise CannotRun(f"{shlex.join(command)} exited with {completed.returncode}:\n{completed.stdout[-3000:]}")
