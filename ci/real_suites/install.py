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
# From conda-forge, because PyPI's torch for Linux brings gigabytes of CUDA libraries.
TORCH_PACKAGES = ["python=3.13.16", "pytorch-cpu=2.14.1", "numpy=2.5.4"]


@dataclass(frozen=True)
class Installed:
    suite: Suite
    # Never run in: see `copy_source`.
    source: Path
    python: Path

    def copy_source(self, checkout: Path) -> None:
        shutil.copytree(self.source, checkout, symlinks=True)

    def variables(self, checkout: Path) -> dict[str, str]:
        """The whole environment of a run in this checkout."""
        programs = self.python.parent
        variables = {name: value for name, value in os.environ.items() if not steers_python(name)}
        variables["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
        # The package is installed too, for its metadata and entry points. Tests must import the checkout's.
        variables["PYTHONPATH"] = str(checkout / "src" if (checkout / "src").is_dir() else checkout)
        # ci-run sets this by default, so the other runner needs it too.
        variables["PYTHONHASHSEED"] = "0"
        if self.suite.needs_torch:
            # Otherwise every process starts a thread for each core, and they spin against each other.
            variables["OMP_NUM_THREADS"] = "1"
            variables["MKL_NUM_THREADS"] = "1"
        for name, value in self.suite.variables.items():
            variables[name] = value.format(bin=programs)
        return variables


def steers_python(variable: str) -> bool:
    return variable.startswith(("PYTHON", "PYTEST_", "COVERAGE_", "DJANGO_", "CI_RUN_"))


def install(suite: Suite) -> Installed:
    # First, so that a missing micromamba is reported before any download.
    python = environment(suite)
    return Installed(suite, source(suite), python)


def source(suite: Suite) -> Path:
    def download(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as downloads:
            only_source = ["--no-deps", "--no-binary", suite.name]
            call(*PIP, "download", *only_source, "--dest", downloads, f"{suite.name}=={suite.version}")
            (archive,) = Path(downloads).iterdir()
            with tarfile.open(archive) as package:
                package.extractall(folder, filter="data")

    (unpacked,) = cached(f"sources/{suite.name}-{suite.version}", download).iterdir()
    return unpacked


def environment(suite: Suite) -> Path:
    """The Python that has the suite's package, its pytest and its plugins."""
    base_python = torch_python() if suite.needs_torch else Path(sys.executable).resolve()
    requirements = [f"{suite.name}=={suite.version}", f"pytest=={suite.pytest}", *suite.requirements]

    def build(folder: Path) -> None:
        inherit_torch = ["--system-site-packages"] if suite.needs_torch else []
        call(base_python, "-m", "venv", "--without-pip", *inherit_torch, folder)
        call(*PIP, "--python", folder / "bin/python", "install", "--constraint", CONSTRAINTS, *requirements)

    key = digest(str(base_python), CONSTRAINTS.read_text(), *requirements)
    return cached(f"environments/{suite.name}-{key}", build) / "bin/python"


def torch_python() -> Path:
    def build(folder: Path) -> None:
        if not shutil.which("micromamba"):
            raise CannotRun("micromamba is not on the PATH. Install it: it fetches torch from conda-forge.")
        only_conda_forge = ["--override-channels", "--channel", "conda-forge"]
        call("micromamba", "create", "--yes", "--prefix", folder, *only_conda_forge, *TORCH_PACKAGES)

    return cached(f"torch/{digest(*TORCH_PACKAGES)}", build) / "bin/python"


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """Environments cannot be moved, so they are built in place, and a marker says that the build ended."""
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


def digest(*words: str) -> str:
    return hashlib.sha256("\n".join(words).encode()).hexdigest()[:12]


def call(*words: str | Path) -> None:
    command = [str(word) for word in words]
    ended = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if ended.returncode:
        raise CannotRun(f"{shlex.join(command)} exited with {ended.returncode}:\n{ended.stdout[-3000:]}")
