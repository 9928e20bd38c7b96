"""Takes the place of pytest's JUnit writer in a worker, where `record_testsuite_property` would be lost."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest.junitxml import xml_key


class Properties:
    def __init__(self, config: pytest.Config, writes_junit: bool) -> None:
        # `record_property` warns under some families, but only where a file is written.
        self.family = config.getini("junit_family") if writes_junit else "xunit1"
        self._of_suite: list[tuple[str, str]] = []
        self._attributes: list[tuple[str, str]] = []
        stash: Any = config.stash
        stash[xml_key] = self

    def add_global_property(self, name: str, value: object) -> None:
        self._of_suite.append((str(name), str(value)))

    def node_reporter(self, _test: object) -> Properties:
        return self

    def add_attribute(self, name: str, value: object) -> None:
        self._attributes.append((str(name), str(value)))

    def take(self) -> dict[str, list[tuple[str, str]]]:
        """What was recorded since the last call."""
        taken = {"suite_properties": self._of_suite, "attributes": self._attributes}
        self._of_suite = []
        self._attributes = []
        return taken

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self, config: pytest.Config) -> None:
        del config.stash[xml_key]
