//! Matches names against the rules in `rules.json`, which says what each rule means.
//!
//! The observer applies the same file while a script runs, so that `check` and a run agree.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use tree_sitter::Node;

use crate::project::python::module::{Module, unparenthesised};

/// The observer of script suites embeds this text too, so that `check` and a run agree.
pub const RULES_JSON: &str = include_str!("rules.json");

pub static RULES: LazyLock<Rules> =
    LazyLock::new(|| serde_json::from_str(RULES_JSON).expect("valid rules in rules.json"));

/// The contents of `rules.json`.
#[derive(Deserialize)]
pub struct Rules {
    pub main_guard: Rule,
    pub test_function: Rule,
    pub test_case_base: Rule,
    pub exit_call: Rule,
    idle_call: Rule,
    framework_call: Rule,
    pub runner_main: Rule,
    pub unittest_launcher: Rule,
    pub pytest_launcher: Rule,
    pub unittest_discovery: Rule,
    pub test_class: Rule,
}

impl Rules {
    /// Whether a call of this dotted name counts as work.
    pub fn is_work(&self, callee: &str) -> bool {
        !self.exit_call.matches(callee)
            && !self.idle_call.matches(callee)
            && !self.framework_call.matches(callee)
    }
}

/// A set of names.
#[derive(Deserialize)]
#[serde(try_from = "Patterns")]
pub struct Rule(Regex);

#[derive(Deserialize)]
struct Patterns {
    patterns: Vec<String>,
}

impl TryFrom<Patterns> for Rule {
    type Error = regex::Error;

    fn try_from(Patterns { patterns }: Patterns) -> Result<Self, Self::Error> {
        let alternatives = patterns.join("|");
        Regex::new(&format!("^(?:{alternatives})$")).map(Self)
    }
}

impl Rule {
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

/// Returns a name such as "os.path.join". A part that is not a name is empty, so `make().run`
/// gives ".run".
pub fn dotted_name(module: &Module, expression: Node) -> String {
    let mut parts = Vec::new();
    let mut node = unparenthesised(expression);
    while let Some(object) = node.child_by_field_name("object") {
        parts.push(module.field(node, "attribute"));
        node = unparenthesised(object);
    }
    if node.kind() == "identifier" {
        parts.push(module.text(node));
    } else {
        parts.push("");
    }
    parts.reverse();
    parts.join(".")
}
