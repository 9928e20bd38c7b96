"""The script runner. A script's outcome comes from what its tests did, and exit code 0 alone is not a pass."""

from sample_code import source
from scripts import PASSING_SCRIPT, main_block, pytest_function, unittest_class, write_scripts


def run_scripts(project, scripts, code):
    """Runs each script as test_NAME.py. Returns the outcomes and the reasons, both by NAME."""
    write_scripts(project, {f"test_{name}": text for name, text in scripts.items()})
    rows = project.run("--parts", 2, code=code).rows
    assert set(rows) == {f"test_{name}.py" for name in scripts}
    outcomes = {name: rows[f"test_{name}.py"]["outcome"] for name in scripts}
    reasons = {name: rows[f"test_{name}.py"]["reason"] for name in scripts}
    return outcomes, reasons


def launch_module(arguments):
    """Code that runs `python -m ARGUMENTS` in a child process, and ignores its exit code."""
    return f"subprocess.run([sys.executable, '-m', {arguments}])"


PLAIN_TEST = "def test_it(): pass\n"
MEASURE = "def measure(): pass\n"
RELAUNCH = "unittest.main() if sys.argv[1:] else subprocess.run([sys.executable, __file__, '-f'])"

PASSING = {
    "unit": PASSING_SCRIPT,
    "nested_failure": unittest_class("unittest.FunctionTestCase(lambda: 1 / 0).run()") + main_block("unittest.main()"),
    "relaunched": unittest_class("pass") + main_block(RELAUNCH),
    "py": pytest_function("pass") + main_block("sys.exit(pytest.main([__file__]))"),
    "by_hand": PLAIN_TEST + main_block("test_it()", "sys.exit(0)"),
    "wrapped": "def go(): pass\ndef test_it(): go()\n" + main_block("go()"),
    "benchmark": MEASURE + main_block("measure()", "sys.exit(0)"),
    "asserts": "assert 1 + 1 == len(sys.argv) + 1\n",
    "verdict": "def measure(): return 0\n" + main_block("status = measure()", "sys.exit(status)"),
    "kept": MEASURE + main_block("result = measure()", "print(result)"),
    "by_id": pytest_function("pass") + main_block(launch_module("'pytest', __file__ + '::test_it'")),
    "by_module": unittest_class("pass") + main_block(launch_module("'unittest', 'test_by_module.TestIt'")),
}
SKIPPING = {
    "unit_skips": unittest_class("self.skipTest('no GPU')") + main_block("unittest.main()"),
    "module_skips": source(
        main_block("import pytest; sys.exit(pytest.main([__file__]))"),
        "import pytest; pytest.importorskip('absent')",
    ),
}
FAILING = {
    "finds_none": "from unittest import main\n" + main_block("main(exit=False)"),
    "launches_none": main_block(launch_module("'pytest', __file__")),
    "gives_up": "def gpus(): return 0\n" + main_block("count = gpus()", "if not count: sys.exit(0)"),
    "no_exit": unittest_class("self.fail('wrong')") + main_block("unittest.main(exit=False)"),
    "dropped": pytest_function("assert 0") + main_block("pytest.main([__file__])"),
    "stopped": pytest_function("pytest.exit('bye', 0)") + main_block("pytest.main([__file__])"),
    "raises": main_block("assert not sys.argv, 'wrong'"),
    "no_main": unittest_class("pass"),
    "wrong_main": PLAIN_TEST + main_block("unittest.main(exit=False)"),
    "early": PLAIN_TEST + main_block("print('no GPU')", "sys.exit(0)", "test_it()"),
}
CRASHING = {
    "vanishes": unittest_class("os._exit(0)") + main_block("unittest.main()"),
}


def test_a_scripts_outcome_is_that_of_its_tests(project):
    outcomes, reasons = run_scripts(project, PASSING | SKIPPING | FAILING | CRASHING, code=1)

    assert outcomes == {
        **dict.fromkeys(PASSING, "passed"),
        **dict.fromkeys(SKIPPING, "skipped"),
        **dict.fromkeys(FAILING, "failed"),
        **dict.fromkeys(CRASHING, "crashed"),
    }
    for name in "no_main", "wrong_main", "early":
        assert reasons[name] == "ran no test"
    assert "AssertionError: wrong" in reasons["no_exit"]


