"""Overrides the options that suit one pytest running a whole suite, but not several that each run a share."""

from __future__ import annotations

import os
from argparse import Namespace

import pytest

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
    # xdist
    "numprocesses": None,
    "dist": "no",
    "distload": False,
    "looponfail": False,
    "tx": (),
    # Each worker would empty these folders under the others.
    "basetemp": None,
    "cacheclear": False,
}

# --junitxml, --log-file, and the reports of pytest-html and pytest-reportlog.
FILES = ("xmlpath", "log_file", "htmlpath", "report_log")


def neutralise(option: Namespace) -> None:
    for name, value in NEUTRAL.items():
        if hasattr(option, name):
            setattr(option, name, value)
    if getattr(option, "randomly_seed", None) in ("default", "last"):
        seed = os.environ.get("PYTHONHASHSEED", "")
        option.randomly_seed = int(seed) if seed.isdigit() else 0
    if pytest.version_tuple[0] != 7:
        # Otherwise pytest drops a file or a folder where both are named. Collection takes each file once.
        option.keepduplicates = True


def separate_files(config: pytest.Config, folder: str) -> None:
    """Sends the files that pytest writes to this worker's own folder."""
    if hasattr(config.option, "log_file"):
        config.option.log_file = config.option.log_file or config.getini("log_file") or None
    for name in FILES:
        path = getattr(config.option, name, None)
        if path and path != os.devnull:
            os.makedirs(folder, exist_ok=True)
            setattr(config.option, name, os.path.join(folder, os.path.basename(path)))


def forget_last_run(config: pytest.Config) -> None:
    """Keeps each worker from overwriting pytest's record of failed and known tests with its own share."""
    for name in ("lfplugin", "nfplugin"):
        if config.pluginmanager.has_plugin(name):
            config.pluginmanager.unregister(name=name)
