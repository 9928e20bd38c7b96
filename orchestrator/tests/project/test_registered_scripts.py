"""Scripts that put themselves on a list, as SGLang's do with calls such as `register_cuda_ci(est_time, suite)`."""

import pytest
from scripts import HEAD, PASSING_SCRIPT, main_block, pytest_function, unittest_class, write_scripts

STAGE = {"context": "unit", "facts": {"hw": "cuda", "nightly": False}}
REGISTRATION = 'register_cuda_ci(1, "unit")\n'


def write_registered_scripts(project, scripts, pattern="*.py"):
    write_scripts(project, scripts, stage=STAGE, registered=[pattern])


def test_registrations_become_entries_with_estimates_and_waivers(project):
    scripts = {
        "a b": 'register_amd_ci(7, "unit")\nregister_cuda_ci(est_time=90, suite="unit")\n' + PASSING_SCRIPT,
        "off": 'register_cuda_ci(1, "unit", disabled="see #1")\n',
        "nightly": 'register_cuda_ci(1, "unit", True)\n' + PASSING_SCRIPT,
    }
    write_registered_scripts(project, scripts, pattern="**/*.py")

    entries = project.json("list", "--stage", "Unit")["entries"]
    assert [(entry["entry"], entry["line"], entry["waiver"]) for entry in entries] == [
        ("a b.py", 5, None),
        ("off.py", 4, {"action": "skip", "reason": "see #1"}),
    ]
    assert project.json("which", "a b.py")["stages"] == ["Unit-1"]

    # The registered estimate counts until a duration has been recorded.
    assert project.json("plan")["parts"][0]["estimate_s"] == pytest.approx(90, abs=1)
    project.write_durations({"a b.py": 20})
    assert project.json("plan")["parts"][0]["estimate_s"] == pytest.approx(20, abs=1)

    assert project.run().outcomes == {"a b.py": "passed", "off.py": "waived"}


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_registration_is_read_however_the_file_was_saved(project, newline):
    write_registered_scripts(project, {})
    code = HEAD + 'register_cuda_ci(  # why\n1, "unit")\n' + PASSING_SCRIPT
    (project.root / "tests/a.py").write_text(code, encoding="utf-8-sig", newline=newline)

    entries = project.json("list", "--stage", "Unit")["entries"]

    assert [entry["line"] for entry in entries] == [4]
    assert project.json("check", "--static")["findings"] == []


TWO_CLASSES = unittest_class("pass", "TestOther") + unittest_class("pass")
TWO_CASES = "@pytest.mark.parametrize('n', [1, 2])\ndef test_it(n): pass\n"
RUN_ONE_CLASS = "unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(TestIt))"

SCRIPTS_THAT_RUN_EVERY_TEST = {
    "both": REGISTRATION + TWO_CLASSES + main_block("unittest.main(defaultTest=['TestIt', 'TestOther.test_it'])"),
    "by_hand": REGISTRATION + pytest_function("pass") + "def go(): test_it()\n" + main_block("go()"),
    "each": REGISTRATION + TWO_CASES + main_block("test_it(1); test_it(2)"),
    "helper": 'register_cuda_ci(0, "", disabled="a helper")\n',
    "sound": REGISTRATION + PASSING_SCRIPT,
}
SCRIPTS_WITH_A_TEST_THAT_NEVER_RUNS = {
    "after": REGISTRATION + PASSING_SCRIPT + unittest_class("pass", "TestOther"),
    "chosen": REGISTRATION + TWO_CLASSES + main_block("unittest.main(defaultTest='TestIt')"),
    "class": REGISTRATION + TWO_CLASSES + main_block(RUN_ONE_CLASS),
    "forgotten": PASSING_SCRIPT,
    "grid": REGISTRATION + TWO_CASES + main_block("test_it(1)"),
    "lost": REGISTRATION + 'register_amd_ci(1, "unit")\n' + PASSING_SCRIPT,
    "mixed": REGISTRATION + "def test_extra(): pass\n" + PASSING_SCRIPT,
    "no_main": REGISTRATION + unittest_class("pass"),
}


@pytest.mark.parametrize("flags", [[], ["--static"]])
def test_check_finds_tests_that_would_never_run(project, flags):
    def findings():
        found = project.json("check", *flags, code=1)["findings"]
        return [(finding["file"], finding["line"], finding["code"]) for finding in found]

    write_registered_scripts(project, SCRIPTS_THAT_RUN_EVERY_TEST | SCRIPTS_WITH_A_TEST_THAT_NEVER_RUNS)

    assert findings() == [
        ("tests/after.py", 9, "unrun-test"),
        ("tests/chosen.py", 5, "unrun-test"),
        ("tests/class.py", 5, "unrun-test"),
        ("tests/forgotten.py", 1, "unlisted-test"),
        ("tests/grid.py", 6, "unrun-test"),
        ("tests/lost.py", 5, "unreachable-block"),
        ("tests/mixed.py", 5, "unrun-test"),
        ("tests/no_main.py", 1, "no-entry-point"),
    ]

    # A registration that cannot be read stops the check, and a run.
    write_registered_scripts(project, {"sound": 'register_cuda_ci(1, "unit",\n  disabled=WHY)\n'})
    assert findings() == [("tests/sound.py", 5, "bad-syntax")]
    assert "`disabled` is not a literal" in project.call("run", code=2).text
