//! Whether a file chooses its own devices, as `env["CUDA_VISIBLE_DEVICES"] = "1"` does.

use tree_sitter::Node;

use super::{Module, children};

/// The ends of the variables' names: CUDA, HIP, ROCR and Ascend share the first.
const MASKS: [&str; 2] = ["VISIBLE_DEVICES", "AFFINITY_MASK"];
const SETTERS: [&str; 3] = ["setenv", "putenv", "setdefault"];
/// These hide every device, and so take none from another part.
const NO_DEVICES: [&str; 4] = ["\"\"", "''", "\"-1\"", "'-1'"];

/// The tests for which a conftest sets a mask.
pub enum Reach {
    All,
    /// Those that use one of these fixtures or helpers.
    Users(Vec<String>),
}

pub fn sets_a_mask(text: &str) -> bool {
    parse(text).is_some_and(|module| holds_a_setting(&module, module.root()))
}

pub fn reach_of_conftest(text: &str) -> Reach {
    let Some(module) = parse(text) else {
        return Reach::Users(Vec::new());
    };
    let (mut left, mut names) = (children(module.root()), Vec::new());
    while let Some(next) = left
        .iter()
        .position(|&one| holds_a_setting(&module, one) || uses(module.text(one), &names))
    {
        let whole = left.swap_remove(next);
        let name = module.field(
            whole.child_by_field_name("definition").unwrap_or(whole),
            "name",
        );
        if name.is_empty()
            || name.starts_with("pytest_")
            || module.text(whole).replace(' ', "").contains("autouse=True")
        {
            return Reach::All;
        }
        names.push(name.to_owned());
    }
    Reach::Users(names)
}

pub fn uses(text: &str, names: &[String]) -> bool {
    !names.is_empty()
        && text
            .split(|c| !super::is_in_name(c))
            .any(|word| names.iter().any(|name| name == word))
}

/// `None` spares parsing a file that names no mask.
fn parse(text: &str) -> Option<Module<'_>> {
    MASKS
        .iter()
        .any(|mask| text.contains(mask))
        .then(|| Module::parse("", text))
}

fn holds_a_setting(module: &Module, code: Node) -> bool {
    let is_docstring = code.kind() == "string";
    let mut open = Vec::from_iter(Some(code).filter(|_| !is_docstring));
    while let Some(node) = open.pop() {
        if sets(module, node) {
            return true;
        }
        // A docstring or an assertion only speaks of a mask.
        let is_doc = |child: &Node| {
            child.kind() == "string"
                && ["expression_statement", "block", "module"].contains(&node.kind())
        };
        open.extend(
            children(node)
                .into_iter()
                .filter(|child| !is_doc(child) && child.kind() != "assert_statement"),
        );
    }
    false
}

fn sets(module: &Module, node: Node) -> bool {
    let is_mask = |name: &str| {
        MASKS
            .iter()
            .any(|mask| name.trim_end_matches(['"', '\'']).ends_with(mask))
    };
    let field = |name| node.child_by_field_name(name);
    let arguments = field("arguments").map(children).unwrap_or_default();
    let value = field("right")
        .or(field("value"))
        .or(arguments.get(1).copied());
    match node.kind() {
        _ if value.is_some_and(|value| NO_DEVICES.contains(&module.text(value))) => false,
        "assignment" => field("left").is_some_and(|left| is_mask(module.field(left, "subscript"))),
        "pair" => is_mask(module.field(node, "key")),
        "keyword_argument" => is_mask(module.field(node, "name")),
        "call"
            if SETTERS
                .iter()
                .any(|setter| module.field(node, "function").ends_with(setter)) =>
        {
            arguments
                .first()
                .is_some_and(|name| is_mask(module.text(*name)))
        }
        "string" => module.text(node).split('=').rev().skip(1).any(is_mask),
        _ => false,
    }
}
