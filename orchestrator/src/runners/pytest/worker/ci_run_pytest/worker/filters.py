"""Evaluates `-k` and `-m` expressions with pytest's own code."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest.mark import KeywordMatcher, MarkMatcher
from _pytest.mark.expression import Expression


def evaluate(filters: list[dict[str, str]], items: list[pytest.Item]) -> list[dict[str, object]]:
    """Returns for each filter {"Ok": the indexes of the items that it keeps}, or {"Err": why it is invalid}."""
    # The filters of one kind share their matchers, of which there is one per item.
    matchers_by_kind: dict[str, list[Any]] = {}
    results = []
    for test_filter in filters:
        kind = test_filter["kind"]
        if kind not in matchers_by_kind:
            matchers_by_kind[kind] = [_matcher(kind, item) for item in items]
        results.append(_evaluate_one(kind, test_filter["expression"].strip(), matchers_by_kind[kind]))
    return results


def _matcher(kind: str, item: pytest.Item) -> object:
    if kind == "keyword":
        return KeywordMatcher.from_item(item)
    # The constructor's name depends on pytest's version.
    mark_matcher: Any = MarkMatcher
    if hasattr(mark_matcher, "from_item"):
        return mark_matcher.from_item(item)
    return mark_matcher.from_markers(item.iter_markers())


def _evaluate_one(kind: str, text: str, matchers: list[Any]) -> dict[str, object]:
    if kind not in ("keyword", "marker"):
        return {"Err": "pytest suites take -k and -m; -E is for nextest suites"}
    # As on pytest's command line, an empty expression keeps every test.
    if not text:
        return {"Ok": list(range(len(matchers)))}
    try:
        expression = Expression.compile(text)
        return {"Ok": [index for index, matcher in enumerate(matchers) if expression.evaluate(matcher)]}
    except SyntaxError as error:
        return {"Err": f"at column {error.offset}: {error.msg}"}
    except Exception as error:  # Before pytest 9, a syntax error has a private type.
        return {"Err": str(error)}
