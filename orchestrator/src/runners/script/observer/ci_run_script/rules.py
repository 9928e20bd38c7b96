"""Matches names against the rules in `rules.json`, which says what each rule means.

`ci-run check` reads the same rules. Their source is project/python/entry_point/rules.json, which ci-run unpacks here.
"""

from __future__ import annotations

import json
import os
import re

with open(os.path.join(os.path.dirname(__file__), "rules.json"), "rb") as _file:
    _RULES = json.load(_file)


class Rule:
    """A set of names."""

    def __init__(self, key: str) -> None:
        self._pattern = re.compile("|".join(_RULES[key]["patterns"]))

    def matches(self, name: str) -> bool:
        return self._pattern.fullmatch(name) is not None


MAIN_GUARD = Rule("main_guard")
TEST_FUNCTION = Rule("test_function")
TEST_CASE_BASE = Rule("test_case_base")
EXIT_CALL = Rule("exit_call")
IDLE_CALL = Rule("idle_call")
FRAMEWORK_CALL = Rule("framework_call")
RUNNER_MAIN = Rule("runner_main")
UNITTEST_LAUNCHER = Rule("unittest_launcher")
PYTEST_LAUNCHER = Rule("pytest_launcher")
