//! Explains why a file is not valid YAML.

use granit_parser::ScanError;

use crate::error::Diagnostic;
use crate::project::syntax::source::Source;

/// The parser's own message rarely names the cause, so this first searches the whole file for the
/// usual ones. The parser's message is reported only if none of them is found.
pub fn explain_syntax_error(source: &Source, error: &ScanError) -> Vec<Diagnostic> {
    let common_mistakes: Vec<_> = source
        .lines()
        .filter_map(|(line, _)| find_common_mistake(source, line))
        .collect();
    if !common_mistakes.is_empty() {
        return common_mistakes;
    }
    // At the end of the file, the parser's position is past the last line.
    let last_line = source.lines().count() as u32;
    let line = last_line.min(error.marker().line() as u32);
    let message = format!("not valid YAML: {}", error.info());
    let help = "check the indentation, and quote a value that holds `: ` \
                or starts with one of * & ! { [ % @";
    vec![source.error(line, message).help(help)]
}

fn find_common_mistake(source: &Source, line: u32) -> Option<Diagnostic> {
    let text = source.line(line);
    let content = text.trim_start();
    let indentation = &text[..text.len() - content.len()];
    if content.is_empty() || content.starts_with('#') {
        return None;
    }
    if indentation.contains('\t') {
        let error = source.error(line, "a tab in the indentation, which YAML forbids");
        return Some(error.help("indent with spaces"));
    }
    let has_no_break_space = indentation.contains('\u{a0}')
        || content.contains(":\u{a0}")
        || content.starts_with("-\u{a0}");
    if has_no_break_space {
        let error = source.error(line, "a no-break space where YAML needs a plain one");
        return Some(error.help("type the spaces of this line again"));
    }
    if text.starts_with("```") {
        let error = source.error(line, "a Markdown code fence");
        return Some(error.help("remove this line"));
    }
    None
}
