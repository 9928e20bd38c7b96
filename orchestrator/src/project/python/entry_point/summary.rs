//! Summarises what a piece of a script mentions and does, and what its top-level definitions are.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::rules::{RULES, Rule, dotted_name};
use crate::error::Location;
use crate::project::python::module::{
    Module, children, children_of_field, undecorated, unparenthesised,
};

/// A class with one of these lists of base classes cannot be a unittest `TestCase`.
const PLAIN_BASE_LISTS: [&str; 5] = ["", "()", "(object)", "(nn.Module)", "(torch.nn.Module)"];
/// The kinds of syntax node that Python treats as constants.
const CONSTANT_KINDS: [&str; 8] = [
    "integer",
    "float",
    "string",
    "concatenated_string",
    "true",
    "false",
    "none",
    "ellipsis",
];

/// What some code contains, regardless of its control flow.
#[derive(Clone, Default)]
pub struct Summary<'a> {
    /// Every identifier, including the names of attributes.
    pub names: BTreeSet<&'a str>,
    /// The dotted name of everything that is called.
    pub callees: BTreeSet<String>,
    /// Each string up to its first dot, such as "pytest" in a command line, or the class in
    /// "TestA.test_b".
    pub string_prefixes: BTreeSet<&'a str>,
    pub has_assert: bool,
    pub has_loop: bool,
    /// The code has an exit such as `sys.exit(status)`, as opposed to `sys.exit(0)`.
    pub has_computed_exit: bool,
    /// The code makes unittest search the whole file for tests.
    pub discovers_tests: bool,
    /// The code defines a test function or a `TestCase`, at any depth.
    pub defines_tests: bool,
}

impl<'a> Summary<'a> {
    pub fn of(module: &Module<'a>, code: Node) -> Self {
        let mut summary = Self::default();
        let mut unvisited = vec![code];
        while let Some(node) = unvisited.pop() {
            summary.add_node(module, node);
            unvisited.extend(children(node));
        }
        summary
    }

    fn add_node(&mut self, module: &Module<'a>, node: Node) {
        match node.kind() {
            "identifier" => {
                self.names.insert(module.text(node));
            }
            "string_content" => {
                let text = module.text(node);
                let prefix = text.split('.').next().unwrap_or(text);
                self.string_prefixes.insert(prefix);
            }
            "call" => self.add_call(module, node),
            "assert_statement" => self.has_assert = true,
            "for_statement" | "for_in_clause" => self.has_loop = true,
            "function_definition" => self.defines_tests |= has_test_name(module, node),
            "class_definition" => self.defines_tests |= has_test_case_base(module, node),
            _ => {}
        }
    }

    fn add_call(&mut self, module: &Module<'a>, call: Node) {
        let Some(function) = call.child_by_field_name("function") else {
            return;
        };
        let callee = dotted_name(module, function);
        if RULES.unittest_discovery.matches(&callee) {
            let selects_tests = module.text(call).contains("defaultTest=");
            self.discovers_tests |= !selects_tests;
        }
        if RULES.exit_call.matches(&callee) {
            self.has_computed_exit |= has_computed_first_argument(call);
        }
        self.callees.insert(callee);
    }

    pub fn merge(&mut self, other: &Self) {
        self.names.extend(&other.names);
        self.callees.extend(other.callees.iter().cloned());
        self.string_prefixes.extend(&other.string_prefixes);
        self.has_assert |= other.has_assert;
        self.has_loop |= other.has_loop;
        self.has_computed_exit |= other.has_computed_exit;
        self.discovers_tests |= other.discovers_tests;
        self.defines_tests |= other.defines_tests;
    }

    /// Merges in each definition that this code mentions, directly or through other definitions.
    pub fn follow(&mut self, definitions: &[Definition<'a>]) {
        let mut unreached: Vec<_> = definitions.iter().collect();
        while let Some(index) = unreached
            .iter()
            .position(|definition| self.names.contains(definition.name))
        {
            let definition = unreached.swap_remove(index);
            self.merge(&definition.summary);
        }
    }

    pub fn calls(&self, rule: &Rule) -> bool {
        self.callees.iter().any(|callee| rule.matches(callee))
    }

    pub fn may_start_unittest(&self) -> bool {
        self.calls(&RULES.unittest_launcher)
    }

    /// pytest may be started by a call, or by a command line such as `python -m pytest`.
    pub fn may_start_pytest(&self) -> bool {
        self.string_prefixes.contains("pytest") || self.calls(&RULES.pytest_launcher)
    }
}

/// A function or class at the top level of a script.
pub struct Definition<'a> {
    pub name: &'a str,
    pub location: Location,
    /// This includes the decorators.
    pub summary: Summary<'a>,
    /// A test runner would collect this function or class, so `check` names it if it never runs.
    pub is_collectable_test: bool,
    /// This class has a base class, which may derive from `TestCase` whatever its name is.
    pub may_be_test_case: bool,
    pub is_parametrised: bool,
}

impl<'a> Definition<'a> {
    /// Returns `None` if the statement defines no function or class.
    pub fn of(module: &Module<'a>, statement: Node) -> Option<Self> {
        let node = undecorated(statement);
        let is_collectable_test = match node.kind() {
            "function_definition" => {
                has_test_name(module, node) && !has_decorator(module, statement, "fixture")
            }
            "class_definition" => is_test_class(module, node),
            _ => return None,
        };
        Some(Self {
            name: module.field(node, "name"),
            location: module.location(node),
            summary: Summary::of(module, statement),
            is_collectable_test,
            may_be_test_case: !PLAIN_BASE_LISTS.contains(&module.field(node, "superclasses")),
            is_parametrised: has_decorator(module, statement, "mark.parametrize"),
        })
    }

    /// Whether a run expects a test in here to be called. A run goes by names alone, so a fixture
    /// or a helper's method whose name starts with `test` counts too.
    pub fn holds_tests(&self) -> bool {
        self.is_collectable_test || self.summary.defines_tests
    }
}

fn has_decorator(module: &Module, statement: Node, text: &str) -> bool {
    children(statement)
        .into_iter()
        .any(|child| child.kind() == "decorator" && module.text(child).contains(text))
}

fn has_test_name(module: &Module, definition: Node) -> bool {
    RULES
        .test_function
        .matches(module.field(definition, "name"))
}

fn has_test_case_base(module: &Module, class: Node) -> bool {
    children_of_field(class, "superclasses")
        .into_iter()
        .any(|base| RULES.test_case_base.matches(&dotted_name(module, base)))
}

fn is_test_class(module: &Module, class: Node) -> bool {
    if has_test_case_base(module, class) {
        return true;
    }
    let has_test_method = children_of_field(class, "body")
        .into_iter()
        .any(|member| has_test_name(module, undecorated(member)));
    has_test_method && RULES.test_class.matches(module.field(class, "name"))
}

fn has_computed_first_argument(call: Node) -> bool {
    let arguments = children_of_field(call, "arguments");
    let Some(&first) = arguments.first() else {
        return false;
    };
    let kind = unparenthesised(first).kind();
    let is_positional = !matches!(kind, "keyword_argument" | "dictionary_splat");
    is_positional && !CONSTANT_KINDS.contains(&kind)
}
