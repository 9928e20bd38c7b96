//! Tests the prediction for scripts that may leave running their tests to an imported launcher.

use super::EntryPoint;
use crate::project::python::module::Module;

const IMPORTS: &str = "import os, sys, unittest, helpers\nfrom helpers import run_tests\n";
const TEST_CASE: &str = "class TestIt(unittest.TestCase):\n    def test_it(self): pass\n";
const GUARD: &str = "if __name__ == '__main__':\n    main()\n";

fn predict(pieces: &[&str]) -> EntryPoint {
    let text = format!("{IMPORTS}{}", pieces.concat());
    let module = Module::parse("script.py", &text);
    assert_eq!(module.syntax_error(), None);
    EntryPoint::of(&module)
}

#[track_caller]
fn assert_runs_all_tests(pieces: &[&str]) {
    let entry_point = predict(pieces);
    assert!(!entry_point.idle, "{pieces:?}");
    assert!(entry_point.unrun.is_empty(), "{pieces:?}");
}

#[track_caller]
fn assert_is_idle(pieces: &[&str]) {
    assert!(predict(pieces).idle, "{pieces:?}");
}

#[test]
fn a_launcher_under_the_guard_counts() {
    assert_runs_all_tests(&[TEST_CASE, "if __name__ == '__main__':\n    run_tests()\n"]);
}

#[test]
fn a_launcher_outside_the_guard_counts() {
    for launch in [
        "run_tests()\n",
        "helpers.run_tests()\n",
        "sys.exit(run_tests())\n",
        "result = run_tests()\n",
        "launch = run_tests\nlaunch()\n",
        "run_tests()\nif __name__ == '__main__':\n    print('done')\n",
    ] {
        assert_runs_all_tests(&[TEST_CASE, launch]);
    }
}

#[test]
fn a_launcher_in_the_files_own_functions_counts() {
    let main = "def main(): run_tests()\n";
    assert_runs_all_tests(&[TEST_CASE, main, GUARD]);
    assert_runs_all_tests(&[TEST_CASE, main, "main()\n"]);

    let indirect_main = "def launch(): run_tests()\ndef main(): launch()\n";
    assert_runs_all_tests(&[TEST_CASE, indirect_main, GUARD]);
}

#[test]
fn a_launcher_may_run_inherited_or_imported_tests() {
    assert_runs_all_tests(&["class Checks(helpers.Base): pass\n", "run_tests()\n"]);
    assert_runs_all_tests(&["from helpers import TestShared\n", "run_tests()\n"]);
}

#[test]
fn a_launcher_that_is_never_called_does_not_count() {
    assert_is_idle(&[TEST_CASE]);
    assert_is_idle(&[TEST_CASE, "def main(): run_tests()\n"]);

    let unrelated_main = "def launch(): run_tests()\ndef main(): print('done')\n";
    assert_is_idle(&[TEST_CASE, unrelated_main, GUARD]);
}

#[test]
fn setting_up_paths_launches_nothing() {
    assert_is_idle(&["sys.path.insert(0, os.path.dirname(__file__))\n", TEST_CASE]);
}

#[test]
fn a_call_outside_the_guard_does_not_count_in_a_script_without_tests() {
    assert_is_idle(&["helpers.measure()\n"]);
}
