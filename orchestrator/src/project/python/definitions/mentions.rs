//! Finds what a piece of code mentions. `calls` and `writes` have further methods of the reader.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::format::{Code, KeptState, Mention, Reference};
use super::imports::imported_names;
use super::locals::{COMPREHENSIONS, Locals};
use super::syntax_hash::docstring;
use crate::project::python::module::{
    Module, children, children_of_field, is_identifier_char, line_number,
};

/// How many assignments are followed from a local variable back to the object that it stands for.
pub(super) const MAX_ALIAS_STEPS: usize = 3;

/// Reads code, and gathers what it finds.
pub struct MentionReader<'m, 'a, 't> {
    pub(super) module: &'m Module<'a>,
    /// The scopes around the current node, outermost first.
    pub(super) scopes: Vec<Locals<'a, 't>>,
    /// How many of those are functions or lambdas.
    pub(super) function_depth: usize,
    /// The first and last line of the current statement, without the blocks inside it.
    lines: Option<(u32, u32)>,
    is_in_annotation: bool,
    pub code: Code,
    /// What is called outside any function.
    pub calls: BTreeSet<Reference>,
    pub kept_state: KeptState,
    /// An inner function is handed on, so that it may outlive the call that made it.
    pub hands_on_function: bool,
    pub changes_self: bool,
}

/// A name and its attributes, as in `a.b.c`.
type Chain<'a> = Vec<&'a str>;

impl<'m, 'a, 't> MentionReader<'m, 'a, 't> {
    pub fn new(module: &'m Module<'a>) -> Self {
        Self {
            module,
            scopes: Vec::new(),
            function_depth: 0,
            lines: None,
            is_in_annotation: false,
            code: Code::default(),
            calls: BTreeSet::new(),
            kept_state: KeptState::Nothing,
            hands_on_function: false,
            changes_self: false,
        }
    }

    pub fn read(&mut self, node: Node<'t>) {
        let outer_lines = self.lines;
        if node.kind().ends_with("_statement") || node.kind() == "elif_clause" {
            let block = children(node)
                .into_iter()
                .find(|child| child.kind() == "block");
            let end = block.map_or(node.end_position(), |block| block.start_position());
            self.lines = Some((line_number(node), end.row as u32 + 1));
        }
        let was_in_annotation = self.is_in_annotation;
        self.is_in_annotation |= node.kind() == "type";
        self.read_by_kind(node);
        self.is_in_annotation = was_in_annotation;
        self.lines = outer_lines;
    }

