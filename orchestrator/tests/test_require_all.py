"""The rule in conftest.py that CI_RUN_REQUIRE_ALL=1 lets no test of this suite skip."""

import subprocess
import sys
from pathlib import Path

import pytest
from sample_code import source

HERE = Path(__file__).parent

WAYS_TO_BE_LEFT_OUT = {
    "skip": "def test_it(): pytest.skip('no GPU')",
    "mark": "@pytest.mark.skipif(True, reason='no GPU')\ndef test_it(): pass",
    "module": "pytest.skip('no GPU', allow_module_level=True)",
    "xfail": "@pytest.mark.xfail(reason='no GPU')\ndef test_it(): assert False",
    "xpass": "@pytest.mark.xfail(reason='no GPU')\ndef test_it(): pass",
}


def run_pytest(project, **variables):
    """Runs the scratch project's tests with this suite's conftest.py and pytest.ini."""
    project.write("tests/conftest.py", (HERE / "conftest.py").read_text())
    command = [sys.executable, "-m", "pytest", "-c", HERE / "pytest.ini", "--rootdir=.", "-p", "no:cacheprovider"]
    command += ["--continue-on-collection-errors", "tests"]
    return subprocess.run(command, cwd=project.root, env={**project.env, **variables}, capture_output=True, text=True)


@pytest.mark.parametrize("way", WAYS_TO_BE_LEFT_OUT)
def test_a_skip_or_xfail_fails_the_suite_when_all_tests_are_required(project, way):
    project.write("tests/test_a.py", source("import pytest", WAYS_TO_BE_LEFT_OUT[way]))

    finished = run_pytest(project, CI_RUN_REQUIRE_ALL="1")

    assert finished.returncode == 1, finished.stdout
    assert "allows no skip or xfail" in finished.stdout
    assert "no GPU" in finished.stdout


def test_skips_and_xfails_are_allowed_otherwise(project):
    for way, code in WAYS_TO_BE_LEFT_OUT.items():
        project.write(f"tests/test_{way}.py", source("import pytest", code))

    finished = run_pytest(project)

    assert finished.returncode == 0, finished.stdout
