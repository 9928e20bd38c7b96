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
