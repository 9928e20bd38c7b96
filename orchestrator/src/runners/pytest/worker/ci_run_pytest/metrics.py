"""Leaves a test's metrics in its artifacts folder, where ci-run takes them after each test."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest


class Metrics:
    def __init__(self) -> None:
        # Read now, since a test may clear the environment.
        self._folder = Path(os.environ.get("CI_RUN_ARTIFACTS", "."))

    @pytest.fixture
    def record_metric(self) -> Callable[..., None]:
        """record_metric(name, value, unit="", better="lower", case="") reports a value to ci-run's gate."""
        cases: dict[str, dict[str, Any]] = {}

        def record(name: str, value: float, unit: str = "", better: str = "lower", case: str = "") -> None:
            series = cases.setdefault(str(case), {}).setdefault(name, {"better": better, "unit": unit, "samples": []})
            series["samples"].append(float(value))
            (self._folder / "metrics.json").write_text(json.dumps({"version": 1, "cases": cases}, allow_nan=False))

        return record

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        yield
        fixture = (getattr(item, "funcargs", None) or {}).get("benchmark")
        if type(fixture).__module__.startswith("pytest_benchmark") and getattr(fixture, "stats", None):
            timed = {"fullname": "", "stats": {"median": fixture.stats.stats.median}}  # type: ignore[union-attr]
            (self._folder / "pytest-benchmark.json").write_text(json.dumps({"benchmarks": [timed]}))