def two_tests(first="pass", second="assert sys.argv"):
    return f"def test_a():\n    {first}\ndef test_b():\n    {second}\n"


def driver_that_leaves(statement):
    """Two tests, and a function that runs this statement between them."""
    driver = f"""
        def drive():
            test_a()
            if sys.argv: {statement}
            test_b()
    """
    return source(two_tests(), driver, main_block("drive()"))


CALL_BOTH = main_block("test_a()", "test_b()")
EXIT_FROM_A_THREAD = "import threading; threading.Timer(0, os._exit, [0]).start(); threading.Event().wait()"

# Each of these exits with code 0 before all its tests are done.
EXITING_EARLY = {
    "inside": two_tests("sys.exit(0)") + CALL_BOTH,
    "inside_last": two_tests(second="sys.exit()") + CALL_BOTH,
    "inside_hard": two_tests("os._exit(0)") + CALL_BOTH,
    "inside_raise": two_tests("raise SystemExit") + CALL_BOTH,
    "inside_last_raise": two_tests(second="raise SystemExit(0)") + CALL_BOTH,
    "inside_256": two_tests("sys.exit(256)") + CALL_BOTH,
    "inside_quit": two_tests("quit()") + CALL_BOTH,
    "inside_early": two_tests(second="if sys.argv: sys.exit(0)\n    assert 0") + CALL_BOTH,
    "inside_async": "import asyncio\nasync def test_a(): sys.exit(0)\n" + main_block("asyncio.run(test_a())"),
    "inside_try": two_tests("sys.exit(0)") + main_block("try: test_a(); test_b()", "finally: print()"),
    "library": two_tests("import argparse; argparse.ArgumentParser().parse_args(['-h'])") + CALL_BOTH,
    "native": two_tests("import ctypes; ctypes.CDLL(None).exit(0)") + CALL_BOTH,
    "replaced": two_tests("os.execvp('true', ['true'])") + CALL_BOTH,
    "thread": two_tests(EXIT_FROM_A_THREAD) + CALL_BOTH,
    "between": two_tests() + main_block("test_a()", "sys.exit(0)", "test_b()"),
    "between_hard": two_tests() + main_block("test_a()", "if sys.argv: os._exit(0)", "test_b()"),
    "driver": driver_that_leaves("sys.exit(0)"),
    "driver_raise": driver_that_leaves("raise SystemExit(0)"),
    "helper": two_tests() + "def need_gpu(): exit(0)\n" + main_block("test_a()", "need_gpu()", "test_b()"),
    "loop": two_tests() + "ALL = [test_a, test_b]\n" + main_block("for one in ALL:\n    one()\n    sys.exit(0)"),
    "before_runner": two_tests() + unittest_class("pass") + main_block("test_a()", "sys.exit(0)", "unittest.main()"),
    "after_runner": two_tests() + unittest_class("pass") + main_block("unittest.main()", "test_a()"),
    "checks": source(
        "def first(): assert sys.argv",
        "def second(): assert not sys.argv",
        main_block("first()", "sys.exit(0)", "second()"),
    ),
}
# Each of these exits with code 0 although a test failed or stopped the rest.
HIDING_A_FAILURE = {
    "masked": two_tests("assert 0") + main_block("try: test_a(); test_b()", "finally: os._exit(0)"),
    "stopped": unittest_class("self._outcome.result.stop()") + main_block("unittest.main()"),
    "handled": two_tests("assert 0") + main_block("try: test_a()", "except Exception: sys.exit(0)"),
    "at_exit": two_tests("assert 0") + "import atexit; atexit.register(lambda: os._exit(0))\n" + CALL_BOTH,
}


def test_a_script_that_exits_with_tests_left_to_do_does_not_pass(project):
    outcomes, reasons = run_scripts(project, EXITING_EARLY | HIDING_A_FAILURE, code=1)

    assert outcomes == dict.fromkeys(EXITING_EARLY, "crashed") | dict.fromkeys(HIDING_A_FAILURE, "failed")
    assert reasons["inside"] == "exited with status 0 in the middle of test_a"
    assert reasons["between"] == "exited with status 0 at line 10, between its tests"


TWO_TESTS = "def test_a(): assert sys.argv\ndef test_b(): assert sys.argv\n"

