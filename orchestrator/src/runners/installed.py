"""Describes this interpreter and its installed packages, in a text that does not depend on where they are installed.

ci-run hashes the text in order to notice a changed environment. The only argument is the top of the repository.
Files that belong to the repository are not described, because the commit already identifies them.
"""

from __future__ import annotations

import sys

# `python -c` puts the working directory first, where a module of the project could shadow one of the imports below.
sys.path[:] = [entry for entry in sys.path if entry]

import hashlib  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import platform  # noqa: E402
import subprocess  # noqa: E402
import sysconfig  # noqa: E402
from pathlib import Path  # noqa: E402
from urllib.parse import unquote, urlparse  # noqa: E402

REPOSITORY = Path(sys.argv[1]).resolve()
STANDARD_LIBRARY = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib")]
# A line of a package's RECORD that contains one of these is about a file that the installer generated. Such a file
# holds the environment's own path or the time of installation.
GENERATED_FILE_MARKS = (b"../", b".pyc,", b".pth,", b"__editable__", b".dist-info/")


def is_within(path: Path, folder: Path) -> bool:
    return folder == path or folder in path.parents


def is_generated(record_line: bytes) -> bool:
    return any(mark in record_line for mark in GENERATED_FILE_MARKS)


def describe_package(metadata_folder: Path) -> None:
    """The folder's name holds the version. The hashes in RECORD distinguish two builds of one version."""
    source_folder = editable_source(metadata_folder)
    if source_folder and is_within(source_folder, REPOSITORY):
        # The project's own version is often made from the commit.
        print(metadata_folder.name.partition("-")[0])
    else:
        print(metadata_folder.name)
    record_file = metadata_folder / "RECORD"
    if record_file.is_file():
        lines = record_file.read_bytes().splitlines()
        print(sorted(line for line in lines if not is_generated(line)))

    entry_points_file = metadata_folder / "entry_points.txt"
    if entry_points_file.is_file():
        print(entry_points_file.read_bytes())

    if source_folder:
        describe_sources(source_folder)


def editable_source(metadata_folder: Path) -> Path | None:
    origin_file = metadata_folder / "direct_url.json"
    if not origin_file.is_file():
        return None
    origin = json.loads(origin_file.read_bytes())
    if not origin.get("dir_info", {}).get("editable"):
        return None
    return Path(unquote(urlparse(origin["url"]).path)).resolve()


def is_ignored_by_git(folder: Path) -> bool:
    command = ["git", "check-ignore", "--quiet", "--", str(folder)]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, check=False).returncode == 0


def hash_of_file(file: Path) -> str:
    """A file counts by its content, since its time differs in every checkout."""
    digest = hashlib.sha256()
    try:
        with file.open("rb") as stream:
            for block in iter(lambda: stream.read(1 << 20), b""):
                digest.update(block)
    except OSError as error:
        return str(error.errno)
    return digest.hexdigest()


def describe_sources(folder: Path) -> None:
    """Describes code that no installer keeps a record of, such as another checkout or a build folder on PYTHONPATH."""
    if is_within(folder, REPOSITORY):
        print(folder.relative_to(REPOSITORY))
        if not is_ignored_by_git(folder):
            return
    for parent, folder_names, file_names in os.walk(folder):
        # Descend only into folders that could be packages, and in a fixed order.
        package_names = [name for name in folder_names if name.isidentifier() and Path(parent, name) != REPOSITORY]
        folder_names[:] = sorted(package_names)
        for name in sorted(file_names):
            file = Path(parent, name)
            # `is_file` is false for a broken symbolic link, and for a pipe, which would block.
            if name.endswith((".py", ".so")) and file.is_file():
                print(file.relative_to(folder), hash_of_file(file))


def main() -> None:
    print(sys.version, sys.implementation.name, platform.machine())
    for entry in sys.path:
        folder = Path(entry).resolve()
        if not folder.is_dir():
            continue
        for metadata_folder in sorted(folder.glob("*-info")):
            describe_package(metadata_folder)
        is_managed_by_installer = folder.name in ("site-packages", "dist-packages")
        is_standard_library = any(is_within(folder, library) for library in STANDARD_LIBRARY)
        if not is_managed_by_installer and not is_standard_library:
            describe_sources(folder)


main()
