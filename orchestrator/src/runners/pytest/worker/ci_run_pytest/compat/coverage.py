"""pytest-cov: each worker measures into a folder of its own, and the controller combines the files.

pytest-cov's own support for xdist needs xdist's connections, so here each process measures as if it ran alone.
"""

from __future__ import annotations

import os
import shutil
from argparse import Namespace
from pathlib import Path
from typing import Any

import pytest

from ..session.results_file import WorkerResults

# The name has no leading dot, because CI systems leave hidden files out of their uploads.
FILE_NAME = "coverage.data"


def _active_plugin(config: pytest.Config) -> Any:
    """Returns None unless pytest-cov is measuring."""
    plugin = config.pluginmanager.get_plugin("_cov")
    return plugin if getattr(plugin, "cov_controller", None) else None


def redirect_data_file(early_options: Namespace, folder: str) -> None:
    """Call this before pytest-cov starts, because the plugin then erases its data file."""
    if getattr(early_options, "cov_source", None) and not early_options.no_cov:
        os.makedirs(folder, exist_ok=True)
        os.environ["COVERAGE_FILE"] = os.path.join(folder, FILE_NAME)


def floor(config: pytest.Config) -> float:
    """Returns the percentage of --cov-fail-under, or 0 if there is none."""
    plugin = _active_plugin(config)
    if not plugin:
        return 0.0
    return float(plugin.options.cov_fail_under or 0)


def disable_floor(config: pytest.Config) -> None:
    plugin = _active_plugin(config)
    if plugin:
        plugin.options.cov_fail_under = 0


def measure_only(config: pytest.Config) -> None:
    """Keeps this process from writing a coverage report and from checking the floor."""
    plugin = _active_plugin(config)
    if plugin:
        disable_floor(config)
        plugin.options.cov_report = {}
        plugin._is_worker = lambda session: False
        _silence_missing_data_warnings(plugin)


def prepare_controller(config: pytest.Config) -> None:
    """Turns off the plugin's exchange with xdist's workers, which `add_worker_data` replaces."""
    plugin = _active_plugin(config)
    if plugin:
        plugin.cov_controller.configure_node = lambda node: None
        plugin.cov_controller.testnodedown = lambda node, error: None
        _silence_missing_data_warnings(plugin)


def _silence_missing_data_warnings(plugin: Any) -> None:
    """A process that runs few tests, or none, is expected to measure little."""
    plugin.cov_controller.cov._warn_no_data = False
    plugin.cov_controller.cov._warn_unimported_source = False


def add_worker_data(config: pytest.Config, workers: list[WorkerResults], project_root: str) -> None:
    """Copies the workers' files to where pytest-cov combines them, and maps other checkouts' paths to this one."""
    plugin = _active_plugin(config)
    if not plugin:
        return
    settings = plugin.cov_controller.combining_cov.config
    for index, worker in enumerate(workers):
        worker_file = worker.folder / FILE_NAME
        if worker_file.is_file():
            Path(settings.data_file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(worker_file, f"{settings.data_file}.ci-run.{os.getpid()}.{index}")
    other_roots = sorted({worker.start["root"] for worker in workers} - {project_root})
    if other_roots:
        settings.paths["ci-run"] = [project_root, *other_roots]


def below_floor_message(config: pytest.Config) -> str:
    return f"coverage is {_active_plugin(config).cov_total:.2f}%, below the required {floor(config):g}%"
