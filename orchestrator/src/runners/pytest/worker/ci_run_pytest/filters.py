"""Evaluates `-k` and `-m` expressions with pytest's own code."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest.mark import KeywordMatcher, MarkMatcher
from _pytest.mark.expression import Expression


def evaluate(filters: list[dict[str, str]], items: list[pytest.Item]) -> list[dict[str, object]]:
    """For each filter, the indexes of the items that it keeps, or why it is wrong."""
    matchers = {kind: [_matcher(kind, item) for item in items] for kind in {one["kind"] for one in filters}}
    return [_kept(one["kind"], one["expression"].strip(), matchers[one["kind"]]) for one in filters]


def _matcher(kind: str, item: pytest.Item) -> object:
    if kind == "keyword":
        return KeywordMatcher.from_item(item)
    marks: Any = MarkMatcher
    return marks.from_item(item) if hasattr(marks, "from_item") else marks.from_markers(item.iter_markers())


def _kept(kind: str, text: str, matchers: list[Any]) -> dict[str, object]:
    if kind not in ("keyword", "marker"):
        return {"Err": "pytest suites take -k and -m; -E is for nextest suites"}
    try:
        expression = Expression.compile(text)
        return {"Ok": [index for index, matcher in enumerate(matchers) if not text or expression.evaluate(matcher)]}
    except SyntaxError as error:
        return {"Err": f"at column {error.offset}: {error.msg}"}
    except Exception as error:  # Before pytest 9 a syntax error has a private type.
        return {"Err": str(error)}
