"""Describes the files that a run changed in its checkout. Equivalent runs get equal descriptions."""

from __future__ import annotations

from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from . import reports
from .install import Installed, short_digest

IGNORED_FOLDERS = {".ci-run", "__pycache__", ".pytest_cache"}
# The files in Hypothesis's cache depend on what each process imported, so only whether it was written is compared.
HYPOTHESIS_FOLDER = ".hypothesis"
# Allure's files have random names, so the folder is compared as a whole.
ALLURE_FOLDER = "allure-results"


def changes(installed: Installed, checkout: Path) -> dict[str, str]:
    """Maps each path that differs from the published source to a description of the change."""
    before = digests(installed.source)
    after = digests(checkout)
    changed = {name: "deleted" for name in before.keys() - after.keys()}
    for name, digest in after.items():
        if before.get(name) == digest:
            continue
        top_folder = Path(name).parts[0]
        if top_folder == HYPOTHESIS_FOLDER:
            changed[top_folder] = "written"
        elif top_folder != ALLURE_FOLDER:
            changed[name] = stable_summary(installed, checkout, name) or f"content {digest}"
    if (checkout / ALLURE_FOLDER).is_dir():
        changed[ALLURE_FOLDER] = describe(reports.allure(checkout / ALLURE_FOLDER))
    return changed


def digests(root: Path) -> dict[str, str]:
    digest_by_name = {}
    for path in root.rglob("*"):
        name = path.relative_to(root)
        if path.is_file() and IGNORED_FOLDERS.isdisjoint(name.parts):
            digest_by_name[str(name)] = short_digest(path.read_bytes())
    return digest_by_name


def stable_summary(installed: Installed, checkout: Path, name: str) -> str | None:
    """Summarises a report without the times in it. Returns None for other files, which are compared byte for byte."""
    path = checkout / name
    try:
        if name == ".coverage":
            return reports.coverage_data(installed, checkout)
        if name == "coverage.xml":
            return reports.coverage_xml(path)
        if fnmatch(name, "htmlcov/*"):
            return "written"
        if name in reports.TEST_READERS:
            return describe(reports.TEST_READERS[name](path))
    except (ValueError, LookupError, SyntaxError) as error:
        return f"unreadable: {error!r}"
    return None


def describe(tests: reports.Tests) -> str:
    """Returns the number of tests with each outcome, for the reader, and a digest that also covers their names."""
    counts = Counter(outcome for _, outcome in tests)
    totals = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
    digest = short_digest(repr(sorted(tests)).encode())
    return f"{totals or 'no tests'} (digest {digest})"
