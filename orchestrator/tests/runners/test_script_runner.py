"""The script runner, and files that register themselves."""

import pytest

HEAD = "import os, subprocess, sys, unittest\ndef register_cuda_ci(*a, **k): pass\nregister_amd_ci = register_cuda_ci\n"
HERE = 'register_cuda_ci(1, "unit")\n'


def main(*lines):
    return 'if __name__ == "__main__":\n' + "".join(f"    {line}\n" for line in lines)


def case(body):
    return f"class TestIt(unittest.TestCase):\n    def test_it(self): {body}\n"


def function(body):
    return f"import pytest\ndef test_it(): {body}\n"


def launch(words):
    return f"subprocess.run([sys.executable, '-m', {words}])"


def scripts(project, files, **suite):
    for name, text in files.items():
        project.write(f"tests/{name}.py", HEAD + text)
    stage = {"context": "unit", "facts": {"hw": "cuda", "nightly": False}} if "registered" in suite else {}
    project.configure(suite={"runner": "script", **suite}, stage=stage)


def test_a_script_ends_as_its_tests_did(project):
    inner = "unittest.FunctionTestCase(lambda: 1 / 0).run()"
    relaunch = "unittest.main() if sys.argv[1:] else subprocess.run([sys.executable, __file__, '-f'])"
    files = {
        "unit": (case("pass") + main("unittest.main()"), "passed"),
        "nested_failure": (case(inner) + main("unittest.main()"), "passed"),
        "relaunched": (case("pass") + main(relaunch), "passed"),
        "py": (function("pass") + main("sys.exit(pytest.main([__file__]))"), "passed"),
        "by_hand": ("def test_it(): pass\n" + main("test_it()", "sys.exit(0)"), "passed"),
        "wrapped": ("def go(): pass\ndef test_it(): go()\n" + main("go()"), "passed"),
        "benchmark": ("def measure(): pass\n" + main("measure()", "sys.exit(0)"), "passed"),
        "asserts": ("assert 1 + 1 == len(sys.argv) + 1\n", "passed"),
        "verdict": ("def measure(): return 0\n" + main("status = measure()", "sys.exit(status)"), "passed"),
        "kept": ("def measure(): pass\n" + main("result = measure()", "print(result)"), "passed"),
        "by_id": (function("pass") + main(launch("'pytest', __file__ + '::test_it'")), "passed"),
        "by_module": (case("pass") + main(launch("'unittest', 'test_by_module.TestIt'")), "passed"),
        "finds_none": ("from unittest import main\n" + main("main(exit=False)"), "failed"),
        "launches_none": (main(launch("'pytest', __file__")), "failed"),
        "gives_up": ("def gpus(): return 0\n" + main("count = gpus()", "if not count: sys.exit(0)"), "failed"),
        "unit_skips": (case("self.skipTest('no GPU')") + main("unittest.main()"), "skipped"),
        "module_skips": (
            main("import pytest; sys.exit(pytest.main([__file__]))") + "import pytest; pytest.importorskip('absent')\n",
            "skipped",
        ),
        "no_exit": (case("self.fail('wrong')") + main("unittest.main(exit=False)"), "failed"),
        "dropped": (function("assert 0") + main("pytest.main([__file__])"), "failed"),
        "stopped": (function("pytest.exit('bye', 0)") + main("pytest.main([__file__])"), "failed"),
        "raises": (main("assert not sys.argv, 'wrong'"), "failed"),
        "no_main": (case("pass"), "failed"),
        "wrong_main": ("def test_it(): pass\n" + main("unittest.main(exit=False)"), "failed"),
        "early": ("def test_it(): pass\n" + main("print('no GPU')", "sys.exit(0)", "test_it()"), "failed"),
        "vanishes": (case("os._exit(0)") + main("unittest.main()"), "crashed"),
    }
    scripts(project, {f"test_{name}": text for name, (text, _) in files.items()})
    run = project.run("--parts", 2, code=1)
    assert run.outcomes == {f"test_{name}.py": outcome for name, (_, outcome) in files.items()}
    assert {run.rows[f"test_{name}.py"]["reason"] for name in ("no_main", "wrong_main", "early")} == {"ran no test"}
    assert "AssertionError: wrong" in run.rows["test_no_exit.py"]["reason"]


