"""`ci-run check` predicts what a run makes of a script, because both apply the observer's `rules.json`."""

HELPERS = """
def measure(): pass
def print_report(): pass
def exit_status(): pass
def register_cuda_ci(*arguments): pass
"""
IMPORTS = "import logging, os, sys, unittest\nfrom helpers import *\n"

TEST_FUNCTION = "def test_it(): pass\n"
TEST_CASE = "class Checks(unittest.TestCase):\n    def test_it(self): pass\n"
HELPER_WITH_TEST_METHOD = "class Model:\n    def test_step(self): pass\n"
FIXTURE_WITH_TEST_NAME = "def fixture(function): return function\n@fixture\ndef test_data(): pass\n"
OWN_MAIN = "def main(): pass\n"


def under_main(statement):
    return f'if __name__ == "__main__":\n    {statement}\n'


SCRIPTS_THAT_RUN_SOMETHING = {
    "imported_call": under_main("measure()"),
    "own_call": OWN_MAIN + under_main("main()"),
    "name_starts_with_print": under_main("print_report()"),
    "name_starts_with_exit": under_main("exit_status()"),
    "method_of_a_result": under_main("logging.getLogger().setLevel(0)"),
    "computed_exit": "STATUS = 0\n" + under_main("sys.exit(STATUS)"),
    "computed_raise": "STATUS = 0\n" + under_main("raise SystemExit(STATUS)"),
    "function_by_hand": TEST_FUNCTION + under_main("test_it()"),
    "method_by_hand": HELPER_WITH_TEST_METHOD + "def main(): Model().test_step()\n" + under_main("main()"),
    "assert_beside_tests": TEST_FUNCTION + under_main("assert sys.argv"),
    "unittest_main": TEST_CASE + under_main("unittest.main()"),
    "text_runner": TEST_CASE + under_main("unittest.TextTestRunner().run(Checks('test_it'))"),
    "reversed_guard": 'if "__main__" == __name__:\n    measure()\n',
}

IDLE_SCRIPTS = {
    "print": under_main("print('done')"),
    "logging": under_main("logging.basicConfig()"),
    "constant_exit": under_main("sys.exit(0)"),
    "quit": under_main("quit()"),
    "immediate_exit": under_main("os._exit(0)"),
    "registration": under_main("register_cuda_ci(1, 'unit')"),
    "framework_helper": under_main("unittest.installHandler()"),
    "no_guard": TEST_CASE,
    "quit_before_tests": TEST_FUNCTION + under_main("quit()"),
    "computed_exit_beside_tests": TEST_FUNCTION + "STATUS = 0\n" + under_main("sys.exit(STATUS)"),
    "assert_beside_runner": TEST_FUNCTION + under_main("assert sys.argv; unittest.main(exit=False)"),
    "uncalled_method": HELPER_WITH_TEST_METHOD + OWN_MAIN + under_main("main()"),
    "uncalled_fixture": FIXTURE_WITH_TEST_NAME + OWN_MAIN + under_main("main()"),
    "uncalled_runner": "def run_tests(): unittest.main()\n" + OWN_MAIN + under_main("main()"),
    "other_modules_guard": 'if __name__ == "package.__main__":\n    measure()\n',
    "loop_as_guard": 'while __name__ == "__main__":\n    measure()\n    break\n',
}


def test_check_rejects_exactly_the_scripts_in_which_a_run_finds_no_test(project):
    project.write("tests/helpers.py", HELPERS)
    for name, text in {**SCRIPTS_THAT_RUN_SOMETHING, **IDLE_SCRIPTS}.items():
        project.write(f"tests/test_{name}.py", IMPORTS + text)
    project.configure(suite={"runner": "script"})
    idle_files = {f"test_{name}.py" for name in IDLE_SCRIPTS}
    other_files = {f"test_{name}.py" for name in SCRIPTS_THAT_RUN_SOMETHING}

    rows = project.run("--parts", 2, code=1).rows
    assert {file for file, row in rows.items() if row["outcome"] == "passed"} == other_files
    assert {file for file, row in rows.items() if row.get("reason") == "ran no test"} == idle_files

    findings = project.json("check", "--static", code=1)["findings"]
    rejected = {finding["file"] for finding in findings if finding["code"] == "no-entry-point"}
    assert rejected == {f"tests/{file}" for file in idle_files}


def test_an_exit_before_a_runner_other_than_main_is_early(project):
    run_checks = "unittest.TextTestRunner().run(Checks('test_it'))"
    early_exit = "def test_first(): pass\ndef run_checks(): RUN\n" + under_main("test_first(); sys.exit(0); CALL")
    scripts = {
        "direct": early_exit.replace("RUN", "pass").replace("CALL", run_checks),
        "through_helper": early_exit.replace("RUN", run_checks).replace("CALL", "run_checks()"),
        "after_the_runner": under_main(f"{run_checks}; sys.exit(0)"),
    }
    project.write("tests/helpers.py", HELPERS)
    for name, text in scripts.items():
        project.write(f"tests/test_{name}.py", IMPORTS + TEST_CASE + text)
    project.configure(suite={"runner": "script"})

    rows = project.run(code=1).rows

    assert {file: row["outcome"] for file, row in rows.items()} == {
        "test_direct.py": "crashed",
        "test_through_helper.py": "crashed",
        "test_after_the_runner.py": "passed",
    }
