//! Whether a file chooses its own devices, as `env["CUDA_VISIBLE_DEVICES"] = "1"` does.

use tree_sitter::Node;

use super::{Module, children};

/// The ends of the variables' names: CUDA, HIP, ROCR and Ascend share the first.
const MASKS: [&str; 2] = ["VISIBLE_DEVICES", "AFFINITY_MASK"];
const SETTERS: [&str; 3] = ["setenv", "putenv", "setdefault"];

pub fn sets_a_mask(text: &str) -> bool {
    if !MASKS.iter().any(|mask| text.contains(mask)) {
        return false;
    }
    let module = Module::parse("", text);
    let mut open = vec![module.root()];
    while let Some(node) = open.pop() {
        if sets(&module, node) {
            return true;
        }
        // A docstring or an assertion only speaks of a mask.
        let is_doc = |child: &Node| {
            child.kind() == "string" && ["expression_statement", "block", "module"].contains(&node.kind())
        };
        open.extend(children(node).into_iter().filter(|child| !is_doc(child) && child.kind() != "assert_statement"));
    }
    false
}

fn sets(module: &Module, node: Node) -> bool {
    let is_mask = |name: &str| MASKS.iter().any(|mask| name.trim_end_matches(['"', '\'']).ends_with(mask));
    let field = |name| node.child_by_field_name(name);
    match node.kind() {
        "assignment" => field("left").is_some_and(|left| is_mask(module.field(left, "subscript"))),
        "pair" => is_mask(module.field(node, "key")),
        "keyword_argument" => is_mask(module.field(node, "name")),
        "call" if SETTERS.iter().any(|setter| module.field(node, "function").ends_with(setter)) => {
            field("arguments").is_some_and(|all| children(all).first().is_some_and(|name| is_mask(module.text(*name))))
        }
        "string" => module.text(node).split('=').rev().skip(1).any(is_mask),
        _ => false,
    }
}
