//! Which of a file's tests `python FILE` never runs. What the text leaves in doubt counts as run.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::{Module, children};
use crate::error::Location;

const DEFINITIONS: [&str; 3] = [
    "function_definition",
    "class_definition",
    "decorated_definition",
];
const UNITTEST_RUNNERS: [&str; 3] = ["unittest.main", "TextTestRunner", "TestProgram"];
const DISCOVERY: [&str; 6] = [
    "unittest.main",
    "TestProgram",
    "loadTestsFromModule",
    "loadTestsFromName",
    "discover",
    "__subclasses__",
];
/// A script that uses one of these may find its tests by itself.
const REFLECTION: [&str; 6] = ["globals", "locals", "vars", "getmembers", "modules", "eval"];
/// Calls that start so run no test.
const IDLE: [&str; 10] = [
    "print",
    "exit",
    "sys.",
    "os.environ",
    "logg",
    "warnings.",
    "torch.manual",
    "SystemExit",
    "pytest.",
    "unittest.",
];

#[derive(Debug, Default)]
pub struct EntryPoint {
    /// Running the file runs no test at all.
    pub idle: bool,
    /// The `if __name__ == "__main__"`.
    pub guard: Option<Location>,
    pub unrun: Vec<(String, Location)>,
    /// Parametrised tests that are called once by hand, and so miss their parameters.
    pub called_by_hand: Vec<(String, Location)>,
}

/// What some code mentions.
#[derive(Clone, Default)]
struct Uses<'a> {
    names: BTreeSet<&'a str>,
    callees: BTreeSet<&'a str>,
    asserts: bool,
    loops: bool,
    /// Of each string, what comes before a dot: "pytest" in a command line, or the class of "TestA.test_b".
    strings: BTreeSet<&'a str>,
    /// It has unittest search the file for tests.
    discovers: bool,
}

struct Defined<'a> {
    name: &'a str,
    node: Node<'a>,
    whole: Node<'a>,
    uses: Uses<'a>,
}

impl EntryPoint {
    pub fn of<'a>(module: &'a Module<'a>) -> Self {
        let (mut top, mut main, mut guard, mut definitions) =
            (Uses::default(), Uses::default(), None, Vec::new());
        for statement in children(module.root()) {
            if DEFINITIONS.contains(&statement.kind()) {
                definitions.push(statement);
            } else if module.field(statement, "condition").contains("__main__") {
                guard = Some(module.location(statement));
                main.add(module, statement);
            } else {
                top.add(module, statement);
            }
        }
        let runs_outside = top.starts_unittest() || !main.starts_unittest();
        top.add_all(&main);
        if top.starts_pytest() {
            return Self::default();
        }
        // What follows `__main__` is not defined yet when that starts unittest.
        let (defined, late): (Vec<_>, Vec<_>) = definitions
            .into_iter()
            .map(|whole| Defined::new(module, whole))
            .partition(|one| {
                guard
                    .as_ref()
                    .is_none_or(|guard| module.location(one.node).line < guard.line)
                    || runs_outside
            });
        let mut reached = top.clone().closure(&defined);
        if reached.starts_pytest()
            || REFLECTION
                .iter()
                .any(|name| main.clone().closure(&defined).names.contains(name))
        {
            return Self::default();
        }
        let by_unittest = reached.starts_unittest();
        let cases = defined
            .iter()
            .filter(|one| by_unittest && one.may_be_test_case(module));
        if by_unittest {
            reached.names.extend(reached.strings.clone());
            reached = reached.closure(&defined);
        }
        // Otherwise the script picks its classes by name.
        if reached.discovers
            || !cases
                .clone()
                .any(|one| one.is_test(module) && reached.names.contains(one.name))
        {
            reached.names.extend(cases.clone().map(|one| one.name));
        }
        let reached = reached.closure(&defined);