def test_a_script_that_leaves_with_tests_undone_does_not_pass(project):
    def pair(first="pass", second="assert sys.argv"):
        return f"def test_a():\n    {first}\ndef test_b():\n    {second}\n"

    both = main("test_a()", "test_b()")
    driver = "def drive():\n    test_a()\n    if sys.argv: {}\n    test_b()\n"
    watchdog = "import threading; threading.Timer(0, os._exit, [0]).start(); threading.Event().wait()"
    checks = "def first(): assert sys.argv\ndef second(): assert not sys.argv\n"
    files = {
        "inside": pair("sys.exit(0)") + both,
        "inside_last": pair(second="sys.exit()") + both,
        "inside_hard": pair("os._exit(0)") + both,
        "inside_raise": pair("raise SystemExit") + both,
        "inside_last_raise": pair(second="raise SystemExit(0)") + both,
        "inside_256": pair("sys.exit(256)") + both,
        "inside_quit": pair("quit()") + both,
        "inside_early": pair(second="if sys.argv: sys.exit(0)\n    assert 0") + both,
        "inside_async": "import asyncio\nasync def test_a(): sys.exit(0)\n" + main("asyncio.run(test_a())"),
        "inside_try": pair("sys.exit(0)") + main("try: test_a(); test_b()", "finally: print()"),
        "library": pair("import argparse; argparse.ArgumentParser().parse_args(['-h'])") + both,
        "native": pair("import ctypes; ctypes.CDLL(None).exit(0)") + both,
        "replaced": pair("os.execvp('true', ['true'])") + both,
        "thread": pair(watchdog) + both,
        "between": pair() + main("test_a()", "sys.exit(0)", "test_b()"),
        "between_hard": pair() + main("test_a()", "if sys.argv: os._exit(0)", "test_b()"),
        "driver": pair() + driver.format("sys.exit(0)") + main("drive()"),
        "driver_raise": pair() + driver.format("raise SystemExit(0)") + main("drive()"),
        "helper": pair() + "def need_gpu(): exit(0)\n" + main("test_a()", "need_gpu()", "test_b()"),
        "loop": pair() + "ALL = [test_a, test_b]\n" + main("for one in ALL:", "    one()", "    sys.exit(0)"),
        "before_runner": pair() + case("pass") + main("test_a()", "sys.exit(0)", "unittest.main()"),
        "after_runner": pair() + case("pass") + main("unittest.main()", "test_a()"),
        "checks": checks + main("first()", "sys.exit(0)", "second()"),
    }
    masked = {
        "masked": pair("assert 0") + main("try: test_a(); test_b()", "finally: os._exit(0)"),
        "stopped": case("self._outcome.result.stop()") + main("unittest.main()"),
        "handled": pair("assert 0") + main("try: test_a()", "except Exception: sys.exit(0)"),
        "at_exit": pair("assert 0") + "import atexit; atexit.register(lambda: os._exit(0))\n" + both,
    }
    scripts(project, {f"test_{name}": text for name, text in {**files, **masked}.items()})
    run = project.run("--parts", 2, code=1)
    expected = {f"test_{name}.py": "failed" if name in masked else "crashed" for name in [*files, *masked]}
    assert run.outcomes == expected
    assert run.rows["test_inside.py"]["reason"] == "exited with status 0 in the middle of test_a"
    assert run.rows["test_between.py"]["reason"] == "exited with status 0 at line 10, between its tests"


