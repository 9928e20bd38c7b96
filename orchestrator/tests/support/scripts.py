"""Builds scratch scripts for the script runner, which runs each file as `python FILE` and counts it as one test."""

from sample_code import block, source

# The first three lines of every script. Tests that check line numbers depend on that length.
HEAD = source(
    "import os, subprocess, sys, unittest",
    "def register_cuda_ci(*a, **k): pass",
    "register_amd_ci = register_cuda_ci",
)


def main_block(*lines):
    return block('if __name__ == "__main__"', *lines)


def unittest_class(body, name="TestIt"):
    """Two lines: a TestCase whose method `test_it` has this one-line body."""
    return block(f"class {name}(unittest.TestCase)", f"def test_it(self): {body}")


def pytest_function(body):
    """Two lines: the import of pytest, and a function `test_it` with this one-line body."""
    return source("import pytest", f"def test_it(): {body}")


PASSING_SCRIPT = unittest_class("pass") + main_block("unittest.main()")


def traced_script(body):
    """A script whose one test has this one-line body. Like a scratch test under pytest, it writes to the trace."""
    return source(
        "import json, os, shutil",
        block(
            'with open(os.environ["SCRATCH"] + "/trace.jsonl", "a") as trace',
            'print(json.dumps({"id": os.path.basename(__file__), "pid": os.getpid()}), file=trace)',
        ),
        f"def test_it(): {body}",
        main_block("test_it()"),
    )


def write_scripts(project, scripts, stage=(), **suite):
    """Writes tests/NAME.py for each name and source in `scripts`, and makes the suite use the script runner."""
    for name, code in scripts.items():
        project.write(f"tests/{name}.py", HEAD + code)
    project.configure(suite={"runner": "script", **suite}, stage=stage)
