use proptest::prelude::*;

use super::*;
use crate::project::test_support::fixed_seed;

const SOURCE: &str = r#""""A module."""
import os
from . import sibling
LIMIT = {"a": 1}
try:
    import fast
except ImportError:
    fast = None
@decorate(LIMIT)
class Shape(Base, metaclass=Meta):
    cache = []
    def area(self, scale=lambda x: x):
        """The area."""
        if scale:
            self.cache.append(f"{LIMIT}")
            del os.environ["A"]
        return [getattr(sibling, "b") for _ in globals()]
"#;

/// The hashes of the statements, and then of the functions.
fn hashes(text: &str) -> Vec<String> {
    let definitions = read("module.py", text).unwrap();
    let statements = definitions.statements.into_iter();
    let functions = definitions.functions.into_iter();
    statements
        .map(|statement| statement.summary.hash)
        .chain(functions.map(|function| function.hash))
        .collect()
}

#[test]
fn the_way_a_file_is_typed_and_saved_changes_no_hash() {
    let variants = [
        SOURCE.replace('\n', "\r\n"),
        SOURCE.replace('\n', "\n\n"),
        SOURCE.replace('\n', "  # A comment.\n"),
        SOURCE.replace("    ", "\t"),
        SOURCE.replace(" = ", "="),
        SOURCE.replace("The area.", "Another docstring."),
        SOURCE.trim_end().to_owned(),
        format!("\u{feff}{SOURCE}"),
    ];
    for variant in variants {
        assert_eq!(hashes(&variant), hashes(SOURCE), "{variant}");
    }
}

#[test]
fn layout_that_has_a_meaning_changes_a_hash() {
    let edits = [
        ("            del", "        del"),
        ("        return", "            return"),
        ("\"a\"", "\"a \""),
        ("f\"{LIMIT}\"", "f\"{LIMIT} # No comment.\""),
        ("from . import", "from .. import"),
    ];
    for (from, to) in edits {
        assert_ne!(hashes(&SOURCE.replace(from, to)), hashes(SOURCE), "{to}");
    }
}

#[test]
fn a_file_that_cannot_be_analysed_has_no_definitions() {
    let deep = format!("x = {}1{}", "(".repeat(5000), ")".repeat(5000));
    for text in ["def f(:", "a = 1\rb = 2", &deep] {
        assert!(read("module.py", text).is_none());
    }
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn functions_are_found_by_their_lines_however_a_file_is_damaged(
        start in 0..SOURCE.len(),
        length in 0..40usize,
        inserted in r#"[aé(),.:=*@" \n]{0,3}"#,
    ) {
        let mut text = SOURCE.to_owned();
        text.replace_range(start..SOURCE.len().min(start + length), &inserted);

        let definitions = read("module.py", &text).unwrap_or_default();

        for (index, function) in definitions.functions.iter().enumerate() {
            prop_assert_eq!(definitions.function_at(function.first_line as i32), Some(index));
        }
    }
}
