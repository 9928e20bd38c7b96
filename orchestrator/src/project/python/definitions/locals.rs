//! Finds the names that a function, a lambda, a comprehension or a statement binds.

use std::collections::{HashMap, HashSet};

use tree_sitter::Node;

use super::format::Reference;
use super::imports::imported_names;
use crate::project::python::module::{Module, children, children_of_field};

pub const COMPREHENSIONS: [&str; 4] = [
    "list_comprehension",
    "set_comprehension",
    "dictionary_comprehension",
    "generator_expression",
];

/// The variables of one scope. One that is missed here counts as the module's, which is safe.
#[derive(Default)]
pub struct Locals<'a, 't> {
    pub names: HashSet<&'a str>,
    /// The names of the functions that are defined here.
    pub functions: HashSet<&'a str>,
    /// The names in `global` statements.
    pub globals: HashSet<&'a str>,
    /// The names in `nonlocal` statements.
    pub nonlocals: HashSet<&'a str>,
    pub imported: HashMap<&'a str, Vec<Reference>>,
    /// The expressions that are assigned to each name.
    pub values: HashMap<&'a str, Vec<Node<'t>>>,
    /// The parameters whose default is an object that all calls share.
    pub with_shared_default: HashSet<&'a str>,
}

impl<'a, 't> Locals<'a, 't> {
    pub fn of_function(module: &Module<'a>, function: Node<'t>) -> Self {
        let mut locals = Self::default();
        for parameter in children_of_field(function, "parameters") {
            let mut name = parameter.child_by_field_name("name").unwrap_or(parameter);
            while let Some(inner) = name.named_child(0) {
                name = inner;
            }
            locals.names.insert(module.text(name));
            let default = parameter
                .child_by_field_name("value")
                .map(|value| value.kind());
            if matches!(default, Some("list" | "dictionary" | "set" | "call")) {
                locals.with_shared_default.insert(module.text(name));
            }
        }
        if let Some(body) = function.child_by_field_name("body") {
            locals.add_bindings(module, body);
        }
        let Self {
            names,
            globals,
            nonlocals,
            ..
        } = &mut locals;
        names.retain(|name| !globals.contains(name) && !nonlocals.contains(name));
        locals
    }

    pub fn of_comprehension(module: &Module<'a>, comprehension: Node<'t>) -> Self {
        let mut locals = Self::default();
        for clause in children(comprehension) {
            if clause.kind() == "for_in_clause" {
                locals.add_targets(module, clause.child_by_field_name("left"));
            }
        }
        locals
    }

    pub fn of_statement(module: &Module<'a>, statement: Node<'t>) -> Self {
        let mut locals = Self::default();
        locals.add_bindings(module, statement);
        locals
    }

    fn add_bindings(&mut self, module: &Module<'a>, node: Node<'t>) {
        let field = |name| node.child_by_field_name(name);
        let texts = || children(node).into_iter().map(|name| module.text(name));
        match node.kind() {
            "function_definition" | "class_definition" => {
                self.functions.insert(module.field(node, "name"));
                return self.add_targets(module, field("name"));
            }
            "lambda" | "string" | "identifier" => return,
            "global_statement" => self.globals.extend(texts()),
            "nonlocal_statement" => self.nonlocals.extend(texts()),
            "assignment" | "augmented_assignment" | "for_statement" => {
                self.add_targets(module, field("left"));
                self.add_value(module, field("left"), field("right"));
            }
            "named_expression" => {
                self.add_targets(module, field("name"));
                self.add_value(module, field("name"), field("value"));
            }
            "as_pattern" => self.add_targets(module, field("alias")),
            "delete_statement" => self.add_targets(module, node.named_child(0)),
            _ => {}
        }
        for imported in imported_names(module, node) {
            self.names.insert(imported.name);
            self.imported
                .entry(imported.name)
                .or_default()
                .push(imported.target);
        }
        for child in children(node) {
            self.add_bindings(module, child);
        }
    }

    fn add_targets(&mut self, module: &Module<'a>, target: Option<Node<'t>>) {
        let Some(target) = target else {
            return;
        };
        match target.kind() {
            "identifier" => {
                self.names.insert(module.text(target));
            }
            "attribute" | "subscript" => {}
            _ => {
                for part in children(target) {
                    self.add_targets(module, Some(part));
                }
            }
        }
    }

    fn add_value(&mut self, module: &Module<'a>, name: Option<Node>, value: Option<Node<'t>>) {
        if let (Some(name), Some(value)) = (name, value) {
            self.values
                .entry(module.text(name))
                .or_default()
                .push(value);
        }
    }
}
