"""Projects with pytest plugins, custom collectors or an older pytest get the outcomes that plain pytest gives."""

import pytest


def write_linter_plugins(project, tools):
    """Writes a conftest.py that adds an item for each tool to each test file. It fails if the file names the tool."""
    project.write(
        "tests/conftest.py",
        f"""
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
            for tool in {tools!r}:
                config.pluginmanager.register(Linter(tool))
        """,
    )


def use_plugin(project, module):
    """Loads one of the plugins that ci/setup-packages-apart installs."""
    project.use_packages("plugins")
    project.write_addopts(f"-p {module}")


def test_two_collectors_of_the_same_class_each_add_their_tests_once(project):
    write_linter_plugins(project, ["style", "types"])
    project.write("tests/unit/test_a.py", "def test_it(): pass\n")
    project.listing(["unit", "unit/test_a.py"])

    run = project.run("--stage", "Unit", "--parts", 2)

    assert run.outcomes == {f"unit/test_a.py::{name}": "passed" for name in ("style", "types", "test_it")}


def test_a_module_that_skips_itself_keeps_the_tests_of_other_collectors(project):
    write_linter_plugins(project, ["style"])
    project.write("tests/test_a.py", "import pytest  # bad style\npytest.importorskip('absent')\n")

    run = project.run("--stage", "Unit", code=1)

    assert run.outcomes["test_a.py::style"] == "failed"
    assert [file["id"] for file in run.report["skipped_files"]] == ["test_a.py"]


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


def test_pytest_rerunfailures_and_pytest_timeout_apply(project):
    project.load_plugins()
    project.write_addopts("--reruns 1")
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

    run = project.run("--stage", "Unit", code=1)

    assert run.outcomes == {"test_a.py::test_second_try": "passed", "test_a.py::test_hangs": "failed"}
    assert "Timeout" in run.reasons["test_a.py::test_hangs"]


def test_a_hook_that_fails_as_pytest_starts_is_named_as_the_cause(project):
    project.passing(1)
    project.write("tests/conftest.py", "def pytest_configure(): raise OSError('no licence')\n")

    [row] = project.run("--stage", "Unit", code=1).rows.values()

    assert row["outcome"] == "failed"
    assert "OSError: no licence" in row["reason"]


@pytest.mark.parametrize("version", [7, 8])
@pytest.mark.parametrize("parts", [1, 2])
def test_older_versions_of_pytest_run_tests_and_session_hooks(project, version, parts):
    project.use_packages(f"pytest-{version}")
    project.load_builtin_plugins()
    project.write(
        "tests/conftest.py",
        """
        def pytest_configure(config): config.is_configured = True
        def pytest_sessionfinish(session): print("finished with", session.testscollected)
        """,
    )
    project.write(
        "tests/test_a.py",
        f"""
        import pytest
        def test_version(): assert pytest.version_tuple[0] == {version}
        def test_fails(): assert False
        """,
    )

    run = project.run("--parts", parts, "--", "--junitxml=../own.xml", code=1)

    assert run.outcomes == {"test_a.py::test_version": "passed", "test_a.py::test_fails": "failed"}
    assert run.faults == []
    assert 'failures="1"' in project.read("own.xml")


def test_pytest_retry_retries_within_a_worker(project):
    use_plugin(project, "pytest_retry.retry_plugin")
    project.write(
        "tests/test_a.py",
        """
        import pytest
        tries = []
        @pytest.mark.flaky(retries=1)
        def test_second_try():
            tries.append(1)
            assert len(tries) == 2
        def test_other(): pass
        """,
    )

    assert set(project.run("--parts", 2).outcomes.values()) == {"passed"}


# In both files the second step fails, but only if it runs in the same process as the first.
PYTEST_STEPS = """
    from pytest_steps import test_steps
    @test_steps("first", "second")
    def test_in_steps():
        yield "first"
        assert False
        yield "second"
"""
PYTEST_DEPENDS = """
    import pytest
    def test_first(): pass
    @pytest.mark.depends(on=["test_first"])
    def test_second(): assert False
"""


@pytest.mark.parametrize(
    ("plugin", "tests"),
    [("pytest_steps.plugin", PYTEST_STEPS), ("pytest_depends", PYTEST_DEPENDS)],
    ids=["pytest-steps", "pytest-depends"],
)
def test_a_later_step_runs_in_the_process_that_ran_the_earlier_one(project, plugin, tests):
    use_plugin(project, plugin)
    project.write("tests/test_a.py", tests)

    run = project.run("--parts", 2, "--no-steal", code=1)

    assert sorted(run.outcomes.values()) == ["failed", "passed"]


def test_the_cells_of_a_notebook_stay_together(project):
    project.write(
        "tests/conftest.py",
        """
        import pytest
        class Cell(pytest.Item):
            def runtest(self): exec(self.name, self.parent.variables)
        class Notebook(pytest.File):
            variables = {}
            def collect(self): return [Cell.from_parent(self, name=line) for line in self.path.read_text().split()]
        def pytest_collect_file(file_path, parent):
            if file_path.suffix == ".ipynb":
                return Notebook.from_parent(parent, path=file_path)
        """,
    )
    project.write("tests/demo.ipynb", "a=1\nb=a\n")

    assert list(project.run("--parts", 2, "--no-steal").outcomes.values()) == ["passed", "passed"]


def test_inline_snapshot_trims_only_when_all_tests_ran(project):
    use_plugin(project, "inline_snapshot.pytest_plugin")
    file = project.write(
        "tests/test_a.py",
        """
        from inline_snapshot import snapshot
        known = snapshot([1, 2, 3])
        def test_1(): assert 1 in known
        def test_2(): assert 2 in known
        """,
    )

    project.configure(stage={"splits": 2})
    project.run("--stage", "Unit-1", "--", "--inline-snapshot=trim")
    assert "[1, 2, 3]" in file.read_text()

    project.configure()
    project.run("--", "--inline-snapshot=trim")
    assert "[1, 2]" in file.read_text()


def test_a_plugin_that_runs_all_tests_in_its_own_loop_is_named_and_nothing_runs(project):
    use_plugin(project, "pytest_asyncio_cooperative.plugin")
    project.passing(1)

    run = project.run(code=1)

    assert "pytest_asyncio_cooperative runs the tests in a loop of its own" in run.text
    assert project.started() == []
