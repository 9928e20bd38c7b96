"""The description of a real suite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


class CannotRun(Exception):
    """A suite could not be installed or run, so there is nothing to compare."""


@dataclass(frozen=True)
class Suite:
    """A package on PyPI whose source distribution contains its tests."""

    name: str
    version: str
    # The version of pytest to run the tests with.
    pytest: str
    # The plugins, each with its version, and whatever else the tests import. constraints.txt pins the rest.
    requirements: Sequence[str] = ()
    # The options for pytest, under both runners.
    options: Sequence[str] = ()
    # Environment variables for both runners. `{bin}` stands for the virtual environment's bin folder.
    variables: Mapping[str, str] = field(default_factory=dict)
    needs_torch: bool = False
    # The test functions whose parameter ids differ at each import, for example because they contain the time.
    changing_ids: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.name} {self.version}"
