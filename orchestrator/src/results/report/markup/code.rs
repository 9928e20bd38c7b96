//! Wraps users' text in Markdown code spans and code blocks, where it cannot become a mention, a
//! link, an emoji or HTML.

use crate::host::text::{printable, shortened};

const MAX_SPAN_BYTES: usize = 500;
const MAX_BLOCK_BYTES: usize = 6000;
/// Longer runs of backticks are broken up, because GitHub's parser does not accept the very long
/// fence that they would need.
const MAX_BACKTICK_RUN: usize = 30;

/// A code span of one line. The caller must put something before it on its line, or its backticks
/// could open a code block.
pub fn code_span(text: &str) -> String {
    let line = shortened(printable(text).trim(), MAX_SPAN_BYTES).replace('\n', " ");
    let line = break_up_backticks(&line);
    let fence = fence_for(&line, 1);
    format!("{fence} {line} {fence}")
}

/// A code span for a cell of a table. Parsers disagree on `\\|`, so each `|` is replaced by a
/// look-alike character that does not end the cell.
pub fn table_cell(text: &str) -> String {
    code_span(&text.replace('|', "\u{2223}"))
}

/// A code block. The caller must put it at the start of a line.
pub fn code_block(text: &str) -> String {
    let text = shortened(printable(text).trim_matches('\n'), MAX_BLOCK_BYTES);
    let text = break_up_backticks(&text);
    let fence = fence_for(&text, 3);
    format!("{fence}text\n{text}\n{fence}\n")
}

fn break_up_backticks(text: &str) -> String {
    let longest_allowed = "`".repeat(MAX_BACKTICK_RUN);
    text.replace(&longest_allowed, &format!("{longest_allowed} "))
}

/// A run of backticks that is longer than any in the text, so that the text cannot close it.
fn fence_for(text: &str, min_length: usize) -> String {
    let longest_run = text
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    "`".repeat(min_length.max(longest_run + 1))
}
