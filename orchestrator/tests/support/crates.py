"""Turns a scratch project into a Cargo package, for the tests of the nextest runner."""

MANIFEST = """\
[package]
name = "demo"
version = "1.2.3"
edition = "2021"
[workspace]
"""


def write_package(project, library_source, more_manifest=""):
    """Writes the package `demo`, and removes the caller's variables that would change how Cargo and nextest act."""
    project.write("Cargo.toml", MANIFEST + more_manifest)
    project.write("src/lib.rs", library_source)
    project.env = {name: value for name, value in project.env.items() if not name.startswith("NEXTEST")}
    project.env.pop("CARGO_TARGET_DIR", None)
    project.env["RUST_BACKTRACE"] = "0"


def nextest_suites(**settings):
    """The `suites` of a project file for that package."""
    return {"rs": {"runner": "nextest", **settings}}
