"""Writes a test's metrics into the artifacts folder, from which ci-run takes them after each test."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest


class Metrics:
    """The plugin that provides the `record_metric` fixture, and that passes on pytest-benchmark's measurements."""

    def __init__(self) -> None:
        # A test may clear the environment, so read this now.
        self._folder = Path(os.environ.get("CI_RUN_ARTIFACTS", "."))

    @pytest.fixture
    def record_metric(self) -> Callable[..., None]:
        """record_metric(name, value, unit="", better="lower", case="") reports a value to ci-run's gate."""
        cases: dict[str, dict[str, Any]] = {}

        def record(name: str, value: float, unit: str = "", better: str = "lower", case: str = "") -> None:
            metrics = cases.setdefault(str(case), {})
            series = metrics.setdefault(name, {"better": better, "unit": unit, "samples": []})
            series["samples"].append(float(value))
            text = json.dumps({"version": 1, "cases": cases}, allow_nan=False)
            (self._folder / "metrics.json").write_text(text)

        return record

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Saves the median that the test's `benchmark` fixture has measured, in pytest-benchmark's own format."""
        yield
        fixtures = getattr(item, "funcargs", None) or {}
        benchmark: Any = fixtures.get("benchmark")
        # The project may have a fixture of its own with this name.
        is_from_plugin = type(benchmark).__module__.startswith("pytest_benchmark")
        if is_from_plugin and getattr(benchmark, "stats", None):
            measurement = {"fullname": "", "stats": {"median": benchmark.stats.stats.median}}
            (self._folder / "pytest-benchmark.json").write_text(json.dumps({"benchmarks": [measurement]}))
