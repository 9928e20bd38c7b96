//! Reads the definitions in the body of a module or class, and notes which names other code uses.

use std::collections::BTreeMap;

use tree_sitter::Node;

use crate::error::Location;
use crate::project::python::module::{
    Module, children, children_of_field, line_number, undecorated,
};

/// Python itself refuses more than this many levels of indentation, so deeper trees are not walked.
/// That bounds the recursion.
const MAX_INDENTATION: usize = 100;
/// One level of indentation takes up to this many levels of the syntax tree.
const NODES_PER_INDENTATION: usize = 3;
/// These kinds of syntax node hold statements that belong to the enclosing scope.
const COMPOUND_KINDS: [&str; 11] = [
    "if_statement",
    "elif_clause",
    "else_clause",
    "try_statement",
    "except_clause",
    "finally_clause",
    "with_statement",
    "for_statement",
    "while_statement",
    "match_statement",
    "case_clause",
];
/// A call or decorator whose dotted name starts with one of these adds no tests to the file.
const HARMLESS_LIBRARIES: [&str; 13] = [
    "pytest", "unittest", "mock", "patch", "sys", "os", "warnings", "logging", "logger", "random",
    "np", "torch", "print",
];

/// The body of a module or class.
#[derive(Debug, Default)]
pub struct Scope {
    /// The functions and classes, in the file's order.
    pub definitions: Vec<Definition>,
    /// The lines on which other statements, such as imports and assignments, use each name.
    pub(super) mentions: BTreeMap<String, Vec<u32>>,
    /// A star import or a call may have added any name to the scope.
    pub(super) may_have_hidden_names: bool,
}

/// A `def` or `class` statement.
#[derive(Debug)]
pub struct Definition {
    pub name: String,
    pub location: Location,
    /// The dotted names of the decorators, without their arguments.
    pub decorators: Vec<String>,
    /// This is `None` for a function.
    pub class: Option<Class>,
    /// The node ids of the blocks of `if`, `try` and the like around it, outermost first.
    pub(super) enclosing_blocks: Vec<usize>,
}

/// The parts of a definition that only a class has.
#[derive(Debug)]
pub struct Class {
    /// The base classes, as written.
    pub bases: Vec<String>,
    pub scope: Scope,
}

impl Scope {
    pub(super) fn of_module(module: &Module) -> Self {
        Self::of_body(module, module.root(), 0)
    }

    /// `depth` is the body's depth in the syntax tree, which limits the recursion.
    fn of_body(module: &Module, body: Node, depth: usize) -> Self {
        let mut scope = Self::default();
        scope.add_children(module, body, &[], depth);
        scope
    }

    fn add_children(&mut self, module: &Module, node: Node, blocks: &[usize], depth: usize) {
        if depth > NODES_PER_INDENTATION * MAX_INDENTATION {
            self.may_have_hidden_names = true;
            return;
        }
        for child in children(node) {
            match child.kind() {
                "function_definition" | "class_definition" | "decorated_definition" => {
                    let definition = Definition::read(module, child, blocks, depth);
                    self.definitions.push(definition);
                }
                // pytest imports the file, so the code under the main guard never runs.
                "if_statement" if is_main_guard_without_else(module, child) => {}
                "block" => {
                    let mut inner_blocks = blocks.to_vec();
                    inner_blocks.push(child.id());
                    self.add_children(module, child, &inner_blocks, depth + 1);
                }
                kind if COMPOUND_KINDS.contains(&kind) => {
                    self.add_children(module, child, blocks, depth + 1);
                }
                _ => self.add_mentions(module, child),
            }
        }
    }

    fn add_mentions(&mut self, module: &Module, statement: Node) {
        if is_call_that_may_add_tests(module, statement) {
            self.may_have_hidden_names = true;
        }
        let mut unvisited = vec![statement];
        while let Some(node) = unvisited.pop() {
            match node.kind() {
                "wildcard_import" => self.may_have_hidden_names = true,
                "identifier" => {
                    let name = module.text(node).to_owned();
                    let lines = self.mentions.entry(name).or_default();
                    lines.push(line_number(node));
                }
                "string" => {}
                _ => unvisited.extend(children(node)),
            }
        }
    }

    /// Whether another statement uses the name, and so may bind it or add members to its class.
    pub(super) fn may_rebind(&self, name: &str) -> bool {
        self.mentions.contains_key(name)
    }

    /// Returns the definitions of one name, in the file's order.
    pub fn definitions_of(&self, name: &str) -> Vec<&Definition> {
        self.definitions
            .iter()
            .filter(|definition| definition.name == name)
            .collect()
    }
}

impl Definition {
    fn read(module: &Module, statement: Node, blocks: &[usize], depth: usize) -> Self {
        let node = undecorated(statement);
        let decorators = children(statement)
            .into_iter()
            .filter(|child| child.kind() == "decorator")
            .map(|decorator| decorator_name(module.text(decorator)).to_owned())
            .collect();
        Self {
            name: module.field(node, "name").to_owned(),
            location: module.location(node),
            decorators,
            class: Class::read(module, node, depth),
            enclosing_blocks: blocks.to_vec(),
        }
    }

    /// An unknown decorator may replace the definition, or generate tests from it.
    pub(super) fn has_unknown_decorator(&self) -> bool {
        !self.decorators.iter().all(|name| adds_no_tests(name))
    }
}

impl Class {
    /// Returns `None` if the node defines a function.
    fn read(module: &Module, node: Node, depth: usize) -> Option<Self> {
        if node.kind() != "class_definition" {
            return None;
        }
        let body = node.child_by_field_name("body")?;
        let bases = children_of_field(node, "superclasses")
            .into_iter()
            .map(|base| module.text(base).to_owned())
            .collect();
        Some(Self {
            bases,
            scope: Scope::of_body(module, body, depth + NODES_PER_INDENTATION),
        })
    }
}

/// Returns `pytest.mark.skipif` for `@pytest.mark.skipif(...)  # comment`.
fn decorator_name(decorator: &str) -> &str {
    let before_arguments = decorator.split(['(', '#']).next().unwrap_or_default();
    before_arguments.trim_matches(['@', ' ', '\r'])
}

fn is_call_that_may_add_tests(module: &Module, statement: Node) -> bool {
    if statement.kind() != "expression_statement" {
        return false;
    }
    children(statement)
        .into_iter()
        .filter(|child| child.kind() == "call")
        .any(|call| !adds_no_tests(module.field(call, "function")))
}

fn adds_no_tests(callee: &str) -> bool {
    let library = callee.split('.').next().unwrap_or(callee);
    let is_registration = callee.starts_with("register_") && callee.ends_with("_ci");
    HARMLESS_LIBRARIES.contains(&library) || is_registration
}

fn is_main_guard_without_else(module: &Module, statement: Node) -> bool {
    let condition = module
        .field(statement, "condition")
        .replace([' ', '"', '\''], "");
    condition == "__name__==__main__" && statement.child_by_field_name("alternative").is_none()
}
