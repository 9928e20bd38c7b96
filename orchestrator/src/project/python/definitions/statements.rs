//! Reads the top level of a Python file.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::format::{Definitions, Function, Kind, Mention, Reference, Statement, Summary};
use super::functions::{DefinitionReader, is_container};
use super::imports::imported_names;
use super::locals::Locals;
use super::mentions::MentionReader;
use super::syntax_hash::{SyntaxHash, docstring};
use crate::project::python::module::{Module, children, children_of_field, undecorated};

/// The readers recurse, so a deeper syntax tree could overflow the stack.
const MAX_DEPTH: u32 = 200;

/// Returns `None` if the text cannot be analysed, so that the file must count as a whole.
pub fn read(path: &str, text: &str) -> Option<Definitions> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let module = Module::parse(path, &text);
    if module.root().has_error() || text.contains('\r') || is_too_deep(module.root()) {
        return None;
    }
    let file_name = path.rsplit('/').next().unwrap_or(path);
    let mut reader = FileReader {
        module: &module,
        is_test_file: file_name.contains("test") && file_name != "conftest.py",
        definitions: Definitions::default(),
        has_computed_exports: false,
    };
    reader.read_block(module.root(), &Conditions::default());
    if reader.has_computed_exports {
        reader.definitions.exports = None;
    }
    Some(reader.definitions)
}

fn is_too_deep(root: Node) -> bool {
    let mut cursor = root.walk();
    let mut depth = 0;
    while depth <= MAX_DEPTH {
        if cursor.goto_first_child() {
            depth += 1;
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return false;
            }
            depth -= 1;
        }
    }
    true
}

/// What decides whether a statement runs.
#[derive(Clone, Default)]
struct Conditions {
    syntax: SyntaxHash,
    mentions: BTreeSet<Mention>,
    never_runs: bool,
}

struct FileReader<'m, 'a> {
    module: &'m Module<'a>,
    is_test_file: bool,
    definitions: Definitions,
    has_computed_exports: bool,
}

impl FileReader<'_, '_> {
    fn read_block(&mut self, block: Node, conditions: &Conditions) {
        let docstring = docstring(self.module, block);
        for node in children(block) {
            match undecorated(node).kind() {
                _ if Some(node) == docstring && block.kind() == "module" => {
                    self.add_binding(node, "__doc__", conditions);
                }
                "function_definition" | "class_definition" => {
                    self.read_definition(node, conditions)
                }
                "import_statement" | "import_from_statement" => self.read_import(node, conditions),
                "if_statement" => self.read_if(node, conditions),
                "try_statement" => self.read_try(node, conditions),
                "pass_statement" => {}
                _ => self.read_other(node, conditions),
            }
        }
    }

    fn read_definition(&mut self, node: Node, conditions: &Conditions) {
        let syntax = conditions.syntax.clone();
        let reader = DefinitionReader::new(self.module, self.is_test_file, syntax);
        let (statement, functions) = reader.read(node);
        self.add(statement, conditions);
        for function in functions {
            self.add_function(function);
        }
    }

    fn add_function(&mut self, mut function: Function) {
        let Definitions {
            functions,
            function_indexes,
            ..
        } = &mut self.definitions;
        let plain_name = function.name.clone();
        let mut number = 1;
        while function_indexes.contains_key(&function.name) {
            number += 1;
            function.name = format!("{plain_name} ({number})");
        }
        function_indexes.insert(function.name.clone(), functions.len());
        functions.push(function);
    }

    fn read_import(&mut self, node: Node, conditions: &Conditions) {
        for imported in imported_names(self.module, node) {
            let mut syntax = conditions.syntax.clone();
            syntax.add_text(imported.name);
            syntax.add_text(&imported.loaded);
            syntax.add_text(node.kind());
            let summary = Summary {
                kind: Kind::Import,
                names: vec![imported.name.to_owned()],
                hash: syntax.finish(),
                source: match &imported.target {
                    Reference::Imported { module, chain }
                        if !chain.is_empty() && !module.ends_with('.') =>
                    {
                        module.clone()
                    }
                    _ => imported.loaded.clone(),
                },
                imports: BTreeSet::from([imported.loaded]),
                ..Summary::default()
            };
            let statement = Statement {
                summary,
                mentions: BTreeSet::from([Mention::Imported(imported.target.clone())]),
                target: Some(imported.target),
                ..Statement::default()
            };
            self.add(statement, conditions);
        }
    }

    fn read_if(&mut self, node: Node, outer: &Conditions) {
        let test = self
            .module
            .field(node, "condition")
            .replace('\'', "\"")
            .replace(' ', "");
        if test == "__name__==\"__main__\"" && node.child_by_field_name("alternative").is_none() {
            return self.add_binding(node, "__main__", outer);
        }
        let mut cursor = node.walk();
        let alternatives = node.children_by_field_name("alternative", &mut cursor);
        let mut conditions = outer.clone();
        for branch in std::iter::once(node).chain(alternatives) {
            conditions.syntax.add_text(branch.kind());
            conditions.never_runs = outer.never_runs;
            if let Some(test) = branch.child_by_field_name("condition") {
                let mut reader = MentionReader::new(self.module);
                reader.read(test);
                conditions.syntax.add(self.module, test);
                conditions.mentions.extend(reader.code.mentions);
                conditions.never_runs |= self.module.text(test).rsplit('.').next()
                    == Some("TYPE_CHECKING")
                    && matches!(test.kind(), "identifier" | "attribute");
            }
            let block = children(branch)
                .into_iter()
                .find(|child| child.kind() == "block");
            if let Some(block) = block {
                self.read_block(block, &conditions);
            }
        }
    }

