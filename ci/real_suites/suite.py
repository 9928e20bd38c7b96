"""What describes a real suite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


class CannotRun(Exception):
    """A suite could not be installed or run, so there is nothing to compare."""


@dataclass(frozen=True)
class Suite:
    # Of the package on PyPI.
    name: str
    version: str
    pytest: str
    # Plugins, each with its version, and whatever else the tests import. constraints.txt pins the rest.
    requirements: Sequence[str] = ()
    # pytest's options, for both runners.
    options: Sequence[str] = ()
    # Variables, for both runners. `{bin}` stands for the environment's folder of programs.
    variables: Mapping[str, str] = field(default_factory=dict)
    needs_torch: bool = False
    # Test functions whose parameter ids differ at each import, such as by holding the time.
    changing_ids: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.name} {self.version}"