def test_a_script_may_exit_once_its_tests_are_done(project):
    pair = "def test_a(): assert sys.argv\ndef test_b(): assert sys.argv\n"
    ranks = "subprocess.run([sys.executable, __file__], env={**os.environ, 'RANK': rank}, check=True)"
    launcher = ["if 'RANK' not in os.environ:", f"    for rank in '10': {ranks}", "    sys.exit(0)"]
    caught = "def test_a():\n    try: sys.exit(0)\n    except SystemExit: pass\n    assert sys.argv\n"
    forks = "def test_a():\n    if not os.fork(): os._exit(0)\n    assert os.wait()[1] == 0\n"
    spawns = "import multiprocessing\ndef test_worker(): sys.exit(0)\ndef test_a():\n"
    spawns += "    child = multiprocessing.get_context('spawn').Process(target=test_worker)\n"
    spawns += "    child.start(); child.join(); assert child.exitcode == 0\n"
    benchmark = "def go():\n    if not sys.argv[1:]:\n        subprocess.run([sys.executable, __file__, 'worker'])\n"
    benchmark += "        sys.exit(0)\n    assert sys.argv\n"
    files = {
        "hard": pair + main("test_a()", "test_b()", "os._exit(0)", "print('unreached')"),
        "raised": pair + "def go():\n    test_a()\n    test_b()\n    return 0\n" + main("raise SystemExit(go())"),
        "some": pair + main("test_a()", "if not sys.argv: test_b()", "sys.exit(0)"),
        "either": pair + main("if sys.argv:", "    test_a()", "    sys.exit(0)", "test_b()"),
        "loop": pair + main("for one in test_a, test_b:", "    one()", "sys.exit(0)"),
        "tries": pair + main("for _ in range(3):", "    try: test_a(); sys.exit(0)", "    except OSError: pass"),
        "verdict": "def test_all():\n    ok = bool(sys.argv)\n    sys.exit(0 if ok else 1)\n" + main("test_all()"),
        "verdict_raised": "def test_all():\n    ok = bool(sys.argv)\n    raise SystemExit(not ok)\n"
        + main("test_all()"),
        "pickled": "import pickle\ndef test_a(): pickle.dumps([os._exit, sys.exit])\n" + main("test_a()"),
        "caught": caught + main("test_a()", "raise SystemExit(0)"),
        "forks": forks + main("test_a()"),
        "spawns": spawns + main("test_a()"),
        "ranks": pair + main(*launcher, "test_a()", "if os.environ['RANK'] != '0': sys.exit(0)", "test_b()"),
        "benchmark": benchmark + main("go()"),
        "unit_hard": case("pass") + main("try: unittest.main()", "finally: os._exit(0)"),
        "unit_then_more": pair + case("pass") + main("try: unittest.main()", "except SystemExit: pass", "test_a()"),
        "unit_dead_code": case("pass") + main("unittest.main()", "TestIt().test_it()"),
        "py_dead_code": function("pass") + main("sys.exit(pytest.main([__file__]))", "test_it()"),
    }
    scripts(project, {f"test_{name}": text for name, text in files.items()})
    assert project.run("--parts", 2).outcomes == {f"test_{name}.py": "passed" for name in files}


def test_a_script_keeps_its_arguments_path_and_sitecustomize(project):
    project.write("lib/sitecustomize.py", "mark = 7")
    check = "assert (sys.argv[1:], sys.path[0], sitecustomize.mark) == (['-f'], os.getcwd(), 7)"
    files = {"test_a": "import sitecustomize\n" + main(check)}
    scripts(project, files, args=["-f"], env={"PYTHONPATH": str(project.root / "lib")})
    assert project.run().outcomes == {"test_a.py": "passed"}


def test_a_script_that_hangs_shows_where(project):
    scripts(project, {"test_a": "import time\n" + case("time.sleep(600)") + main("unittest.main()")})
    run = project.run("--timeout", "3s", code=1)
    assert run.outcomes == {"test_a.py": "timed_out"}
    assert "in test_it" in run.junit
    assert not project.survivors()


