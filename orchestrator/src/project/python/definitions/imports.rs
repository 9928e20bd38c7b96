//! Reads import statements.

use tree_sitter::Node;

use super::format::Reference;
use crate::project::python::module::{Module, children};

/// One of the names that an import statement binds.
pub struct ImportedName<'a> {
    /// `*` for a star import.
    pub name: &'a str,
    pub target: Reference,
    /// The module that is loaded. In `from a import b`, it is `a.b`, of which only `a` may be one.
    pub loaded: String,
}

/// Returns nothing for any other statement.
pub fn imported_names<'a>(module: &Module<'a>, statement: Node) -> Vec<ImportedName<'a>> {
    let dotted = |node: Node| module.text(node).split_whitespace().collect::<String>();
    let source = match statement.kind() {
        "import_statement" => None,
        "import_from_statement" => statement.child_by_field_name("module_name").map(dotted),
        _ => return Vec::new(),
    };
    let mut names = Vec::new();
    let mut cursor = statement.walk();
    let mut items: Vec<_> = statement
        .children_by_field_name("name", &mut cursor)
        .collect();
    items.extend(
        children(statement)
            .iter()
            .filter(|child| child.kind() == "wildcard_import"),
    );
    for item in items {
        let original = item.child_by_field_name("name").unwrap_or(item);
        let alias = item
            .child_by_field_name("alias")
            .map(|alias| module.text(alias));
        let first_name = module
            .text(original)
            .split('.')
            .next()
            .unwrap_or_default()
            .trim();
        let original = dotted(original);
        let (target_module, chain, loaded) = match &source {
            None if alias.is_some() => (original.clone(), String::new(), original),
            None => (first_name.to_owned(), String::new(), original),
            Some(source) if original == "*" => (source.clone(), String::new(), source.clone()),
            Some(source) => {
                let dot = if source.ends_with('.') { "" } else { "." };
                (
                    source.clone(),
                    original.clone(),
                    format!("{source}{dot}{original}"),
                )
            }
        };
        names.push(ImportedName {
            name: alias.unwrap_or(first_name),
            target: Reference::Imported {
                module: target_module,
                chain,
            },
            loaded,
        });
    }
    names
}
