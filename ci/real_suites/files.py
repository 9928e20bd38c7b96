"""Says which files a run changed in its checkout, in words that are equal for equal runs."""

from __future__ import annotations

import hashlib
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from . import reports
from .install import Installed

IGNORED_FOLDERS = {".ci-run", "__pycache__", ".pytest_cache"}
# Hypothesis's cache. Its files depend on what each process imported, so only the folder is compared.
HYPOTHESIS_FOLDER = ".hypothesis"
# Its files have random names, so they are compared together.
ALLURE_FOLDER = "allure-results"


def changes(installed: Installed, checkout: Path) -> dict[str, str]:
    """For each path that differs from the published source, what became of it."""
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
            changed[name] = summary(installed, checkout, name) or f"content {digest}"
    if (checkout / ALLURE_FOLDER).is_dir():
        changed[ALLURE_FOLDER] = describe(reports.allure(checkout / ALLURE_FOLDER))
    return changed


def digests(root: Path) -> dict[str, str]:
    found = {}
    for path in root.rglob("*"):
        name = path.relative_to(root)
        if path.is_file() and IGNORED_FOLDERS.isdisjoint(name.parts):
            found[str(name)] = short_digest(path.read_bytes())
    return found


def summary(installed: Installed, checkout: Path, name: str) -> str | None:
    """What is stable in a file that also holds times. None for a file that is compared byte for byte."""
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
    """Counts for the reader, and a digest that also covers the names."""
    counts = Counter(outcome for _, outcome in tests)
    totals = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
    return f"{totals or 'no tests'} (digest {short_digest(repr(sorted(tests)).encode())})"


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