def test_registrations_are_entries_with_times_and_waivers(project):
    body = case("pass") + main("unittest.main()")
    files = {
        "a b": 'register_amd_ci(7, "unit")\nregister_cuda_ci(est_time=90, suite="unit")\n' + body,
        "off": 'register_cuda_ci(1, "unit", disabled="see #1")\n',
        "nightly": 'register_cuda_ci(1, "unit", True)\n' + body,
    }
    scripts(project, files, registered=["**/*.py"])
    listed = [(one["entry"], one["line"], one["waiver"]) for one in project.json("list", "--stage", "Unit")["entries"]]
    assert listed == [("a b.py", 5, None), ("off.py", 4, {"action": "skip", "reason": "see #1"})]
    assert project.json("which", "a b.py")["stages"] == ["Unit-1"]
    assert project.json("plan")["parts"][0]["estimate_s"] == pytest.approx(90, abs=1)
    project.write("ci/durations.json", '{"a b.py": 20}')
    assert project.json("plan")["parts"][0]["estimate_s"] == pytest.approx(20, abs=1)
    assert project.run().outcomes == {"a b.py": "passed", "off.py": "waived"}


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_registration_is_read_however_the_file_was_saved(project, ending):
    scripts(project, {}, registered=["*.py"])
    text = HEAD + 'register_cuda_ci(  # why\n1, "unit")\n' + case("pass") + main("unittest.main()")
    (project.root / "tests/a.py").write_text(text, encoding="utf-8-sig", newline=ending)
    assert [one["line"] for one in project.json("list", "--stage", "Unit")["entries"]] == [4]
    assert project.json("check", "--static")["findings"] == []


@pytest.mark.parametrize("flags", [[], ["--static"]])
def test_check_finds_what_never_runs(project, flags):
    sound, other = case("pass") + main("unittest.main()"), case("pass").replace("TestIt", "TestOther")
    by_class = "unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(TestIt))"
    files = {
        "after": HERE + sound + other,
        "both": HERE + other + case("pass") + main("unittest.main(defaultTest=['TestIt', 'TestOther.test_it'])"),
        "chosen": HERE + other + case("pass") + main("unittest.main(defaultTest='TestIt')"),
        "class": HERE + other + case("pass") + main(by_class),
        "sound": HERE + sound,
        "by_hand": HERE + function("pass") + "def go(): test_it()\n" + main("go()"),
        "each": HERE + "@pytest.mark.parametrize('n', [1, 2])\ndef test_it(n): pass\n" + main("test_it(1); test_it(2)"),
        "helper": 'register_cuda_ci(0, "", disabled="a helper")\n',
        "forgotten": sound,
        "lost": HERE + 'register_amd_ci(1, "unit")\n' + sound,
        "no_main": HERE + case("pass"),
        "mixed": HERE + "def test_extra(): pass\n" + sound,
        "grid": HERE + "@pytest.mark.parametrize('n', [1, 2])\ndef test_it(n): pass\n" + main("test_it(1)"),
    }
    scripts(project, files, registered=["*.py"])

    def found():
        return [(one["file"], one["line"], one["code"]) for one in project.json("check", *flags, code=1)["findings"]]

    assert found() == [
        ("tests/after.py", 9, "unrun-test"),
        ("tests/chosen.py", 5, "unrun-test"),
        ("tests/class.py", 5, "unrun-test"),
        ("tests/forgotten.py", 1, "unlisted-test"),
        ("tests/grid.py", 6, "unrun-test"),
        ("tests/lost.py", 5, "unreachable-block"),
        ("tests/mixed.py", 5, "unrun-test"),
        ("tests/no_main.py", 1, "no-entry-point"),
    ]
    scripts(project, {"sound": 'register_cuda_ci(1, "unit",\n  disabled=WHY)\n'}, registered=["*.py"])
    assert found() == [("tests/sound.py", 5, "bad-syntax")]
    assert "`disabled` is not a literal" in project.call("run", code=2).text
