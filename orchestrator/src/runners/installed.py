"""Prints what this interpreter is and has installed, in words that do not depend on where it is installed.

The one argument is the top of the repository, whose own files the commit stands for.
"""

from __future__ import annotations

import sys

# `-c` puts the working directory first, where a project's module could stand in for one of these.
sys.path[:] = [entry for entry in sys.path if entry]

import json  # noqa: E402
import os  # noqa: E402
import platform  # noqa: E402
import subprocess  # noqa: E402
import sysconfig  # noqa: E402
from pathlib import Path  # noqa: E402
from urllib.parse import unquote, urlparse  # noqa: E402

REPOSITORY = Path(sys.argv[1]).resolve()
STANDARD_LIBRARY = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib")]
# Installers write these, with the environment's own path or the time in them.
MADE_AT_INSTALL = (b"../", b".pyc,", b".pth,", b"__editable__", b".dist-info/")


def lies_in(path: Path, folder: Path) -> bool:
    return folder == path or folder in path.parents


def describe_package(info: Path) -> None:
    """The name holds the version. The hashes in RECORD tell two builds of one version apart."""
    print(info.name)
    record = info / "RECORD"
    if record.is_file():
        lines = [line for line in record.read_bytes().splitlines() if not any(mark in line for mark in MADE_AT_INSTALL)]
        print(sorted(lines))
    origin = info / "direct_url.json"
    if origin.is_file():
        source = json.loads(origin.read_bytes())
        if source.get("dir_info", {}).get("editable"):
            describe_sources(Path(unquote(urlparse(source["url"]).path)).resolve())


def is_ignored(folder: Path) -> bool:
    command = ["git", "check-ignore", "--quiet", "--", str(folder)]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, check=False).returncode == 0


def describe_sources(folder: Path) -> None:
    """For code that no installer keeps a record of, such as another checkout or a build folder on PYTHONPATH."""
    if lies_in(folder, REPOSITORY):
        print(folder.relative_to(REPOSITORY))
        if not is_ignored(folder):
            return
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name.isidentifier() and Path(parent, name) != REPOSITORY)
        for file in (Path(parent, name) for name in sorted(files) if name.endswith((".py", ".so"))):
            if file.exists():
                print(file.relative_to(folder), file.stat().st_size, file.stat().st_mtime_ns)


def main() -> None:
    print(sys.version, sys.implementation.name, platform.machine())
    for folder in (Path(entry).resolve() for entry in sys.path):
        if not folder.is_dir():
            continue
        for info in sorted(folder.glob("*-info")):
            describe_package(info)
        is_managed = folder.name in ("site-packages", "dist-packages")
        if not is_managed and not any(lies_in(folder, library) for library in STANDARD_LIBRARY):
            describe_sources(folder)


main()
