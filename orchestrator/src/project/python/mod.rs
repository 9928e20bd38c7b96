//! Python source, read from its syntax tree and never run.

pub mod entry_point;
mod literal;
pub mod masks;
pub mod outline;
pub mod registration;
pub mod sources;

use tree_sitter::{Node, Parser, Tree};

use super::syntax::source::Source;
use crate::error::{Diagnostic, Location};

pub struct Module<'a> {
    source: Source<'a>,
    tree: Tree,
}

impl<'a> Module<'a> {
    /// Always yields a tree; [`Module::syntax_error`] says whether to trust it.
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

    /// The text of a node's field, or "".
    pub fn field(&self, node: Node, name: &str) -> &'a str {
        node.child_by_field_name(name)
            .map_or("", |child| self.text(child))
    }

    pub fn location(&self, node: Node) -> Location {
        self.source.location(node.start_position().row as u32 + 1)
    }

    /// The first place that is not Python.
    pub fn syntax_error(&self) -> Option<Diagnostic> {
        let mut node = Some(self.root()).filter(Node::has_error)?;
        if let Err(mut damage) = self.source.refuse_damage() {
            return Some(damage.remove(0));
        }
        while let Some(inner) = node.children(&mut node.walk()).find(Node::has_error) {
            node = inner;
        }
        let error = Diagnostic::new("this is not valid Python").at(self.location(node));
        Some(error.help(format!(
            "`python -m py_compile {}` says why",
            self.source.file
        )))
    }
}

/// A node's named children, without comments and line continuations.
pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk())
        .filter(|child| !child.is_extra())
        .collect()
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn unparenthesised(mut node: Node<'_>) -> Node<'_> {
    while let ("parenthesized_expression", &[inner]) = (node.kind(), &children(node)[..]) {
        node = inner;
    }
    node
}
