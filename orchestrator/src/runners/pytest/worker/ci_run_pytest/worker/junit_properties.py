"""Collects what tests record for JUnit, which would otherwise be lost because a worker writes no JUnit file."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest.junitxml import xml_key


class JunitProperties:
    """Stands in for pytest's JUnit writer.

    The fixtures `record_testsuite_property` and `record_xml_attribute` find the writer in the config's stash. They use
    `family`, `add_global_property`, `node_reporter` and `add_attribute`, so those names are pytest's.
    """

    def __init__(self, config: pytest.Config, *, project_writes_junit: bool) -> None:
        # `record_property` warns under some families. Plain pytest warns only if it writes a file, and so must we.
        self.family = config.getini("junit_family") if project_writes_junit else "xunit1"
        self._suite_properties: list[tuple[str, str]] = []
        self._attributes: list[tuple[str, str]] = []
        stash: Any = config.stash
        stash[xml_key] = self

    def add_global_property(self, name: str, value: object) -> None:
        self._suite_properties.append((str(name), str(value)))

    def node_reporter(self, _test: object) -> JunitProperties:
        return self

    def add_attribute(self, name: str, value: object) -> None:
        self._attributes.append((str(name), str(value)))

    def take(self) -> dict[str, list[tuple[str, str]]]:
        """Returns what was recorded since the last call, as fields for an entry of the results file."""
        fields = {"suite_properties": self._suite_properties, "attributes": self._attributes}
        self._suite_properties = []
        self._attributes = []
        return fields

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self, config: pytest.Config) -> None:
        """Leaves the stash before pytest's JUnit plugin would clean up this object as its own writer."""
        del config.stash[xml_key]
