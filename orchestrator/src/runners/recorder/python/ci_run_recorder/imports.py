"""Notes which modules are looked for and imported, and by whom.

No hook surrounds an import, and a finder in `sys.meta_path` would be visible to tests. So this wraps three functions
that importlib has had in every version that the recorder supports.
"""

from __future__ import annotations

import sys
from os import getcwd

from . import notes, project, scopes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

IMPORTLIB = "<frozen importlib._bootstrap"
GO_BETWEENS = ("importlib", "importlib.util", "pkgutil")
# These import a module each time that they need it, so it matters only to the test at hand.
FORGETFUL_IMPORTERS = ("_pytest.", "unittest.mock", "mock", "pickle", "multiprocessing", "doctest", "runpy")

# The files that an import is about to execute.
loading: set[str] = set()


def start() -> None:
    importlib: Any = sys.modules["_frozen_importlib"]
    find_spec = importlib._find_spec
    load = importlib._load_unlocked
    import_by_name = importlib._gcd_import

    def noting_find_spec(name: str, path: Any, target: Any = None) -> Any:
        _note_search(name, sys.path if path is None else path)
        return find_spec(name, path, target)

    def noting_load(spec: Any) -> Any:
        path = project.path_of(spec.origin) if spec.has_location and isinstance(spec.origin, str) else None
        if path is None:
            return load(spec)
        _note_importer(spec.name)
        scopes.enter("import", spec.name)
        loading.add(path)
        try:
            notes.add("module", path, spec.name)
            return load(spec)
        finally:
            loading.discard(path)
            scopes.leave("import", spec.name)

    def noting_import_by_name(name: str, package: Any = None, level: int = 0) -> Any:
        module = import_by_name(name, package, level)
        frame = project.caller(1)
        if frame and not frame.f_code.co_filename.startswith(IMPORTLIB):
            notes.add("imported", importlib._resolve_name(name, package, level) if level else name)
        return module

    importlib._find_spec = _as_part_of_importlib(noting_find_spec)
    importlib._load_unlocked = _as_part_of_importlib(noting_load)
    importlib._gcd_import = _as_part_of_importlib(noting_import_by_name)


def _as_part_of_importlib(function: Any) -> Any:
    """Tracebacks and the `stacklevel` of warnings skip importlib's frames, and must skip the wrappers too."""
    function.__code__ = function.__code__.replace(co_filename=f"{IMPORTLIB}>")
    return function


def _note_search(name: str, folders: Any) -> None:
    paths = [project.path_of(folder or _working_directory()) for folder in folders if isinstance(folder, str)]
    if not any(paths):
        return
    importer, _ = _find_importer(project.caller(1))
    by_whom = "project" if _is_analysed(importer) else "other"
    for path in filter(None, paths):
        notes.add("sought", f"{path}/{name.rpartition('.')[2]}", name, by_whom)


def _working_directory() -> str:
    try:
        return getcwd()
    except OSError:
        return "/"


def _note_importer(name: str) -> None:
    """An importer whose code is not analysed may read any name of the module. A framework may also keep it."""
    importer, is_for_submodule = _find_importer(project.caller(1))
    if is_for_submodule or _is_analysed(importer):
        return
    notes.add("imported", name)
    if importer and not project.module_name(importer).startswith(FORGETFUL_IMPORTERS):
        notes.add("kept", name)


def _find_importer(frame: FrameType | None) -> tuple[FrameType | None, bool]:
    """Returns the frame that asked for the import, and whether it asked for a module inside this one."""
    depth = 0
    while frame and (frame.f_code.co_filename.startswith(IMPORTLIB) or project.module_name(frame) in GO_BETWEENS):
        depth += frame.f_code.co_name == "_find_and_load"
        frame = frame.f_back
    return frame, depth > 1


def _is_analysed(frame: FrameType | None) -> bool:
    """Whether ci-run learns which names the frame's code holds: from its file, or for a string from `audit.py`."""
    if frame is None:
        return False
    filename = frame.f_code.co_filename
    is_string = filename.startswith("<") and not filename.startswith("<frozen")
    return is_string or project.source_of(filename) is not None