# Each of these exits on purpose, in a way that resembles an early exit but loses no test.
EXITING_WHEN_DONE = {
    "hard": TWO_TESTS + main_block("test_a()", "test_b()", "os._exit(0)", "print('unreached')"),
    "raised": source(
        TWO_TESTS,
        """
        def go():
            test_a()
            test_b()
            return 0
        """,
        main_block("raise SystemExit(go())"),
    ),
    "some": TWO_TESTS + main_block("test_a()", "if not sys.argv: test_b()", "sys.exit(0)"),
    "either": TWO_TESTS + main_block("if sys.argv:\n    test_a()\n    sys.exit(0)", "test_b()"),
    "loop": TWO_TESTS + main_block("for one in test_a, test_b:\n    one()", "sys.exit(0)"),
    "tries": TWO_TESTS + main_block("for _ in range(3):\n    try: test_a(); sys.exit(0)\n    except OSError: pass"),
    "verdict": source(
        """
        def test_all():
            ok = bool(sys.argv)
            sys.exit(0 if ok else 1)
        """,
        main_block("test_all()"),
    ),
    "verdict_raised": source(
        """
        def test_all():
            ok = bool(sys.argv)
            raise SystemExit(not ok)
        """,
        main_block("test_all()"),
    ),
    "pickled": "import pickle\ndef test_a(): pickle.dumps([os._exit, sys.exit])\n" + main_block("test_a()"),
    "caught": source(
        """
        def test_a():
            try: sys.exit(0)
            except SystemExit: pass
            assert sys.argv
        """,
        main_block("test_a()", "raise SystemExit(0)"),
    ),
    "forks": source(
        """
        def test_a():
            if not os.fork(): os._exit(0)
            assert os.wait()[1] == 0
        """,
        main_block("test_a()"),
    ),
    "spawns": source(
        """
        import multiprocessing
        def test_worker(): sys.exit(0)
        def test_a():
            child = multiprocessing.get_context('spawn').Process(target=test_worker)
            child.start()
            child.join()
            assert child.exitcode == 0
        """,
        main_block("test_a()"),
    ),
    "ranks": source(
        TWO_TESTS,
        main_block(
            """
            if 'RANK' not in os.environ:
                for rank in '10':
                    subprocess.run([sys.executable, __file__], env={**os.environ, 'RANK': rank}, check=True)
                sys.exit(0)
            test_a()
            if os.environ['RANK'] != '0': sys.exit(0)
            test_b()
            """
        ),
    ),
    "benchmark": source(
        """
        def go():
            if not sys.argv[1:]:
                subprocess.run([sys.executable, __file__, 'worker'])
                sys.exit(0)
            assert sys.argv
        """,
        main_block("go()"),
    ),
    "unit_hard": unittest_class("pass") + main_block("try: unittest.main()", "finally: os._exit(0)"),
    "unit_then_more": source(
        TWO_TESTS,
        unittest_class("pass"),
        main_block("try: unittest.main()", "except SystemExit: pass", "test_a()"),
    ),
    "unit_dead_code": unittest_class("pass") + main_block("unittest.main()", "TestIt().test_it()"),
    "py_dead_code": pytest_function("pass") + main_block("sys.exit(pytest.main([__file__]))", "test_it()"),
}


def test_a_script_may_exit_once_its_tests_are_done(project):
    outcomes, _ = run_scripts(project, EXITING_WHEN_DONE, code=0)

    assert outcomes == dict.fromkeys(EXITING_WHEN_DONE, "passed")


def test_a_script_keeps_its_arguments_its_import_path_and_its_sitecustomize(project):
    project.write("lib/sitecustomize.py", "mark = 7")
    script = "import sitecustomize\n" + main_block(
        "assert sys.argv[1:] == ['-f']",
        "assert sys.path[0] == os.getcwd()",
        "assert sitecustomize.mark == 7",
    )
    write_scripts(project, {"test_a": script}, args=["-f"], env={"PYTHONPATH": str(project.root / "lib")})

    assert project.run().outcomes == {"test_a.py": "passed"}


def test_a_script_that_hangs_shows_where(project):
    script = "import time\n" + unittest_class("time.sleep(600)") + main_block("unittest.main()")
    write_scripts(project, {"test_a": script})

    run = project.run("--timeout", "3s", code=1)

    assert run.outcomes == {"test_a.py": "timed_out"}
    assert "in test_it" in run.junit
    assert not project.survivors()
