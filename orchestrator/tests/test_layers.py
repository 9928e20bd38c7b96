"""The source's imports follow the rules of docs/architecture.md: folders in order, no circles, pure folders pure."""

import graphlib
import re
from pathlib import Path

import pytest
from rust_imports import imported_files, module_of, named_paths
from scratch import REPOSITORY

SOURCE = REPOSITORY / "orchestrator/src"
ARCHITECTURE = (REPOSITORY / "docs/architecture.md").read_text()
FILES = sorted(path.relative_to(SOURCE) for path in SOURCE.rglob("*.rs"))
IMPORTS = imported_files({file: (SOURCE / file).read_text() for file in FILES})

# Pure code may use these of `host/`, since they only compute.
PURE_FILES_OF_HOST = ["host/hash", "host/text"]
IMPURE_PATHS = [
    ("std", "fs"),
    ("std", "process"),
    ("std", "env"),
    ("std", "net"),
    ("std", "thread"),
    ("std", "time", "Instant"),
    ("std", "time", "SystemTime"),
    ("jiff", "Timestamp", "now"),
    ("Timestamp", "now"),
]


def section(heading):
    return ARCHITECTURE.split(f"## {heading}\n")[1].split("\n## ")[0]


def is_test(file):
    return "tests" in module_of(file) or file.stem == "samples"


def test_each_folder_imports_only_those_before_it():
    order = re.findall(r"^\| `(\w+)(?:/|\.rs)` ", section("The folders"), re.M)
    assert set(order) == {path.stem for path in SOURCE.iterdir()} - {"lib", "main"}
    wrong = []
    for file, imports in IMPORTS.items():
        if file.name in ("lib.rs", "main.rs"):
            continue
        allowed = order[: order.index(module_of(file)[0]) + 1]
        for imported in imports:
            if imported.name == "lib.rs" or module_of(imported)[0] not in allowed:
                wrong.append(f"{file} imports {imported}")
    assert wrong == []


def test_no_files_import_each_other_in_a_circle():
    graph = {file: imports for file, imports in IMPORTS.items() if not is_test(file)}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" is imported by ".join(str(file) for file in error.args[1]))


def test_pure_folders_touch_no_clock_file_or_process():
    pure_folders = re.findall(r"^\| `([\w/]+)/` ", section("Pure folders"), re.M)
    assert pure_folders and all((SOURCE / folder).is_dir() for folder in pure_folders)
    wrong = []
    for file in FILES:
        if is_test(file) or not any(file.is_relative_to(folder) for folder in pure_folders):
            continue
        for path in named_paths((SOURCE / file).read_text(), module_of(file)):
            uses_system = any(path[: len(impure)] == impure for impure in IMPURE_PATHS)
            file_or_folder = Path(*path[1:])
            is_pure = any(map(file_or_folder.is_relative_to, [*pure_folders, *PURE_FILES_OF_HOST]))
            uses_host = path[:2] == ("crate", "host") and not is_pure
            if uses_system or uses_host:
                wrong.append(f"{file} uses {'::'.join(path)}")
    assert wrong == []


@pytest.mark.parametrize(
    "text",
    [
        "use crate::b::two::Item;",
        "pub use crate::{b::{two::{self as other}}};",
        "use crate::b::two::*;",
        "use super::super::b::two::Item;",
        "use crate::b; fn f() { b::two::call() }",
        "use crate::b as other; fn f() { other::two::call() }",
        "fn f() { use crate::b::two::Item; }",
        'fn f() { println!("{}", crate :: b :: two :: NAME) }',
        "mod inner { use super::super::super::b::two::Item; }",
        "fn f<'a>(c: &'a char) -> bool { *c == '\"' && crate::b::two::call() }",
    ],
)
def test_every_form_of_import_is_seen(text):
    sources = {Path("a/one.rs"): text, Path("a/mod.rs"): "", Path("b/mod.rs"): "", Path("b/two.rs"): ""}
    assert Path("b/two.rs") in imported_files(sources)[Path("a/one.rs")]


def test_comments_and_strings_import_nothing():
    text = '// crate::b::Item\nconst A: &str = r#"crate::b::Item "quoted""#; const B: &str = "\\" crate::b::Item";'
    sources = {Path("a.rs"): text, Path("b.rs"): ""}
    assert imported_files(sources)[Path("a.rs")] == set()
