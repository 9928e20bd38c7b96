//! Predicts which of a file's tests `python FILE` never runs.
//!
//! Wherever the source leaves doubt, a test counts as run. At run time the observer's
//! `work_signs.py` decides the same question from the same rules, so keep the two in step.

pub mod rules;
mod summary;
#[cfg(test)]
mod tests;

use tree_sitter::Node;

use super::module::{Module, children};
use crate::error::Location;
use rules::RULES;
use summary::{Definition, Summary};

/// A script that uses one of these names may find its tests by reflection.
const REFLECTION: [&str; 6] = ["globals", "locals", "vars", "getmembers", "modules", "eval"];
/// Scripts often call these functions, and those of `os.path`, to set constants and search paths.
/// None of them can launch tests.
const PLAIN_CALLS: [&str; 9] = [
    "os.getenv",
    "Path",
    "pathlib.Path",
    ".resolve",
    "str",
    "int",
    "len",
    "list",
    "range",
];

/// What is wrong with running a file as a script. The default value means that nothing is.
#[derive(Debug, Default)]
pub struct EntryPoint {
    /// Running the file runs no test at all.
    pub idle: bool,
    /// The location of `if __name__ == "__main__"`.
    pub guard: Option<Location>,
    /// The test functions and classes that never run.
    pub unrun: Vec<(String, Location)>,
    /// Parametrised tests that the script calls only once, which skips their other parameters.
    pub called_by_hand: Vec<(String, Location)>,
}

impl EntryPoint {
    pub fn of<'a>(module: &'a Module<'a>) -> Self {
        let script = Script::read(module);
        let mut reached = script.top_level.clone();
        reached.follow(&script.definitions);
        if reached.may_start_pytest() || script.main_uses_reflection() {
            return Self::default();
        }
        let execution = Execution::new(&script, reached);

        let (run, mut unrun): (Vec<_>, Vec<_>) =
            collectable_tests(&script.definitions).partition(|test| execution.runs(test));
        unrun.extend(collectable_tests(&script.late_definitions));
        if run.is_empty() && !execution.uses_unittest && execution.may_call_imported_launcher() {
            return Self::default();
        }

        let called_by_hand = run
            .into_iter()
            .filter(|test| test.is_parametrised && script.main_calls_once(module, test.name));
        Self {
            idle: execution.is_idle(&unrun),
            guard: script.guard.clone(),
            unrun: unrun.into_iter().map(name_and_location).collect(),
            called_by_hand: called_by_hand.map(name_and_location).collect(),
        }
    }
}

fn collectable_tests<'s, 'a>(
    definitions: &'s [Definition<'a>],
) -> impl Iterator<Item = &'s Definition<'a>> {
    definitions
        .iter()
        .filter(|definition| definition.is_collectable_test)
}

fn name_and_location(definition: &Definition) -> (String, Location) {
    (definition.name.to_owned(), definition.location.clone())
}

/// A file's top-level statements, sorted by their role.
struct Script<'a> {
    /// The location of the last main guard.
    guard: Option<Location>,
    /// The code under the main guards.
    main: Summary<'a>,
    /// All code outside of definitions, including `main`.
    top_level: Summary<'a>,
    /// The definitions that exist by the time the tests run.
    definitions: Vec<Definition<'a>>,
    /// The definitions that follow a guard which starts unittest, and so come too late for it.
    late_definitions: Vec<Definition<'a>>,
}

impl<'a> Script<'a> {
    fn read(module: &Module<'a>) -> Self {
        let mut guard = None;
        let mut main = Summary::default();
        let mut top_level = Summary::default();
        let mut definitions = Vec::new();
        let mut count_before_guard = 0;
        for statement in children(module.root()) {
            if let Some(definition) = Definition::of(module, statement) {
                definitions.push(definition);
            } else if is_main_guard(module, statement) {
                guard = Some(module.location(statement));
                count_before_guard = definitions.len();
                main.merge(&Summary::of(module, statement));
            } else {
                top_level.merge(&Summary::of(module, statement));
            }
        }

        let only_main_starts_unittest =
            main.may_start_unittest() && !top_level.may_start_unittest();
        let late_definitions = if only_main_starts_unittest {
            definitions.split_off(count_before_guard)
        } else {
            Vec::new()
        };
        top_level.merge(&main);
        Self {
            guard,
            main,
            top_level,
            definitions,
            late_definitions,
        }
    }

    fn defines(&self, name: &str) -> bool {
        self.definitions
            .iter()
            .any(|definition| definition.name == name)
    }

    fn main_uses_reflection(&self) -> bool {
        let mut reached = self.main.clone();
        reached.follow(&self.definitions);
        REFLECTION.iter().any(|name| reached.names.contains(name))
    }

    /// Whether a call does work that this file's text does not show.
    fn is_imported_work(&self, callee: &str) -> bool {
        RULES.is_work(callee) && !self.defines(callee)
    }

    /// Whether the file defines, inherits or imports tests that a launcher could find.
    fn may_have_tests(&self) -> bool {
        let defines_or_inherits_tests = self
            .definitions
            .iter()
            .any(|definition| definition.holds_tests() || definition.may_be_test_case);
        let mut names = self.top_level.names.iter();
        let mentions_test_class = names.any(|name| RULES.test_class.matches(name));
        defines_or_inherits_tests || self.top_level.defines_tests || mentions_test_class
    }

