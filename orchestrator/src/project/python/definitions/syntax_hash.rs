//! Hashes code by its syntax, so that comments, blank lines and spacing do not count.

use tree_sitter::Node;

use crate::host::hash::hash;
use crate::project::python::module::{Module, children};

/// Gathers the syntax of several nodes.
#[derive(Clone, Default)]
pub struct SyntaxHash(String);

impl SyntaxHash {
    pub fn add_text(&mut self, text: &str) {
        self.0.push_str(text);
        self.0.push(' ');
    }

    /// Adds the node, but for the one inside it that is `left_out`.
    pub fn add_without(&mut self, module: &Module, node: Node, left_out: Option<Node>) {
        if node.is_extra() || Some(node) == left_out {
            return;
        }
        if node.child_count() == 0 || node.kind() == "string" {
            return self.add_text(module.text(node));
        }
        // Indentation is no token, so the braces show what a block holds.
        let is_block = node.kind() == "block";
        if is_block {
            self.add_text("{");
        }
        for child in node.children(&mut node.walk()) {
            self.add_without(module, child, left_out);
            if is_block && !child.is_extra() && Some(child) != left_out {
                self.add_text(";");
            }
        }
        if is_block {
            self.add_text("}");
        }
    }

    pub fn add(&mut self, module: &Module, node: Node) {
        self.add_without(module, node, None);
    }

    /// Returns "" if nothing was added.
    pub fn finish(&self) -> String {
        if self.0.is_empty() {
            String::new()
        } else {
            hash(&self.0)
        }
    }
}

/// The first statement of a file or block, if it is a docstring.
pub fn docstring<'t>(module: &Module, block: Node<'t>) -> Option<Node<'t>> {
    let first = *children(block).first()?;
    let [string] = children(first)[..] else {
        return None;
    };
    let prefix = module.text(string).split(['"', '\'']).next()?;
    let is_plain = string.kind() == "string" && !prefix.contains(['f', 'F']);
    (first.kind() == "expression_statement" && is_plain).then_some(first)
}
