"""Notices when a fixture that several tests share fails in teardown. pytest blames whichever test is running."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest.fixtures import FixtureDef

from .outcome import one_line


class SharedTeardown:
    def __init__(self, config: pytest.Config) -> None:
        self._failures: list[str] = []
        finish = FixtureDef.finish

        # No hook sees what a finalizer raises.
        def watched_finish(fixture: Any, request: Any) -> None:
            __tracebackhide__ = True
            try:
                finish(fixture, request)
            except (Exception, pytest.fail.Exception) as error:
                # A test may run a pytest of its own in this process, with another config.
                if request.config is config and not isinstance(request.node, pytest.Item):
                    cause = one_line(f"{type(error).__name__}: {error}")
                    self._failures.append(f"the {request.scope} fixture {fixture.argname} failed in teardown: {cause}")
                raise

        FixtureDef.finish = watched_finish  # type: ignore[method-assign,assignment]

    def take(self) -> list[str]:
        failures = self._failures
        self._failures = []
        return failures
