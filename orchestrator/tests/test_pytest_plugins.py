"""Projects whose plugins and hooks make tests of their own, or judge them, end as under plain pytest."""

LINTERS = """
import pytest
class Check(pytest.Item):
    def runtest(self): assert self.name not in self.path.read_text()
class Linted(pytest.File):
    def collect(self): yield Check.from_parent(self, name=self.tool)
class Linter:
    def __init__(self, tool): self.tool = tool
    def pytest_collect_file(self, file_path, parent):
        if file_path.name.startswith("test_"):
            file = Linted.from_parent(parent, path=file_path)
            file.tool = self.tool
            return file
def pytest_configure(config):
    for tool in TOOLS:
        config.pluginmanager.register(Linter(tool))
"""


def test_two_collectors_of_one_class_both_count_but_only_once(project):
    project.write("tests/conftest.py", LINTERS + "TOOLS = ['style', 'types']")
    project.write("tests/unit/test_a.py", "def test_it(): pass\n")
    project.listing(["unit", "unit/test_a.py"])
    outcomes = project.run("--stage", "Unit", "--parts", 2).outcomes
    assert outcomes == {f"unit/test_a.py::{name}": "passed" for name in ("style", "types", "test_it")}


def test_a_module_that_skips_itself_keeps_the_tests_of_other_collectors(project):
    project.write("tests/conftest.py", LINTERS + "TOOLS = ['style']")
    project.write("tests/test_a.py", "import pytest  # bad style\npytest.importorskip('absent')\n")
    said = project.run("--stage", "Unit", code=1)
    assert said.outcomes["test_a.py::style"] == "failed"
    assert [file["id"] for file in said.report["skipped_files"]] == ["test_a.py"]


def test_ids_need_not_start_with_their_file(project):
    project.write(
        "tests/conftest.py",
        """
        import pytest
        class Case(pytest.Item):
            def runtest(self): pass
        class Cases(pytest.File):
            def collect(self):
                for name in self.path.read_text().split():
                    yield Case.from_parent(self, name=name, nodeid=f"models::{name}")
        def pytest_collect_file(file_path, parent):
            if file_path.suffix == ".cases":
                return Cases.from_parent(parent, path=file_path)
        """,
    )
    project.write("tests/all.cases", "small large")
    tests = [*project.passing(2), "models::small", "models::large"]
    assert project.run("--stage", "Unit", "--parts", 2).outcomes == dict.fromkeys(tests, "passed")


def test_reruns_and_timeouts_of_plugins_apply(project):
    project.load_plugins()
    project.write("tests/pytest.ini", "[pytest]\naddopts = --reruns 1\n")
    project.write(
        "tests/test_a.py",
        """
        import time, pytest
        tries = []
        def test_second_try():
            tries.append(1)
            assert len(tries) == 2
        @pytest.mark.timeout(0.1, func_only=True)
        def test_hangs(): time.sleep(60)
        """,
    )
    said = project.run("--stage", "Unit", code=1)
    assert said.outcomes == {"test_a.py::test_second_try": "passed", "test_a.py::test_hangs": "failed"}
    assert "Timeout" in said.rows["test_a.py::test_hangs"]["reason"]


def test_a_hook_that_fails_at_the_start_is_named_as_the_cause(project):
    project.passing(1)
    project.write("tests/conftest.py", "def pytest_configure(): raise OSError('no licence')\n")
    [row] = project.run("--stage", "Unit", code=1).rows.values()
    assert row["outcome"] == "failed" and "OSError: no licence" in row["reason"]


def test_with_no_project_file_a_test_may_rely_on_the_import_of_another_file(project):
    (project.root / "ci-run.yml").unlink()
    project.write("pytest.ini", "[pytest]\n")
    project.write("tests/test_a.py", "import sys\ndef test_it(): assert 'test_b' in sys.modules\n")
    project.passing(1, "test_b.py")
    project.write("tests/test_c.py", "import os; os._exit(1)\n")
    assert project.run("--parts", 2, "--no-steal", code=1).outcomes == {
        "tests/test_a.py::test_it": "passed",
        "tests/test_b.py::test_00": "passed",
        "tests/test_c.py": "failed",
    }
