"""Detects when a fixture that several tests share fails in teardown, which pytest blames on whichever test ran last."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest.fixtures import FixtureDef

from ..session.reasons import reason_of_exception


class SharedTeardownWatcher:
    """Patches pytest's `FixtureDef.finish`, because no hook sees what a finalizer raises."""

    def __init__(self, config: pytest.Config) -> None:
        self._failures: list[str] = []
        original_finish = FixtureDef.finish

        def watched_finish(fixture: Any, request: Any) -> None:
            __tracebackhide__ = True
            try:
                original_finish(fixture, request)
            except (Exception, pytest.fail.Exception) as error:
                # A test may run a pytest of its own in this process, which has another config.
                is_our_session = request.config is config
                if is_our_session and not isinstance(request.node, pytest.Item):
                    cause = reason_of_exception(error)
                    self._failures.append(f"the {request.scope} fixture {fixture.argname} failed in teardown: {cause}")
                raise

        FixtureDef.finish = watched_finish  # type: ignore[method-assign,assignment]

    def take_failures(self) -> list[str]:
        """Returns the failures since the last call."""
        failures = self._failures
        self._failures = []
        return failures
