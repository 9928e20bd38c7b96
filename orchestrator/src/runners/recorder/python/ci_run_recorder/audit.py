"""Follows Python's audit events, which say why a file is opened, and show code that is run or read in unusual ways."""

from __future__ import annotations

import sys

from . import functions, imports, notes, project, scopes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

# These modules act on behalf of their callers.
HELPERS = {"ast", "glob", "inspect", "linecache", "os", "pathlib", "tokenize", "traceback", "warnings", "_py_warnings"}
# These list the folders of `sys.path` to find modules and packages. `imports.py` notes what they look for.
MODULE_FINDERS = (
    "_frozen_importlib",
    "importlib._bootstrap",
    "importlib.metadata",
    "importlib_metadata",
    "pkg_resources",
)
# These turn a function's bytecode into something else, and keep that.
COMPILERS = ("torch._dynamo", "torch.jit", "numba", "cupyx.jit", "taichi", "warp", "Cython")
# These modules of the standard library keep what they read from files.
CACHING_MODULES = {"gettext", "mimetypes", "zoneinfo"}
# These generate code that uses none of the project's names.
CODE_GENERATORS = {"attr", "collections", "dataclasses", "enum", "typing", "typing_extensions", "annotationlib"}


def start() -> None:
    handlers: dict[str, Callable[..., None]] = {
        "open": _on_open,
        "os.listdir": _on_listing,
        "os.scandir": _on_listing,
        "exec": _on_exec,
        "object.__getattr__": _on_attribute,
        "pickle.find_class": _on_unpickling,
    }

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            try:
                handlers[event](*arguments)
            except (AttributeError, TypeError, ValueError) as error:
                notes.add("unseen", f"could not be watched: {error!r}")

    sys.addaudithook(on_event)


def _raising_frame() -> FrameType | None:
    """The frame that raised the event which the calling handler has received."""
    return project.caller(3)


def _skip_helpers(frame: FrameType | None) -> FrameType | None:
    while frame and project.module_name(frame).partition(".")[0] in HELPERS:
        frame = frame.f_back
    return frame


def _on_open(path: object, *_: object) -> None:
    if not isinstance(path, str) or project.is_installed(path):
        return
    frame = _raising_frame()
    if not path.endswith(".py"):
        if scopes.is_driver() and not path.endswith(".pyc") and _is_inside_library(frame):
            notes.send("library")
        return
    if not project.source_of(path):
        return
    if _is_loader(frame):
        notes.send("load")
        return
    user = _skip_helpers(frame)
    user_name = project.module_name(user) if user else ""
    if user_name == "_pytest.assertion.rewrite":
        notes.send("load")
    elif scopes.is_driver() and (user_name.startswith(("_pytest.", "ci_run_pytest.")) or _shows_warning(frame, user)):
        notes.send("incidental")


def _is_inside_library(frame: FrameType | None) -> bool:
    """Whether a library that may keep what it reads stands between this frame and the project's code."""
    while frame and not project.source_of(frame.f_code.co_filename):
        package = project.module_name(frame).partition(".")[0]
        if package in ("_pytest", "pluggy", "ci_run_pytest"):
            return False
        if package in CACHING_MODULES or project.is_third_party(frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False


def _shows_warning(frame: FrameType | None, user: FrameType | None) -> bool:
    while frame and frame is not user:
        if project.module_name(frame).endswith("warnings"):
            return True
        frame = frame.f_back
    return False


def _is_loader(frame: FrameType | None) -> bool:
    """With no frame, Python itself opens the main script."""
    if frame is None or project.module_name(frame) in ("runpy", "zipimport"):
        return True
    is_importlib = frame.f_code.co_filename.startswith(imports.IMPORTLIB)
    return is_importlib and frame.f_back is not None and frame.f_back.f_code.co_name == "get_code"


def _on_listing(*_: object) -> None:
    frame = _raising_frame()
    if frame and project.module_name(frame).startswith(MODULE_FINDERS):
        notes.send("incidental")


def _on_exec(code: Any) -> None:
    filename = getattr(code, "co_filename", None)
    if filename is None or filename.startswith("<frozen") or project.is_installed(filename):
        return
    path = project.source_of(filename)
    if path:
        notes.add("executed", path)
        if path not in imports.loading:
            notes.add("exposed", path)
        return
    frame = _raising_frame()
    executor = project.module_name(frame) if frame else ""
    is_library = executor.startswith(("_frozen_importlib", "importlib._bootstrap", "_pytest.assertion"))
    is_ours = filename.endswith("/pytest-worker/__main__.py")
    if not is_library and not is_ours and executor.partition(".")[0] not in CODE_GENERATORS:
        _note_words(code)


def _note_words(code: Any) -> None:
    for name in code.co_names:
        # A file holds this name in order to store its own docstrings.
        if name == "__doc__" and code.co_filename.endswith(".py"):
            continue
        for word in name.split("."):
            notes.add("word", word)
    for constant in code.co_consts:
        if hasattr(constant, "co_names"):
            _note_words(constant)


def _on_attribute(function: Any, name: str) -> None:
    """A function whose code is inspected may matter without ever being entered."""
    if name != "__code__":
        return
    user = _skip_helpers(_raising_frame())
    user_name = project.module_name(user) if user else ""
    # The recorder's own look at the code raises this event again.
    if user_name.startswith(("ci_run_", "_pytest.")):
        return
    if user_name.startswith(COMPILERS):
        functions.note(function.__code__, "compiled")
    elif scopes.is_testing():
        functions.note(function.__code__)


def _on_unpickling(module: str, name: str) -> None:
    notes.add("word", module.rpartition(".")[2])
    notes.add("word", name.partition(".")[0])