    fn read_by_kind(&mut self, node: Node<'t>) {
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            "identifier" | "dotted_name" | "attribute" => {
                let name = self.module.text(node);
                self.hands_on_function |= self
                    .scopes
                    .iter()
                    .any(|scope| scope.functions.contains(name));
                self.read_chain(node, Mention::Value);
            }
            "call" => self.read_call(node),
            "subscript" if self.is_table_of_modules(field("value")) => {
                self.read_module_name(field("subscript"));
                self.read_all(children(node));
            }
            "subscript" if is_table_of_globals(field("value"), self.module) => {
                self.read_global_name(field("subscript"));
                self.read_all(children(node));
            }
            "decorator" => {
                self.hands_on_function = true;
                self.read_all(children(node));
            }
            "string" => self.read_string(node),
            "keyword_argument" => self.read_all(field("value")),
            "function_definition" | "lambda" => {
                self.hands_on_function |= node.kind() == "lambda";
                self.read_defaults(node);
                self.read_body(node);
            }
            "import_statement" | "import_from_statement" => self.read_import(node),
            "assignment" | "augmented_assignment" => self.read_assignment(node),
            "delete_statement" => {
                for target in children(node) {
                    self.note_assignment(target);
                    self.read(target);
                }
            }
            kind if COMPREHENSIONS.contains(&kind) => self.read_comprehension(node),
            _ => self.read_all(children(node)),
        }
    }

    pub fn read_all(&mut self, nodes: impl IntoIterator<Item = Node<'t>>) {
        for node in nodes {
            self.read(node);
        }
    }

    pub fn read_defaults(&mut self, function: Node<'t>) {
        for parameter in children_of_field(function, "parameters") {
            self.read_all(parameter.child_by_field_name("value"));
        }
    }

    pub fn read_annotations(&mut self, function: Node<'t>) {
        for parameter in children_of_field(function, "parameters") {
            self.read_all(parameter.child_by_field_name("type"));
        }
        self.read_all(function.child_by_field_name("return_type"));
    }

    pub fn read_body(&mut self, function: Node<'t>) {
        let Some(body) = function.child_by_field_name("body") else {
            return;
        };
        // An inner function may be a route or a tool, whose annotations a library evaluates.
        if self.function_depth > 0 {
            self.read_annotations(function);
        }
        self.scopes.push(Locals::of_function(self.module, function));
        self.function_depth += 1;
        if body.kind() == "block" {
            let docstring = docstring(self.module, body);
            self.read_all(
                children(body)
                    .into_iter()
                    .filter(|&node| Some(node) != docstring),
            );
        } else {
            self.read(body);
        }
        self.function_depth -= 1;
        self.scopes.pop();
    }

    /// Reads an expression whose value is called, such as a decorator.
    pub fn read_callee(&mut self, callee: Node<'t>) {
        if self.function_depth == 0
            && let Some(chain) = self.chain(callee)
        {
            self.calls.extend(self.references(&chain));
        }
        self.read_chain(callee, Mention::Called);
    }

    /// What an expression refers to, or for a call or a subscript, what that starts with.
    pub fn leading_references(&self, node: Node<'t>) -> Vec<Reference> {
        match self.chain(node) {
            Some(chain) => self.references(&chain),
            None => {
                inner_object(node).map_or_else(Vec::new, |inner| self.leading_references(inner))
            }
        }
    }

    fn read_comprehension(&mut self, node: Node<'t>) {
        // In `[x for x in x]`, the last `x` belongs to the scope around.
        let first_loop = children(node)
            .into_iter()
            .find(|clause| clause.kind() == "for_in_clause");
        let first_source = first_loop.and_then(|clause| clause.child_by_field_name("right"));
        self.read_all(first_source.filter(|source| !COMPREHENSIONS.contains(&source.kind())));
        self.scopes
            .push(Locals::of_comprehension(self.module, node));
        self.read_all(children(node));
        self.scopes.pop();
    }

    fn read_import(&mut self, node: Node<'t>) {
        for imported in imported_names(self.module, node) {
            self.code.imports.insert(imported.loaded);
            // The import fails if the name is gone, even if nothing uses it.
            self.add_with_place(Mention::Imported(imported.target.clone()));
            // Where the name is no local variable, its uses cannot be followed into the module.
            if self.scope_of(imported.name).is_none() {
                self.add_with_place(Mention::Value(imported.target));
                self.note_global_assignment(imported.name);
            }
        }
    }

    fn read_assignment(&mut self, node: Node<'t>) {
        let value = node.child_by_field_name("right");
        // A wrapper that takes over a docstring has not read it.
        let is_docstring = |side: Option<Node>| {
            side.is_some_and(|side| self.module.field(side, "attribute") == "__doc__")
        };
        if is_docstring(node.child_by_field_name("left"))
            && is_docstring(value)
            && self.function_depth > 0
        {
            return;
        }
        // Only doctests read this fixture, and the recorder notes the names that each of them holds.
        if self
            .module
            .field(node, "left")
            .starts_with("doctest_namespace[")
            && let Some(chain) = value.and_then(|value| self.chain(value))
        {
            return self.mention(&chain, Mention::Called);
        }
        if let Some(target) = node.child_by_field_name("left") {
            let is_augmented = node.kind() == "augmented_assignment";
            let earlier_writes = std::mem::take(&mut self.code.writes);
            self.note_assignment(target);
            if is_augmented && value.is_some_and(|value| value.kind() == "integer") {
                self.code.counters.extend(self.code.writes.iter().cloned());
            }
            self.code.writes.extend(earlier_writes);
            if is_augmented || target.kind() != "identifier" || !self.scopes.is_empty() {
                self.read(target);
            }
        }
        // Python does not evaluate the annotations of local variables.
        let is_in_class = node
            .parent()
            .and_then(|statement| statement.parent()?.parent());
        if is_in_class.is_some_and(|owner| owner.kind() == "class_definition") {
            self.read_all(node.child_by_field_name("type"));
        }
        self.read_all(value);
    }

    fn read_string(&mut self, string: Node<'t>) {
        let parts = children(string);
        self.read_all(
            parts
                .into_iter()
                .filter(|part| part.kind() == "interpolation"),
        );
        let Some(text) = self.literal(Some(string)) else {
            return;
        };
        let names: Vec<&str> = text.split(['.', ':']).collect();
        let is_name = |name: &&str| !name.is_empty() && name.chars().all(is_identifier_char);
        // A string in an annotation names a type, unless it is a value of `Literal`.
        if self.is_in_annotation {
            for chain in text.split(|character| !is_identifier_char(character) && character != '.')
            {
                self.mention(&chain.split('.').collect::<Vec<_>>(), Mention::Value);
            }
            return;
        }
        if !names.iter().all(is_name) {
            return;
        }
        if let [name] = names[..] {
            self.code
                .mentions
                .insert(Mention::Attribute(name.to_owned()));
        } else {
            let words = names[1..]
                .iter()
                .map(|&name| Mention::Word(name.to_owned()));
            self.code.mentions.extend(words);
        }
    }

    /// The text of a string that has no interpolation.
    pub(super) fn literal(&self, node: Option<Node>) -> Option<&'a str> {
        let node = node.filter(|node| node.kind() == "string")?;
        let [_, content, _] = children(node)[..] else {
            return None;
        };
        (content.kind() == "string_content").then(|| self.module.text(content))
    }

    fn read_chain(&mut self, node: Node<'t>, usage: fn(Reference) -> Mention) {
        if let Some(chain) = self.chain(node) {
            return self.mention(&chain, usage);
        }
        if node.kind() != "attribute" {
            return self.read(node);
        }
        self.mention_attribute(self.module.field(node, "attribute"));
        self.read_all(node.child_by_field_name("object"));
    }

    pub(super) fn chain(&self, node: Node) -> Option<Chain<'a>> {
        match node.kind() {
            "identifier" => Some(vec![self.module.text(node)]),
            "dotted_name" => Some(
                children(node)
                    .iter()
                    .map(|&name| self.module.text(name))
                    .collect(),
            ),
            "attribute" => {
                let mut chain = self.chain(node.child_by_field_name("object")?)?;
                chain.push(self.module.field(node, "attribute"));
                Some(chain)
            }
            _ => None,
        }
    }

    pub(super) fn mention(&mut self, chain: &[&'a str], usage: fn(Reference) -> Mention) {
        let references = self.references(chain);
        if chain.starts_with(&["request", "module"]) {
            self.code.mentions.insert(Mention::AnyModule);
        }
        if references.is_empty() {
            for name in &chain[1..] {
                self.mention_attribute(name);
            }
        }
        for mention in references.into_iter().map(usage) {
            self.add_with_place(mention);
        }
    }

    pub(super) fn add_with_place(&mut self, mention: Mention) {
        self.code.places.push((mention.clone(), self.lines));
        self.code.mentions.insert(mention);
    }

    fn mention_attribute(&mut self, name: &str) {
        self.code
            .mentions
            .insert(Mention::Attribute(name.to_owned()));
    }

    /// What the chain may refer to. A chain that starts with a local variable has no references.
    pub(super) fn references(&self, chain: &[&'a str]) -> Vec<Reference> {
        let Some(depth) = self.scope_of(chain[0]) else {
            return vec![Reference::Global(chain.join("."))];
        };
        let imported = self.scopes[depth]
            .imported
            .get(chain[0])
            .into_iter()
            .flatten();
        imported
            .map(|target| target.followed_by(&chain[1..]))
            .collect()
    }

    pub(super) fn scope_of(&self, name: &str) -> Option<usize> {
        let knows = |scope: &Locals| scope.names.contains(name) || scope.globals.contains(name);
        let depth = self.scopes.iter().rposition(knows)?;
        self.scopes[depth].names.contains(name).then_some(depth)
    }
}

/// Whether the expression is the namespace of a function or frame, which may be any module's.
pub(super) fn is_table_of_globals(node: Option<Node>, module: &Module) -> bool {
    node.is_some_and(|node| matches!(module.field(node, "attribute"), "__globals__" | "f_globals"))
}

/// The expression whose result is called, indexed, or asked for an attribute.
pub(super) fn inner_object(node: Node<'_>) -> Option<Node<'_>> {
    match node.kind() {
        "call" => node.child_by_field_name("function"),
        "subscript" => node.child_by_field_name("value"),
        "attribute" => node.child_by_field_name("object"),
        _ => None,
    }
}