    /// Several calls, or a call in a loop, may well cover all of a test's parameters.
    fn main_calls_once(&self, module: &Module, function: &str) -> bool {
        if !self.main.callees.contains(function) || self.main.has_loop {
            return false;
        }
        let source = module.text(module.root());
        // One of the two matches is the definition.
        source.matches(&format!("{function}(")).count() == 2
    }

    /// Whether the test calls a function of this file that `__main__` calls too, as in
    /// `def test_it(): main()`. Nothing is lost if such a test never runs.
    fn only_wraps_main(&self, test: &Definition) -> bool {
        test.summary
            .callees
            .iter()
            .any(|callee| self.defines(callee) && self.main.callees.contains(callee))
    }

    /// Whether `unittest.main` or `pytest.main` is called anywhere in the file.
    fn has_runner_main(&self) -> bool {
        let mut definitions = self.definitions.iter().chain(&self.late_definitions);
        self.top_level.calls(&RULES.runner_main)
            || definitions.any(|definition| definition.summary.calls(&RULES.runner_main))
    }

    /// Whether a script that defines no tests can reach anything that a run counts as work.
    fn may_do_work(&self) -> bool {
        let calls_own_code = self.top_level.callees.iter().any(|name| self.defines(name));
        let main_has_working_call = self.main.callees.iter().any(|name| RULES.is_work(name));
        calls_own_code
            || main_has_working_call
            || self.top_level.has_assert
            || self.main.has_computed_exit
    }
}

fn is_main_guard(module: &Module, statement: Node) -> bool {
    if statement.kind() != "if_statement" {
        return false;
    }
    let mut unvisited: Vec<_> = statement
        .child_by_field_name("condition")
        .into_iter()
        .collect();
    while let Some(node) = unvisited.pop() {
        let is_name_or_string = matches!(node.kind(), "identifier" | "string_content");
        if is_name_or_string && RULES.main_guard.matches(module.text(node)) {
            return true;
        }
        unvisited.extend(children(node));
    }
    false
}

/// Everything that running a script may execute.
struct Execution<'s, 'a> {
    script: &'s Script<'a>,
    reached: Summary<'a>,
    uses_unittest: bool,
}

impl<'s, 'a> Execution<'s, 'a> {
    /// `reached` is the top-level code together with the definitions that it leads to.
    fn new(script: &'s Script<'a>, mut reached: Summary<'a>) -> Self {
        let uses_unittest = reached.may_start_unittest();
        if uses_unittest {
            add_classes_that_unittest_runs(&mut reached, &script.definitions);
        }
        Self {
            script,
            reached,
            uses_unittest,
        }
    }

    fn runs(&self, test: &Definition) -> bool {
        self.reached.names.contains(test.name)
            || (!self.uses_unittest && self.script.only_wraps_main(test))
    }

    /// Whether the script calls imported code that may run its tests, such as `run_tests()`.
    fn may_call_imported_launcher(&self) -> bool {
        let script = self.script;
        let mut main_callees = script.main.callees.iter();
        if main_callees.any(|callee| script.is_imported_work(callee)) {
            return true;
        }
        // A launcher may also be called outside the main guard, or from the file's own functions.
        // A run does not count such a call as work, so it matters only if there are tests to run.
        let mut all_callees = self.reached.callees.iter();
        script.may_have_tests()
            && all_callees.any(|callee| script.is_imported_work(callee) && !is_plain_call(callee))
    }

    /// Whether a run would fail the script with "ran no test".
    fn is_idle(&self, unrun_tests: &[&Definition]) -> bool {
        let script = self.script;
        let definitions = &script.definitions;
        let runs_a_test = definitions
            .iter()
            .any(|definition| definition.holds_tests() && self.runs(definition));
        if runs_a_test {
            return false;
        }
        // An `assert` under `__main__` counts as a test, unless the file is meant for a runner.
        let has_runner_main = script.has_runner_main();
        if script.main.has_assert && !has_runner_main {
            return false;
        }
        if self.uses_unittest {
            // unittest also runs the classes that a file imports or generates, so a file without
            // any visible test may be fine.
            let has_test_case = definitions.iter().any(|class| class.may_be_test_case);
            return !has_test_case && !unrun_tests.is_empty();
        }
        let must_run_a_test = has_runner_main || definitions.iter().any(Definition::holds_tests);
        must_run_a_test || !script.may_do_work()
    }
}

fn is_plain_call(callee: &str) -> bool {
    callee.starts_with("os.path.") || PLAIN_CALLS.contains(&callee)
}

fn add_classes_that_unittest_runs<'a>(reached: &mut Summary<'a>, definitions: &[Definition<'a>]) {
    // unittest accepts the names of tests as strings.
    reached.names.extend(&reached.string_prefixes);
    reached.follow(definitions);

    let test_cases = definitions.iter().filter(|class| class.may_be_test_case);
    let picks_classes_by_name = test_cases
        .clone()
        .any(|class| class.is_collectable_test && reached.names.contains(class.name));
    if reached.discovers_tests || !picks_classes_by_name {
        reached.names.extend(test_cases.map(|class| class.name));
        reached.follow(definitions);
    }
}
