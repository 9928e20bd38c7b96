"""pytest-cov: each worker measures into a folder of its own, and the controller combines the files.

pytest-cov's own way under xdist needs xdist's connections, so here each process measures as it would alone.
"""

from __future__ import annotations

import os
import shutil
from argparse import Namespace
from pathlib import Path
from typing import Any

import pytest

from .results import WorkerResults

# With no leading dot, since CI systems leave hidden files out of their uploads.
FILE_NAME = "coverage.data"


def _plugin(config: pytest.Config) -> Any:
    """None unless pytest-cov is measuring."""
    plugin = config.pluginmanager.get_plugin("_cov")
    return plugin if getattr(plugin, "cov_controller", None) else None


def measure_into(early: Namespace, folder: str) -> None:
    """Call it before pytest-cov starts, which empties its data file."""
    if getattr(early, "cov_source", None) and not early.no_cov:
        os.makedirs(folder, exist_ok=True)
        os.environ["COVERAGE_FILE"] = os.path.join(folder, FILE_NAME)


def floor(config: pytest.Config) -> float:
    plugin = _plugin(config)
    return float(plugin.options.cov_fail_under or 0) if plugin else 0.0


def drop_floor(config: pytest.Config) -> None:
    plugin = _plugin(config)
    if plugin:
        plugin.options.cov_fail_under = 0


def only_measure(config: pytest.Config) -> None:
    """No report and no floor in this process."""
    plugin = _plugin(config)
    if plugin:
        drop_floor(config)
        plugin.options.cov_report = {}
        plugin._is_worker = lambda session: False
        _expect_little_data(plugin)


def prepare_controller(config: pytest.Config) -> None:
    plugin = _plugin(config)
    if plugin:
        plugin.cov_controller.configure_node = lambda node: None
        plugin.cov_controller.testnodedown = lambda node, error: None
        _expect_little_data(plugin)


def _expect_little_data(plugin: Any) -> None:
    plugin.cov_controller.cov._warn_no_data = False
    plugin.cov_controller.cov._warn_unimported_source = False


def gather(config: pytest.Config, workers: list[WorkerResults], root: str) -> None:
    """Puts the workers' files where pytest-cov combines them, with the paths of other checkouts mapped to this one."""
    plugin = _plugin(config)
    if not plugin:
        return
    settings = plugin.cov_controller.combining_cov.config
    for number, worker in enumerate(workers):
        if (worker.folder / FILE_NAME).is_file():
            Path(settings.data_file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(worker.folder / FILE_NAME, f"{settings.data_file}.ci-run.{os.getpid()}.{number}")
    elsewhere = sorted({worker.start["root"] for worker in workers} - {root})
    if elsewhere:
        settings.paths["ci-run"] = [root, *elsewhere]


def shortfall(config: pytest.Config) -> str:
    return f"coverage is {_plugin(config).cov_total:.2f}%, below the required {floor(config):g}%"
