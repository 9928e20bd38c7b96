"""pytest-benchmark: each worker saves its own measurements, and the controller joins them into --benchmark-json."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import pytest

from ..session.results_file import WorkerResults

FILE_NAME = "benchmarks.json"


def _json_path(config: pytest.Config) -> Path | None:
    option: Any = getattr(config.option, "benchmark_json", None)
    if option is None:
        return None
    if isinstance(option, (str, Path)):
        return Path(option)
    # Older versions of the plugin open the file while they parse the option.
    return Path(option.name)


def writes_json(config: pytest.Config) -> bool:
    return _json_path(config) is not None


def redirect_json(config: pytest.Config, folder: str) -> None:
    """Makes the plugin save its measurements in the worker's folder. Call this just before the session ends."""
    benchmark_session: Any = getattr(config, "_benchmarksession", None)
    if benchmark_session is None:
        return
    if not benchmark_session.benchmarks:
        # The plugin would warn that it has nothing to save, although other workers may have measurements.
        # Some projects turn that warning into an error.
        benchmark_session.json = None
        benchmark_session.save = None
        benchmark_session.autosave = None
    elif benchmark_session.json is not None:
        os.makedirs(folder, exist_ok=True)
        path = Path(folder, FILE_NAME)
        expects_path = isinstance(benchmark_session.json, (str, Path))
        benchmark_session.json = path if expects_path else path.open("wb")


def join_json(config: pytest.Config, workers: list[WorkerResults]) -> None:
    path = _json_path(config)
    files = [worker.folder / FILE_NAME for worker in workers]
    reports = [json.loads(file.read_bytes()) for file in files if file.is_file()]
    if path is None or not reports:
        return
    # If a test ran more than once, its last attempt replaces the earlier ones.
    benchmarks_by_name = {}
    for report in reports:
        for benchmark in report["benchmarks"]:
            benchmarks_by_name[benchmark["fullname"]] = benchmark
    joined = {**reports[0], "benchmarks": list(benchmarks_by_name.values())}
    path.write_text(json.dumps(joined, indent=4))
