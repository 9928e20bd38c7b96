//! Rejects Mako template syntax in lists and waivers.
//!
//! TensorRT-LLM renders its lists as Mako templates, and ci-run does not. If such a file were read
//! as plain text, the entries in both branches of an `% if` would silently count.

use crate::error::Diagnostic;
use crate::project::syntax::source::{Source, fail_if_any};

pub fn check_no_mako(source: &Source) -> Result<(), Vec<Diagnostic>> {
    let mut errors = Vec::new();
    for (line, text) in source.lines() {
        if is_mako(text.trim_start()) {
            let message = "a Mako directive: lists are not rendered as templates";
            let help = "write the lines out, \
                        and choose between them with a `condition` or a `full:SCOPE/`";
            errors.push(source.error(line, message).help(help));
        }
    }
    fail_if_any(errors)
}

fn is_mako(line: &str) -> bool {
    let is_yaml_directive = line.starts_with("%YAML") || line.starts_with("%TAG");
    let is_control_line = line.starts_with('%') && !is_yaml_directive;
    let is_tag = line.starts_with("<%") || line.starts_with("</%");
    is_control_line || is_tag || has_substitution(line)
}

/// A `${` after a `[`, `(` or `#` does not count, because a test's parameters, a reason or a
/// comment may hold any text.
fn has_substitution(line: &str) -> bool {
    match line.split_once("${") {
        Some((before, _)) => !before.contains(['[', '(', '#']),
        None => false,
    }
}