    /// Any statement of a `try` may keep the others from running, so each depends on all.
    fn read_try(&mut self, node: Node, outer: &Conditions) {
        let mut conditions = outer.clone();
        for statement in children_of_field(node, "body") {
            let body = undecorated(statement).child_by_field_name("body");
            let is_definition = undecorated(statement).kind().ends_with("_definition");
            conditions
                .syntax
                .add_without(self.module, statement, body.filter(|_| is_definition));
            for name in Locals::of_statement(self.module, statement).names {
                conditions
                    .mentions
                    .insert(Mention::Called(Reference::Global(name.to_owned())));
            }
        }
        for clause in children(node) {
            let block = match clause.kind() {
                "block" => Some(clause),
                _ => children(clause)
                    .into_iter()
                    .find(|child| child.kind() == "block"),
            };
            conditions.syntax.add_without(self.module, clause, block);
            if let Some(block) = block {
                self.read_block(block, &conditions);
            }
        }
    }

    fn read_other(&mut self, node: Node, conditions: &Conditions) {
        let mut statement = self.statement_of(node, conditions);
        let summary = &mut statement.summary;
        let mut names: Vec<_> = Locals::of_statement(self.module, node)
            .names
            .into_iter()
            .collect();
        names.sort_unstable();
        summary.names = names.into_iter().map(str::to_owned).collect();
        summary.callees = statement.calls.clone();

        let expression = children(node).first().copied().unwrap_or(node);
        let is_expression = node.kind() == "expression_statement";
        let changes_object = ["attribute", "subscript"]
            .iter()
            .any(|kind| assigns_to(expression, kind));
        if is_expression && expression.kind() == "string" && statement.calls.is_empty() {
            return;
        }
        if is_expression && expression.kind() == "assignment" && !changes_object {
            summary.kind = Kind::Assignment;
        }
        let only_edits_text =
            |callee: &Reference| matches!(callee.last_name(), "format" | "replace");
        let sets_docstring = self.module.field(expression, "left").ends_with(".__doc__");
        if is_expression && sets_docstring && summary.callees.iter().all(only_edits_text) {
            *summary = Summary {
                kind: Kind::Docstring,
                hash: summary.hash.clone(),
                ..Summary::default()
            };
        }
        if self.module.text(node).contains("__all__") && self.read_exports(expression) {
            summary.kind = Kind::Assignment;
        }
        statement.makes_empty_container =
            expression
                .child_by_field_name("right")
                .is_some_and(|value| {
                    let is_filled = value.kind() != "call" && value.named_child_count() > 0;
                    let is_copy = children_of_field(value, "arguments")
                        .iter()
                        .any(|argument| argument.kind() != "identifier");
                    is_container(self.module, value) && !is_filled && !is_copy
                });
        self.add(statement, conditions);
    }

    /// Returns whether the expression only assigns or adds literals to `__all__`.
    fn read_exports(&mut self, expression: Node) -> bool {
        let items = children_of_field(expression, "right");
        let value = expression
            .child_by_field_name("right")
            .map(|value| value.kind());
        let is_literal = self.module.field(expression, "left") == "__all__"
            && matches!(value, Some("list" | "tuple"))
            && items.iter().all(|item| item.kind() == "string");
        self.has_computed_exports |= !is_literal;
        if is_literal {
            let names = items
                .iter()
                .map(|&item| self.module.text(item).trim_matches(['"', '\'']));
            self.definitions
                .exports
                .get_or_insert_default()
                .extend(names.map(str::to_owned));
        }
        is_literal
    }

    /// Adds code that matters only to those who use this name.
    fn add_binding(&mut self, node: Node, name: &str, conditions: &Conditions) {
        let mut statement = self.statement_of(node, conditions);
        statement.summary.kind = Kind::Assignment;
        statement.summary.names = vec![name.to_owned()];
        statement.summary.writes.clear();
        statement.summary.never_runs = true;
        // What `__main__` imports and assigns is global, so the file's functions can use it.
        let bound = Locals::of_statement(self.module, node).names;
        let bound: BTreeSet<_> = bound.into_iter().map(str::to_owned).collect();
        statement.summary.names.extend(bound);
        self.add(statement, conditions);
    }

    fn statement_of(&self, node: Node, conditions: &Conditions) -> Statement {
        let mut reader = MentionReader::new(self.module);
        reader.read(node);
        let mut syntax = conditions.syntax.clone();
        syntax.add(self.module, node);
        Statement {
            summary: Summary {
                hash: syntax.finish(),
                writes: reader.code.writes,
                imports: reader.code.imports,
                ..Summary::default()
            },
            mentions: reader.code.mentions,
            calls: reader.calls,
            ..Statement::default()
        }
    }

    fn add(&mut self, mut statement: Statement, conditions: &Conditions) {
        statement
            .mentions
            .extend(conditions.mentions.iter().cloned());
        statement.summary.never_runs |= conditions.never_runs;
        let Definitions {
            statements,
            bindings,
            ..
        } = &mut self.definitions;
        for name in &statement.summary.names {
            bindings
                .entry(name.clone())
                .or_default()
                .push(statements.len());
        }
        statements.push(statement);
    }
}

/// Whether one of the targets of an assignment, or of a chain of them, has this kind.
fn assigns_to(assignment: Node, kind: &str) -> bool {
    let Some(target) = assignment.child_by_field_name("left") else {
        return false;
    };
    let further = assignment.child_by_field_name("right");
    target.kind() == kind
        || children(target).iter().any(|part| part.kind() == kind)
        || further.is_some_and(|value| value.kind() == "assignment" && assigns_to(value, kind))
}
