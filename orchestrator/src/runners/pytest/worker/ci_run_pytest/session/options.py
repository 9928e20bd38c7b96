"""Overrides the options that suit one pytest running a whole suite, but not several that each run a share."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from dataclasses import dataclass

import pytest

# These overrides apply in every process.
COMMON_OVERRIDES: dict[str, object] = {
    # Output goes straight to ci-run, so that it survives a crash and never piles up in memory.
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
    # xdist must not start workers of its own.
    "numprocesses": None,
    "dist": "no",
    "distload": False,
    "looponfail": False,
    "tx": (),
}

# Turns off the options that empty a folder. Only the process that starts a session may do that.
KEEP_FOLDERS: dict[str, object] = {"basetemp": None, "cacheclear": False, "clean_alluredir": False}

# Turns off --junitxml, and the reports of pytest-html, pytest-reportlog and pytest-json-report.
NO_REPORT_FILES: dict[str, object] = {
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "json_report_file": None,
}

NO_WARNING_LIMIT: dict[str, object] = {"max_warnings": sys.maxsize}

# When the results of some tests are missing, syrupy would wrongly treat their snapshots as unused.
KEEP_SNAPSHOTS: dict[str, object] = {
    "disable_unused_snapshots": True,
    "warn_unused_snapshots": True,
    "no_cleanup": True,
}


@dataclass
class ProjectOptions:
    """The values that the project asked for, read before ci-run overrides them."""

    captures_output: bool = True
    # xdist's --dist mode.
    dist: str = "no"
    uses_xdist: bool = False

    @classmethod
    def read(cls, namespace: Namespace) -> ProjectOptions:
        return cls(
            captures_output=getattr(namespace, "capture", "no") != "no",
            dist=getattr(namespace, "dist", "no"),
            uses_xdist=bool(getattr(namespace, "numprocesses", None) or getattr(namespace, "tx", None)),
        )


def override(namespace: Namespace, values: dict[str, object]) -> None:
    """Sets the options that exist. The others belong to plugins that are not loaded."""
    for name, value in values.items():
        if hasattr(namespace, name):
            setattr(namespace, name, value)


def apply_common_overrides(namespace: Namespace) -> None:
    override(namespace, COMMON_OVERRIDES)
    # Left to itself, pytest-randomly would choose another seed in each process.
    if getattr(namespace, "randomly_seed", None) in ("default", "last"):
        hash_seed = os.environ.get("PYTHONHASHSEED", "")
        namespace.randomly_seed = int(hash_seed) if hash_seed.isdigit() else 0


def has_warning_limit(config: pytest.Config) -> bool:
    if not hasattr(config.option, "max_warnings"):
        return False
    return config.option.max_warnings is not None or config.getini("max_warnings") not in (None, "")


def redirect_log_file(config: pytest.Config, path: str) -> None:
    """Points --log-file elsewhere, if it is set. Processes that shared the file would each truncate it."""
    if hasattr(config.option, "log_file") and (config.option.log_file or config.getini("log_file")):
        config.option.log_file = path


def disable_last_run_cache(config: pytest.Config) -> None:
    """Keeps a process that runs only a share of the tests from overwriting pytest's cache of failed and known tests."""
    for plugin_name in ("lfplugin", "nfplugin"):
        if config.pluginmanager.has_plugin(plugin_name):
            config.pluginmanager.unregister(name=plugin_name)
