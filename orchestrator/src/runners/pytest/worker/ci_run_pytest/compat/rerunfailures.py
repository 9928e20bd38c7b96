"""pytest-rerunfailures: keeps the plugin working in a part that has a network namespace of its own."""

from __future__ import annotations

import sys
from typing import Any


def keep_reruns_local() -> None:
    """Under xdist the plugin connects to the controller over TCP, which such a part cannot reach."""
    plugin: Any = sys.modules.get("pytest_rerunfailures")
    if plugin:
        plugin.HAS_PYTEST_HANDLECRASHITEM = False
