"""The pytest worker. Tests see what plain pytest shows them, and get the outcomes that it gives."""

import gc
import sys

import pytest
from sample_code import source


@pytest.fixture(autouse=True)
def as_for_users(project):
    project.load_builtin_plugins()
    project.disable_speedups()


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

    run = project.run("--stage", "Unit", code=1)

    assert {test.split("::")[-1]: (row["outcome"], row["reason"]) for test, row in run.rows.items()} == {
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
    assert "logged before" in run.junit
    assert not run.faults


def test_tests_see_a_plain_pytest_and_cannot_break_the_worker_by_closing_streams_or_forking(project):
    project.write("tests/inner/check.py", "def test_inner(): pass\n")
    project.write(
        "tests/test_a.py",
        """
        import io, os, subprocess, sys, pytest
        def test_input():
            with pytest.raises(OSError):
                input()
        def test_path():
            assert os.getcwd() in sys.path
            assert not any("pytest-worker" in folder for folder in sys.path)
            assert sys.modules["__main__"].__package__ == "pytest"
        def test_closes_streams():
            sys.stdout.close()
            sys.stderr = io.StringIO()
            os.closerange(1, 4)
        def test_streams_are_back(capfd):
            print("é")
            os.system("echo child")
            assert capfd.readouterr().out == "é\\nchild\\n"
        def test_fork(tmp_path):
            child = os.fork()
            if child:
                assert os.waitpid(child, 0)[1] == 0
        def test_nested():
            subprocess.run([sys.executable, "-m", "pytest", "--noconftest", "inner/check.py"], check=True)
        def test_terminal(pytestconfig):
            pytestconfig.pluginmanager.get_plugin("terminalreporter").write_line("hello")
        """,
    )

    run = project.run("--stage", "Unit")

    assert list(run.outcomes.values()) == ["passed"] * 7
    assert len(project.started()) == 7
    assert len(set(project.traced("pid"))) == 1


def test_output_goes_to_a_regular_file_and_a_wrapper_may_close_every_descriptor(project):
    launcher = project.write("launch.py", "import subprocess, sys\nsys.exit(subprocess.call(sys.argv[1:]))\n")
    project.configure(suite={"wrapper": [sys.executable, str(launcher)]})
    # A pipe would take only part of the first test's write, and refuse its fsync. The second truncates the file.
    project.write(
        "tests/test_a.py",
        """
        import os
        def test_1():
            os.set_blocking(1, False)
            assert os.write(1, b"x" * 4_000_000) == 4_000_000
            os.fsync(1)
        def test_2():
            os.system("echo emptied > /dev/stderr")
            print("and goes on")
            assert False
        """,
    )

    run = project.run(code=1)

    assert list(run.outcomes.values()) == ["passed", "failed"]
    assert "emptied\nand goes on" in run.junit


@pytest.mark.parametrize(("at_import", "threshold"), [("", gc.get_threshold()[0]), ("gc.set_threshold(123)", 123)])
def test_tests_get_the_garbage_collector_settings_that_plain_pytest_gives_them(project, at_import, threshold):
    test = f"""
        def test_it():
            assert gc.isenabled()
            assert gc.get_threshold()[0] == {threshold}
    """
    project.write("tests/test_a.py", source("import gc", at_import, test))

    assert project.run().outcomes == {"test_a.py::test_it": "passed"}


def test_options_that_control_a_whole_pytest_run_are_ignored(project):
    project.load_plugins()
    project.write_addopts("-n 3 -x --sw --lf")
    project.write("tests/test_a.py", "def test_1(tmp_path): assert False\ndef test_2(tmp_path): pass\n")

    run = project.run("--stage", "Unit", code=1)

    assert list(run.outcomes.values()) == ["failed", "passed"]
    assert len(list(run.folder.glob("part*/worker-*.log"))) == 1


def test_a_repeated_test_starts_afresh_but_keeps_fixtures_of_a_wider_scope(project):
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
                assert built == ["wide"]
                assert not narrow
                assert not vars(self)
                narrow.append(1)
                self.used = True
        """,
    )

    project.run("--stage", "Unit", "--repeat", 3)

    assert len(project.started()) == 3


def test_a_file_taken_over_from_another_part_sets_up_no_session_fixture_twice(project):
    # Mode "x" fails if one process sets up this fixture twice.
    project.write(
        "tests/conftest.py",
        """
        import os, pytest
        @pytest.fixture(scope="session", autouse=True)
        def once():
            open(f"../session-{os.getpid()}", "x").close()
        """,
    )
    # One part gets test_first.py. The other gets the rest, and is stuck until test_taken.py is taken over.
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
    project.write_durations(
        {
            "a/test_first.py::test_it": 90,
            "b/test_waits.py::test_it": 31,
            "b/test_waits.py::test_reserved": 30,
            "c/test_taken.py::test_it": 29,
        }
    )

    rows = project.run("--stage", "Unit", "--parts", 2, "--timeout", "30s").rows

    assert rows["c/test_taken.py::test_it"]["part"] == rows["a/test_first.py::test_it"]["part"]


@pytest.mark.parametrize(
    "fixture_arguments",
    ['scope="session"', 'scope="module", params=[1, 2]'],
    ids=["at-the-end", "as-its-parameter-changes"],
)
def test_no_retry_or_waiver_excuses_a_failed_teardown_of_a_shared_fixture(project, fixture_arguments):
    project.write(
        "tests/test_a.py",
        f"""
        import pytest
        leaked = []
        @pytest.fixture({fixture_arguments}, autouse=True)
        def no_leaks():
            yield
            assert not leaked or not leaked.pop(), "memory leaked"
        def test_1(request): leaked.append("2" not in request.node.name)
        def test_2(): pass
        """,
    )
    project.write("waives.txt", "test_a.py UNSTABLE (known)\n")

    run = project.run("--retries", 1, code=1)

    assert run.faults == ["teardown"]
    assert "no_leaks failed in teardown: AssertionError: memory leaked" in run.text


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ({"python": "no-such-python"}, "no-such-python"),
        ({"args": ["--wat"]}, "--wat"),
        ({"args": ["--no-such-option"]}, "--no-such-option"),
        ({"env": {"PYTHONPATH": "hidden"}}, "install pytest"),
    ],
)
def test_a_suite_whose_pytest_cannot_start_is_refused(project, suite, message):
    project.passing(1)
    project.write("tests/hidden/pytest.py", "raise ImportError('no pytest here')\n")
    project.configure(suite=suite)

    assert message in project.call("--stage", "Unit", code=2).stderr
