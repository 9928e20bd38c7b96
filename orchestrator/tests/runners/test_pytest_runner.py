"""A suite ends under ci-run as it does under plain pytest, whatever its options and its tests' manners."""

import json

import pytest


def test_each_kind_of_outcome(project):
    project.write(
        "tests/test_a.py",
        '''
        """
        >>> 1 + 1
        3
        """
        import logging, unittest, pytest
        @pytest.fixture
        def bad_start(): raise OSError("no model")
        @pytest.fixture
        def bad_end():
            yield
            raise OSError("still in use")
        def test_failed():
            logging.warning("logged %s", "before")
            assert False, "boom"
        def test_setup(bad_start): pass
        def test_teardown(bad_end): pass
        def test_skipped(): pytest.skip("not here")
        @pytest.mark.xfail(reason="known")
        def test_xfailed(): assert False
        @pytest.mark.xfail(reason="known")
        def test_xpassed(): pass
        @pytest.mark.xfail(reason="known", strict=True)
        def test_strict(): pass
        class Case(unittest.TestCase):
            def test_subtests(self):
                for n in range(3):
                    with self.subTest(n=n):
                        self.assertNotEqual(n, 1)
        ''',
    )
    project.configure(suite={"args": ["--doctest-modules"]})
    said = project.run("--stage", "Unit", code=1)
    assert {name.split("::")[-1]: (row["outcome"], row["reason"]) for name, row in said.rows.items()} == {
        "test_a": ("failed", f"{project.root}/tests/test_a.py:2: DocTestFailure"),
        "test_failed": ("failed", "AssertionError: boom"),
        "test_setup": ("failed", "in set-up: OSError: no model"),
        "test_teardown": ("failed", "in teardown: OSError: still in use"),
        "test_skipped": ("skipped", "not here"),
        "test_xfailed": ("xfailed", "known"),
        "test_xpassed": ("xpassed", "known"),
        "test_strict": ("failed", "[XPASS(strict)] known"),
        "test_subtests": ("failed", "AssertionError: 1 == 1"),
    }
    assert "logged before" in said.junit and not said.faults


def test_tests_see_what_plain_pytest_shows_them_and_cannot_upset_the_worker(project):
    project.write("tests/inner/check.py", "def test_inner(): pass\n")
    project.write(
        "tests/test_a.py",
        """
        import io, os, subprocess, sys, time, pytest
        def test_input():
            with pytest.raises(OSError):
                input()
        def test_path():
            assert os.getcwd() in sys.path and not any("pytest-worker" in folder for folder in sys.path)
            assert sys.modules["__main__"].__package__ == "pytest"
        def test_vandal():
            sys.stdout.close()
            sys.stderr = io.StringIO()
            os.closerange(1, 4)
        def test_streams_are_back(capfd):
            print("é")
            os.system("echo child")
            assert capfd.readouterr().out == "é\\nchild\\n"
        def test_fork(tmp_path):
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
        def test_nested():
            subprocess.run([sys.executable, "-m", "pytest", "--noconftest", "inner/check.py"], check=True)
        def test_terminal(pytestconfig):
            pytestconfig.pluginmanager.get_plugin("terminalreporter").write_line("hello")
        """,
    )
    said = project.run("--stage", "Unit")
    assert list(said.outcomes.values()) == ["passed"] * 7
    assert len(project.started()) == 7 and len({seen["pid"] for seen in project.trace()}) == 1


def test_options_for_one_whole_run_are_set_aside(project):
    project.load_plugins()
    project.write("tests/pytest.ini", "[pytest]\naddopts = -n 3 -x --sw --lf\n")
    project.write("tests/test_a.py", "def test_1(tmp_path): assert False\ndef test_2(tmp_path): pass\n")
    said = project.run("--stage", "Unit", code=1)
    assert list(said.outcomes.values()) == ["failed", "passed"]
    assert len(list(said.folder.glob("part*/worker-*.log"))) == 1