        let is_own = |name: &str| defined.iter().any(|one| one.name == name);
        // A test that only wraps what `__main__` calls, as `def test_it(): main()` does, loses nothing.
        let wraps = |test: &Defined| {
            test.uses
                .callees
                .iter()
                .any(|name| is_own(name) && main.callees.contains(name))
        };
        let tests = defined.iter().filter(|one| one.is_test(module));
        let (run, mut unrun): (Vec<_>, Vec<_>) =
            tests.partition(|one| reached.names.contains(one.name) || !by_unittest && wraps(one));
        unrun.extend(late.iter().filter(|one| one.is_test(module)));
        let works = |callee: &&str| !IDLE.iter().any(|start| callee.starts_with(start));
        let hands_over = main
            .callees
            .iter()
            .any(|callee| works(callee) && !is_own(callee));
        let idle = match (by_unittest, unrun.is_empty()) {
            _ if !run.is_empty() || cases.count() > 0 => false,
            // unittest also runs the classes that a file imports or makes.
            (true, nothing_lost) => !nothing_lost,
            (false, false) if hands_over => return Self::default(),
            (false, false) => true,
            (false, true) => {
                !top.asserts
                    && !main.callees.iter().any(works)
                    && !top.callees.iter().any(|name| is_own(name))
            }
        };
        let named = |one: &Defined| (one.name.to_owned(), module.location(one.node));
        // Several calls may well cover all the parameters. The other mention is the definition.
        let once = |name| {
            main.callees.contains(name)
                && !main.loops
                && module
                    .text(module.root())
                    .matches(&format!("{name}("))
                    .count()
                    == 2
        };
        let by_hand = run
            .into_iter()
            .filter(|one| one.is_decorated(module, "mark.parametrize") && once(one.name));
        Self {
            idle,
            guard,
            unrun: unrun.into_iter().map(named).collect(),
            called_by_hand: by_hand.map(named).collect(),
        }
    }
}

impl<'a> Uses<'a> {
    fn add(&mut self, module: &Module<'a>, code: Node) {
        let mut left = vec![code];
        while let Some(node) = left.pop() {
            match node.kind() {
                "identifier" => _ = self.names.insert(module.text(node)),
                "call" => {
                    let (callee, names_one) = (
                        module.field(node, "function"),
                        module.text(node).contains("defaultTest="),
                    );
                    self.discovers |=
                        !names_one && DISCOVERY.iter().any(|one| callee.contains(one));
                    self.callees.insert(callee);
                }
                "assert_statement" => self.asserts = true,
                "for_statement" | "for_in_clause" => self.loops = true,
                "string_content" => self.strings.extend(module.text(node).split('.').next()),
                _ => {}
            }
            left.extend(children(node));
        }
    }

    fn add_all(&mut self, other: &Self) {
        self.names.extend(&other.names);
        self.callees.extend(&other.callees);
        self.asserts |= other.asserts;
        self.loops |= other.loops;
        self.strings.extend(&other.strings);
        self.discovers |= other.discovers;
    }

    /// With what the file's definitions that it mentions use in turn.
    fn closure(mut self, defined: &[Defined<'a>]) -> Self {
        let mut waiting: Vec<_> = defined.iter().collect();
        while let Some(next) = waiting.iter().position(|one| self.names.contains(one.name)) {
            self.add_all(&waiting.swap_remove(next).uses);
        }
        self
    }

    fn starts_unittest(&self) -> bool {
        self.callees
            .iter()
            .any(|callee| UNITTEST_RUNNERS.iter().any(|one| callee.contains(one)))
    }

    /// `pytest.main`, or a launcher such as `multigpu_pytest_main`.
    fn starts_pytest(&self) -> bool {
        self.strings.contains("pytest")
            || self
                .callees
                .iter()
                .any(|callee| callee.contains("pytest") && callee.ends_with("main"))
    }
}

impl<'a> Defined<'a> {
    fn new(module: &Module<'a>, whole: Node<'a>) -> Self {
        let (node, mut uses) = (
            whole.child_by_field_name("definition").unwrap_or(whole),
            Uses::default(),
        );
        uses.add(module, whole);
        Self {
            name: module.field(node, "name"),
            node,
            whole,
            uses,
        }
    }

    fn may_be_test_case(&self, module: &Module) -> bool {
        !matches!(
            module.field(self.node, "superclasses"),
            "" | "()" | "(object)" | "(nn.Module)" | "(torch.nn.Module)"
        )
    }

    fn is_decorated(&self, module: &Module, with: &str) -> bool {
        children(self.whole)
            .into_iter()
            .any(|one| one.kind() == "decorator" && module.text(one).contains(with))
    }

    fn is_test(&self, module: &Module) -> bool {
        if self.node.kind() == "function_definition" {
            return self.name.starts_with("test") && !self.is_decorated(module, "fixture");
        }
        let members = self
            .node
            .child_by_field_name("body")
            .map(children)
            .unwrap_or_default();
        let name = |member: Node| {
            module.field(
                member.child_by_field_name("definition").unwrap_or(member),
                "name",
            )
        };
        module.field(self.node, "superclasses").contains("TestCase")
            || self.name.starts_with("Test")
                && members
                    .into_iter()
                    .any(|member| name(member).starts_with("test"))
    }
}
