"""A copy of this repository, in which the benchmarks of `--affected` run and edit the engine."""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path

from measure import ROOT, output_of

ENGINE_STAGE = "Server"


def copy_engine(root: Path) -> Path:
    """The copy's only stage has the pytest tests of the engine's accuracy and HTTP interface."""
    for name in output_of(ROOT, ["git", "ls-files"]).splitlines():
        if not name.startswith(("ci/ci-run.yml", "test-db/", "waives.txt")):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, root / name, follow_symlinks=False)
    files = ["batching", "completions", "errors", "generate", "prefix_cache", "sampling", "weights"]
    suite = {
        "runner": "pytest",
        "root": "engine/tests",
        "python": sys.executable,
        "args": ["accuracy", *(f"api/test_{name}.py" for name in files)],
        "setup": [["cargo", "build", "--quiet", "--locked", "-p", "engine", "--target-dir", "target"]],
    }
    server = {"command": ["target/debug/engine", "serve", "--port", "{port}"], "ready": {"http": "/health"}}
    project = {
        "version": 1,
        # A mutant may hang every test.
        "timeout": "20s",
        "global_timeout": "60s",
        "suites": {"api": suite},
        "servers": {"engine": server},
        "stages": {ENGINE_STAGE: {}},
    }
    (root / "ci-run.yml").write_text(json.dumps(project))
    return root