@pytest.mark.parametrize(
    "file, text, cause",
    [
        ("tests_early/conftest.py", "import missing_module", "missing_module"),
        ("late/conftest.py", "import missing_module", "missing_module"),
        ("late/test_b.py", "import sys; sys.exit(0)", "SystemExit"),
    ],
)
def test_a_broken_import_costs_only_what_needs_it(project, file, text, cause):
    [sound] = project.passing(1)
    project.passing(1, file.split("/")[0] + "/test_b.py")
    project.write(f"tests/{file}", text)
    outcomes = (said := project.run("--stage", "Unit", code=1)).outcomes
    assert outcomes.pop(sound) == "passed"
    assert list(outcomes.values()) == ["failed"] and cause in said.text


def test_a_file_and_its_folder_can_both_be_listed(project):
    tests = project.passing(1, "unit/test_a.py") + project.passing(1, "unit/test_b.py")
    tests += project.passing(1, "unit/odd_name.py")
    project.listing(["unit/test_a.py", "unit", "unit/odd_name.py"])
    project.run("--stage", "Unit")
    assert sorted(project.started()) == sorted(tests)


def test_a_repeated_test_starts_afresh_but_keeps_wider_fixtures(project):
    project.write(
        "tests/test_a.py",
        """
        import pytest
        built = []
        @pytest.fixture(scope="module")
        def wide(): built.append("wide")
        @pytest.fixture
        def narrow(): return []
        class TestIt:
            def test_it(self, wide, narrow):
                assert built == ["wide"] and not narrow and not vars(self)
                narrow.append(1)
                self.used = True
        """,
    )
    project.run("--stage", "Unit", "--repeat", 3)
    assert len(project.started()) == 3


def test_files_taken_from_another_part_share_the_session(project):
    project.write(
        "tests/conftest.py",
        """
        import os, pytest
        @pytest.fixture(scope="session", autouse=True)
        def once():
            open(f"../session-{os.getpid()}", "x").close()
        """,
    )
    project.write("tests/a/test_first.py", "def test_it(): pass\n")
    project.write(
        "tests/b/test_waits.py",
        """
        import os, time
        def test_it():
            while not os.path.exists("../taken"):
                time.sleep(0.01)
        def test_reserved(): pass
        """,
    )
    project.write("tests/c/conftest.py", "import pytest\n@pytest.fixture\ndef flag(): return '../taken'\n")
    project.write("tests/c/test_taken.py", "def test_it(flag): open(flag, 'w').close()\n")
    seconds = {"a/test_first.py::test_it": 90, "b/test_waits.py::test_it": 31, "b/test_waits.py::test_reserved": 30}
    project.write("ci/durations.json", json.dumps({**seconds, "c/test_taken.py::test_it": 29}))
    rows = project.run("--stage", "Unit", "--parts", 2, "--timeout", "30s").rows
    assert rows["c/test_taken.py::test_it"]["part"] == rows["a/test_first.py::test_it"]["part"]


@pytest.mark.parametrize(
    "suite, cause",
    [({"args": ["--no-such-option"]}, "--no-such-option"), ({"env": {"PYTHONPATH": "hidden"}}, "install pytest")],
)
def test_a_suite_that_cannot_work_is_bad_input(project, suite, cause):
    project.passing(1)
    project.write("tests/hidden/pytest.py", "raise ImportError('no pytest here')\n")
    project.configure(suite=suite)
    assert cause in project.call("--stage", "Unit", code=2).text


def test_coverage_is_one_result_for_all_parts(project):
    project.load_plugins()
    project.write("tests/pytest.ini", "[pytest]\naddopts = --cov=lib --cov-report=json --cov-fail-under=100\n")
    library = "def a():\n    return 1\ndef b():\n    return 2\n"
    project.write("tests/lib.py", library)
    project.write("tests/test_a.py", "import lib\ndef test_a(): lib.a()\ndef test_b(): lib.b()\n")
    project.run("--stage", "Unit", "--parts", 2, "--no-steal")
    assert json.loads((project.root / "tests/coverage.json").read_text())["totals"]["percent_covered"] == 100
    project.write("tests/lib.py", library + "def c():\n    return 3\n")
    assert "below the required 100%" in project.run("--stage", "Unit", "--parts", 2, code=1).text
