//! A parsed Python file, and helpers for walking its syntax tree.

use tree_sitter::{Node, Parser, Tree};

use crate::error::{Diagnostic, Location};
use crate::project::syntax::source::Source;

/// The text of a Python file together with its syntax tree.
pub struct Module<'a> {
    source: Source<'a>,
    tree: Tree,
}

impl<'a> Module<'a> {
    /// Parsing never fails. Call [`Module::syntax_error`] to learn whether to trust the tree.
    pub fn parse(file: &str, text: &'a str) -> Self {
        let mut parser = Parser::new();
        parser
            .set_language(&tree_sitter_python::LANGUAGE.into())
            .expect("a grammar of this library's version");
        let tree = parser
            .parse(text, None)
            .expect("a parser with a language and no deadline");
        Self {
            source: Source::new(file, text),
            tree,
        }
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    pub fn text(&self, node: Node) -> &'a str {
        self.source.text.get(node.byte_range()).unwrap_or_default()
    }

    /// Returns the text of a node's field, or "" if the node has no such field.
    pub fn field(&self, node: Node, name: &str) -> &'a str {
        node.child_by_field_name(name)
            .map_or("", |child| self.text(child))
    }

    pub fn location(&self, node: Node) -> Location {
        self.source.location(line_number(node))
    }

    /// Returns the first syntax error in the file.
    pub fn syntax_error(&self) -> Option<Diagnostic> {
        let mut node = self.root();
        if !node.has_error() {
            return None;
        }
        // Corruption, such as a merge conflict marker, explains more than the parser's error does.
        if let Err(mut corruptions) = self.source.check_not_corrupted() {
            return Some(corruptions.remove(0));
        }
        while let Some(child) = node.children(&mut node.walk()).find(Node::has_error) {
            node = child;
        }
        let help = format!("`python -m py_compile {}` says why", self.source.file);
        let error = Diagnostic::new("this is not valid Python").at(self.location(node));
        Some(error.help(help))
    }
}

/// Returns the line on which the node starts, counted from 1.
pub fn line_number(node: Node) -> u32 {
    node.start_position().row as u32 + 1
}

/// Returns a node's named children, without comments and line continuations.
pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk())
        .filter(|child| !child.is_extra())
        .collect()
}

/// Returns the children of one field, such as a call's "arguments". A missing field has none.
pub fn children_of_field<'t>(node: Node<'t>, field: &str) -> Vec<Node<'t>> {
    node.child_by_field_name(field)
        .map(children)
        .unwrap_or_default()
}

/// Returns the function or class under a statement's decorators, or else the statement itself.
pub fn undecorated(statement: Node) -> Node {
    statement
        .child_by_field_name("definition")
        .unwrap_or(statement)
}

/// Returns the expression inside any number of parentheses.
pub fn unparenthesised(mut node: Node<'_>) -> Node<'_> {
    while node.kind() == "parenthesized_expression" {
        let [inner] = children(node)[..] else {
            break;
        };
        node = inner;
    }
    node
}

pub fn is_identifier_char(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
