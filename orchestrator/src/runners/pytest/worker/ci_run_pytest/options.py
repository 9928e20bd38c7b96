"""Overrides the options that suit one pytest running a whole suite, but not several that each run a share."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from dataclasses import dataclass

import pytest

# In every process.
NEUTRAL: dict[str, object] = {
    # Output goes straight to ci-run, so that it survives a crash and never sits in memory.
    "capture": "no",
    # ci-run decides what runs, in which order, and when to stop.
    "maxfail": 0,
    "lf": False,
    "failedfirst": False,
    "newfirst": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "randomly_reorganize": False,
    "random_order_bucket": "none",
    # xdist must start no workers of its own.
    "numprocesses": None,
    "dist": "no",
    "distload": False,
    "looponfail": False,
    "tx": (),
}

# These empty a folder, which only the process that starts a session may do.
KEEP_FOLDERS: dict[str, object] = {"basetemp": None, "cacheclear": False, "clean_alluredir": False}

# --junitxml, and the reports of pytest-html, pytest-reportlog and pytest-json-report.
NO_REPORT_FILES: dict[str, object] = {
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "json_report_file": None,
}

NO_WARNING_LIMIT: dict[str, object] = {"max_warnings": sys.maxsize}

# With the results of some tests missing, syrupy would take their snapshots for unused.
KEEP_SNAPSHOTS: dict[str, object] = {
    "disable_unused_snapshots": True,
    "warn_unused_snapshots": True,
    "no_cleanup": True,
}


@dataclass
class Declared:
    """What the project asked for, where ci-run overrides it."""

    captures_output: bool = True
    dist: str = "no"
    uses_xdist: bool = False

    @classmethod
    def read(cls, option: Namespace) -> Declared:
        uses_xdist = bool(getattr(option, "numprocesses", None) or getattr(option, "tx", None))
        return cls(getattr(option, "capture", "no") != "no", getattr(option, "dist", "no"), uses_xdist)


def override(option: Namespace, values: dict[str, object]) -> None:
    for name, value in values.items():
        if hasattr(option, name):
            setattr(option, name, value)


def neutralise(option: Namespace) -> None:
    override(option, NEUTRAL)
    if getattr(option, "randomly_seed", None) in ("default", "last"):
        seed = os.environ.get("PYTHONHASHSEED", "")
        option.randomly_seed = int(seed) if seed.isdigit() else 0


def has_warning_limit(config: pytest.Config) -> bool:
    if not hasattr(config.option, "max_warnings"):
        return False
    return config.option.max_warnings is not None or config.getini("max_warnings") not in (None, "")


def redirect_log_file(config: pytest.Config, path: str) -> None:
    """Several processes that open --log-file would each empty it."""
    if hasattr(config.option, "log_file") and (config.option.log_file or config.getini("log_file")):
        config.option.log_file = path


def forget_last_run(config: pytest.Config) -> None:
    """Keeps a share of the tests from overwriting pytest's record of failed and known tests."""
    for name in ("lfplugin", "nfplugin"):
        if config.pluginmanager.has_plugin(name):
            config.pluginmanager.unregister(name=name)
