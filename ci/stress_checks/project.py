"""A scratch project for the stress checks, and the means to run ci-run in it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = os.path.abspath(os.environ.get("CI_RUN_BINARY", REPOSITORY / "target/debug/ci-run"))
RUN_LIMIT_S = 900
TEST_FILE = "test_it.py"


@dataclass
class FinishedRun:
    exit_code: int
    # The parsed lines of all parts' journals.
    journal: list[dict[str, Any]]


class Project:
    """A project with one pytest file and a stage `S`. The misbehaving server of fixtures/wayward is in its root."""

    def __init__(self, root: Path, lock_folder: Path, test_source: str, **settings: Any) -> None:
        """`settings` are top-level keys of the project file, and replace the defaults."""
        self.root = root
        root.mkdir()
        subprocess.run(["cc", "-o", root / "wayward", REPOSITORY / "fixtures/wayward/server.c"], check=True)
        (root / TEST_FILE).write_text(test_source)
        project_file = {
            "version": 1,
            "suites": {"py": {"runner": "pytest", "python": sys.executable}},
            "stages": {"S": {}},
            **settings,
        }
        (root / "ci-run.yml").write_text(json.dumps(project_file))

        self.env = {name: value for name, value in os.environ.items() if not name.endswith("_VISIBLE_DEVICES")}
        self.env["CI_RUN_LOCK_DIR"] = str(lock_folder)
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        # This variable marks the project's processes, so that `processes` can find them.
        self.env["STRESS"] = str(root)

    def start(self, *args: str) -> subprocess.Popen[bytes]:
        null = subprocess.DEVNULL
        return subprocess.Popen([BINARY, *args], cwd=self.root, env=self.env, stdin=null, stdout=null, stderr=null)

    def run(self, *args: str) -> FinishedRun:
        process = self.start("--out", "out", *args)
        try:
            exit_code = process.wait(RUN_LIMIT_S)
        finally:
            process.kill()
        journal = []
        for file in (self.root / "out").glob("part*/journal.jsonl"):
            journal += [json.loads(line) for line in file.read_text().splitlines()]
        return FinishedRun(exit_code, journal)

    def sweep(self) -> None:
        self.start("sweep").wait(RUN_LIMIT_S)

    def processes(self) -> dict[int, str]:
        """Returns the name, by pid, of each process that has this project's marker variable or runs its server."""
        marker = f"STRESS={self.root}".encode()
        names = {}
        for process in Path("/proc").glob("[0-9]*"):
            # A process may exit while it is being read, or belong to another user.
            with suppress(OSError):
                is_marked = marker in (process / "environ").read_bytes().split(b"\0")
                if is_marked or (process / "exe").readlink() == self.root / "wayward":
                    names[int(process.name)] = (process / "comm").read_text().strip()
        return names
