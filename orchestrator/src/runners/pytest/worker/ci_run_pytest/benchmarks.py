"""pytest-benchmark measures in the workers. Each saves its own results, and the controller joins them into one file."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import pytest

from .results import WorkerResults

FILE_NAME = "benchmarks.json"


def _json_path(config: pytest.Config) -> Path | None:
    """Older versions open --benchmark-json as they read the option."""
    given: Any = getattr(config.option, "benchmark_json", None)
    return None if given is None else Path(given if isinstance(given, (str, Path)) else given.name)


def is_wanted(config: pytest.Config) -> bool:
    return _json_path(config) is not None


def save_into(config: pytest.Config, folder: str) -> None:
    """Call it just before the session's end."""
    session: Any = getattr(config, "_benchmarksession", None)
    if session is None:
        return
    if not session.benchmarks:
        # The warning that there is nothing to save is an error in some projects, and other workers may have some.
        session.json = session.save = session.autosave = None
    elif session.json is not None:
        os.makedirs(folder, exist_ok=True)
        path = Path(folder, FILE_NAME)
        session.json = path if isinstance(session.json, (str, Path)) else path.open("wb")


def join(config: pytest.Config, workers: list[WorkerResults]) -> None:
    path = _json_path(config)
    files = [worker.folder / FILE_NAME for worker in workers]
    reports = [json.loads(file.read_bytes()) for file in files if file.is_file()]
    if path is None or not reports:
        return
    # A test that ran again counts by its last attempt.
    by_name = {one["fullname"]: one for report in reports for one in report["benchmarks"]}
    path.write_text(json.dumps({**reports[0], "benchmarks": list(by_name.values())}, indent=4))
