"""pytest-cov: each worker measures into a folder of its own, and one last process combines them and reports."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Generator
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

from . import options


def measure_apart(early: Namespace, folder: str) -> None:
    if not getattr(early, "cov_source", None) or early.no_cov:
        return
    os.makedirs(folder, exist_ok=True)
    own = Path(tempfile.mkdtemp(dir=folder))
    # The paths among the arguments decide which ini file holds the options.
    (own / "arguments.json").write_text(json.dumps(sys.argv[1:]))
    os.environ["COVERAGE_FILE"] = str(own / ".coverage")
    early.cov_report, early.cov_fail_under = {"": None}, 0


def report(folder: str) -> int:
    measured = sorted(Path(folder).glob("*/.coverage"))
    if not measured:
        print("no coverage report: no pytest process lived to save what it had measured")
        return 1
    arguments = json.loads(measured[0].with_name("arguments.json").read_text())
    return int(pytest.main(arguments, plugins=[Report(measured)]))


class Report:
    """Lets pytest-cov start with the project's options, then ends it before any of the project's code is imported."""

    def __init__(self, measured: list[Path]) -> None:
        self._measured = measured

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, None]:
        options.neutralise(early_config.known_args_namespace)
        early_config.known_args_namespace.noconftest = True
        yield

    @pytest.hookimpl(trylast=True, specname="pytest_load_initial_conftests")
    def pytest_report_and_exit(self, early_config: pytest.Config) -> None:
        plugin: Any = early_config.pluginmanager.get_plugin("_cov")
        controller = plugin.cov_controller
        for number, file in enumerate(self._measured):
            shutil.copyfile(file, f"{controller.cov.config.data_file}.ci-run.{number}")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that this process ran none of the measured code
            controller.finish()
        try:
            total = controller.summary(sys.stdout)
        except import_module("coverage").CoverageException as error:
            print(f"no coverage report: {error}")
            total = 0
        least, digits = plugin.options.cov_fail_under, getattr(plugin.options, "cov_precision", None) or 0
        if least and import_module("coverage.results").should_fail_under(total, least, digits):
            sys.exit(f"coverage is {total:.2f}%, below the required {least:g}%")
        sys.exit(0)
