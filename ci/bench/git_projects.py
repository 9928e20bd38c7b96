"""Real repositories whose history the benchmarks of `--affected` use, and a Python for each."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from measure import ROOT, Failed, output_of

sys.path.insert(0, str(ROOT / "ci"))

from real_suites.catalog import PYTEST_9  # noqa: E402
from real_suites.install import PIP, cached, call, install_torch  # noqa: E402
from real_suites.suite import CannotRun  # noqa: E402

TESTMON = "pytest-testmon==2.4.2"


@dataclass(frozen=True)
class GitProject:
    # The owner and the name on GitHub.
    repository: str
    last_commit: str
    commit_count: int
    tests_folder: str
    needs_torch: bool = False
    requirements: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]

    def clone(self, checkout: Path) -> list[str]:
        """Checks out the commit before those to replay, and returns those, oldest first."""
        output_of(checkout.parent, ["git", "clone", "--quiet", f"https://github.com/{self.repository}", str(checkout)])
        listing = ["git", "rev-list", "--first-parent", "--reverse", f"-{self.commit_count + 1}", self.last_commit]
        first, *later = output_of(checkout, listing).split()
        check_out(checkout, first)
        return later

    def python(self) -> Path:
        def build(folder: Path) -> None:
            if self.needs_torch:
                call(install_torch(), "-m", "venv", "--without-pip", "--system-site-packages", folder)
            else:
                only_conda_forge = ["--override-channels", "--channel", "conda-forge"]
                call("micromamba", "create", "--yes", "--prefix", folder, *only_conda_forge, "python=3.13")
            packages = [f"pytest=={PYTEST_9}", TESTMON, *self.requirements]
            call(*PIP, "--python", folder / "bin/python", "install", *packages)

        try:
            return cached(f"environments/replay-{self.name}", build) / "bin/python"
        except CannotRun as error:
            raise Failed(str(error)) from error

    def write_project_file(self, checkout: Path) -> None:
        suite = {
            "runner": "pytest",
            "python": str(self.python()),
            "args": [self.tests_folder, "-p", "no:pytest-testmon"],
            "env": {"OMP_NUM_THREADS": "1"},
        }
        (checkout / "ci-run.yml").write_text(json.dumps({"version": 1, "suites": {"all": suite}}))


NETWORKX = GitProject("networkx/networkx", "cfc6b79f", 50, "networkx")
LINEAR_OPERATOR = GitProject(
    "cornellius-gp/linear_operator",
    "386cff78",
    15,
    "test",
    needs_torch=True,
    requirements=("scipy", "jaxtyping", "mpmath"),
)


def check_out(checkout: Path, commit: str) -> None:
    output_of(checkout, ["git", "checkout", "--quiet", "--force", commit])


def variables() -> dict[str, str]:
    """The environment in which pytest sees what it sees under ci-run."""
    return {**os.environ, "PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
