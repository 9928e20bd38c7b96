"""Runs the manual's commands as a reader would, and compares their output with what a page shows."""

import re
import subprocess
import tempfile
import textwrap
from contextlib import ExitStack
from pathlib import Path

from manual_pages import Block
from scratch import BINARY

# Parts report their progress in no fixed order, so the pages leave those lines out.
PROGRESS_LINE = re.compile(r"^\[(ci-run|part\d+|triage)\] .*\n", re.MULTILINE)

# These variables change how pytest or ci-run formats its output.
OUTPUT_VARIABLES = {"CI", "BUILD_NUMBER", "COLUMNS", "FORCE_COLOR", "CLICOLOR_FORCE", "PY_COLORS"}

# Text that differs between two runs of one command, and what replaces it in a comparison.
VARYING_TEXT = [
    (r"\d{8}-\d{6}-[0-9a-f]+", "RUN-ID"),
    (r"\d{4}-\d\d-\d\d \d\d:\d\d|\d\d/\w{3}/\d{4} \d\d:\d\d:\d\d", "DATE"),
    (r"\b\d+\.\d+ ?s\b", "TIME"),
    (r"\b\d+ sleep\b", "PID sleep"),
    (r"\b[0-9a-f]{7,40}\b", "HASH"),
    # A take-over changes how many tests a part runs.
    (r"(?m)^(part\d+) +\d+ +.*$", r"\1 COUNT AND TIMES"),
    (r" +", " "),
]


def normalise(output: str) -> str:
    for pattern, replacement in VARYING_TEXT:
        output = re.sub(pattern, replacement, output)
    return output


class Shell:
    """A new, empty folder in which `ci-run` is the binary under test. `cleanup` stops the servers of a sample."""

    def __init__(self, parent: Path, env: dict[str, str], cleanup: ExitStack):
        home = Path(tempfile.mkdtemp(dir=parent))
        self.cleanup = cleanup
        self.folder = home / "demo"
        self.folder.mkdir()
        self.programs = home / "bin"
        self.programs.mkdir()
        (self.programs / "ci-run").symlink_to(Path(BINARY).resolve())

        self.env = {}
        for name, value in env.items():
            if name not in OUTPUT_VARIABLES and not name.lower().endswith("_proxy"):
                self.env[name] = value
        self.env["HOME"] = str(home)
        self.env["PATH"] = f"{self.programs}:{env['PATH']}"
        for role in "AUTHOR", "COMMITTER":
            self.env[f"GIT_{role}_NAME"] = "reader"
            self.env[f"GIT_{role}_EMAIL"] = "reader@example.com"

    def write(self, name: str, text: str) -> None:
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))

    def save(self, block: Block) -> None:
        """Obeys the block's `file` or `append` directive, if it has one."""
        if "file" in block.directives:
            self.write(block.directives["file"], block.text)
        if "append" in block.directives:
            with (self.folder / block.directives["append"]).open("a") as file:
                file.write(block.text)

    def run(self, command: str, exit_code: int = 0) -> str:
        """Returns stdout and stderr together, in the form in which a page shows them."""
        finished = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=180,
        )
        assert finished.returncode == exit_code, f"$ {command}\n{finished.stdout}"
        output = PROGRESS_LINE.sub("", finished.stdout)
        output = output.replace(str(self.folder), "/home/you/demo")
        lines = [line.rstrip() for line in output.strip("\n").splitlines()]
        return "".join(line + "\n" for line in lines)
