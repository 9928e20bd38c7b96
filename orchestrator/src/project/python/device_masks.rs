//! Detects code that chooses its own GPUs by setting a device mask, as
//! `env["CUDA_VISIBLE_DEVICES"] = "1"` does.

use tree_sitter::Node;

use super::module::{Module, children, children_of_field, is_identifier_char, undecorated};

/// The name of a mask's environment variable ends in one of these. CUDA, HIP, ROCR and Ascend
/// share the first.
const MASK_SUFFIXES: [&str; 2] = ["VISIBLE_DEVICES", "AFFINITY_MASK"];
/// These functions take a variable's name and then its value.
const SETTER_FUNCTIONS: [&str; 3] = ["setenv", "putenv", "setdefault"];
/// These values hide every device, so the code cannot take a GPU from another part.
const NO_DEVICES: [&str; 4] = ["\"\"", "''", "\"-1\"", "'-1'"];

/// The tests for which a `conftest.py` sets a mask.
pub enum MaskedTests {
    All,
    /// The mask applies to the tests that use one of these fixtures or helpers.
    Users(Vec<String>),
}

pub fn is_mask_variable(name: &str) -> bool {
    MASK_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// Whether a Python file sets a mask anywhere.
pub fn sets_device_mask(text: &str) -> bool {
    parse_if_mask_is_named(text).is_some_and(|module| contains_mask_setting(&module, module.root()))
}

/// Finds the definitions in a `conftest.py` that set a mask, directly or through one another.
pub fn tests_masked_by_conftest(text: &str) -> MaskedTests {
    let Some(module) = parse_if_mask_is_named(text) else {
        return MaskedTests::Users(Vec::new());
    };
    let mut statements = children(module.root());
    let mut masking_names = Vec::new();
    loop {
        let leads_to_mask = |&statement: &Node| {
            contains_mask_setting(&module, statement)
                || mentions_any_name(module.text(statement), &masking_names)
        };
        let Some(index) = statements.iter().position(leads_to_mask) else {
            return MaskedTests::Users(masking_names);
        };
        let statement = statements.swap_remove(index);
        let name = module.field(undecorated(statement), "name");
        let runs_at_import = name.is_empty();
        let is_hook = name.starts_with("pytest_");
        if runs_at_import || is_hook || is_autouse_fixture(module.text(statement)) {
            return MaskedTests::All;
        }
        masking_names.push(name.to_owned());
    }
}

/// Whether the text contains one of the names as a whole word.
pub fn mentions_any_name(text: &str, names: &[String]) -> bool {
    if names.is_empty() {
        return false;
    }
    text.split(|character| !is_identifier_char(character))
        .any(|word| names.iter().any(|name| name == word))
}

fn is_autouse_fixture(definition: &str) -> bool {
    definition.replace(' ', "").contains("autouse=True")
}

/// Most files name no mask, and a text search saves parsing them.
fn parse_if_mask_is_named(text: &str) -> Option<Module<'_>> {
    let names_mask = MASK_SUFFIXES.iter().any(|suffix| text.contains(suffix));
    names_mask.then(|| Module::parse("", text))
}

/// Docstrings and assertions are skipped, because they only mention a mask.
fn contains_mask_setting(module: &Module, code: Node) -> bool {
    let is_docstring = code.kind() == "string";
    if is_docstring {
        return false;
    }
    let mut unvisited = vec![code];
    while let Some(node) = unvisited.pop() {
        if is_mask_setting(module, node) {
            return true;
        }
        let holds_statements = matches!(node.kind(), "expression_statement" | "block" | "module");
        for child in children(node) {
            let is_docstring = holds_statements && child.kind() == "string";
            if !is_docstring && child.kind() != "assert_statement" {
                unvisited.push(child);
            }
        }
    }
    false
}

fn is_mask_setting(module: &Module, node: Node) -> bool {
    let arguments = children_of_field(node, "arguments");
    let value = node
        .child_by_field_name("right")
        .or(node.child_by_field_name("value"))
        .or(arguments.get(1).copied());
    if value.is_some_and(|value| NO_DEVICES.contains(&module.text(value))) {
        return false;
    }
    match node.kind() {
        // env["MASK"] = value
        "assignment" => node
            .child_by_field_name("left")
            .is_some_and(|target| ends_with_mask_name(module.field(target, "subscript"))),
        // {"MASK": value}
        "pair" => ends_with_mask_name(module.field(node, "key")),
        // dict(MASK=value)
        "keyword_argument" => ends_with_mask_name(module.field(node, "name")),
        // monkeypatch.setenv("MASK", value)
        "call" => {
            let callee = module.field(node, "function");
            let is_setter = SETTER_FUNCTIONS.iter().any(|name| callee.ends_with(name));
            let variable = arguments.first();
            is_setter && variable.is_some_and(|&name| ends_with_mask_name(module.text(name)))
        }
        // "MASK=value command"
        "string" => {
            let mut before_equals_signs = module.text(node).split('=').rev().skip(1);
            before_equals_signs.any(ends_with_mask_name)
        }
        _ => false,
    }
}

/// A closing quote after the name is ignored.
fn ends_with_mask_name(text: &str) -> bool {
    let unquoted = text.trim_end_matches(['"', '\'']);
    MASK_SUFFIXES
        .iter()
        .any(|suffix| unquoted.ends_with(suffix))
}
