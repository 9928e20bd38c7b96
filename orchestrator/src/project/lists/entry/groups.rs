//! Finds the groups in a line: text in brackets, parentheses or quotes, where nothing is special.

/// The line up to its first `#` that is outside every group, without trailing whitespace.
pub fn without_comment(line: &str) -> &str {
    // Most lines have no `#`, and need no search for groups.
    if line.contains('#')
        && let Some((comment_start, _)) = chars_outside_groups(line).find(|(_, c)| *c == '#')
    {
        return line[..comment_start].trim_end();
    }
    line.trim_end()
}

/// Like `char_indices`, but after the character that opens a group it skips the rest of that group.
/// An opening character that is never closed is ordinary text.
pub fn chars_outside_groups(line: &str) -> impl Iterator<Item = (usize, char)> {
    let mut next_offset = 0;
    std::iter::from_fn(move || {
        let offset = next_offset;
        let (before, rest) = line.split_at(offset);
        let c = rest.chars().next()?;
        let group_length = match c {
            '[' => brackets_length(rest),
            '(' => parentheses_length(rest),
            '"' | '\'' if can_open_quote(before) => quoted_length(rest, c),
            _ => None,
        };
        next_offset += group_length.unwrap_or(c.len_utf8());
        Some((offset, c))
    })
}

/// The length of the group in parentheses at the start of `text`, with both parentheses.
pub fn parentheses_length(text: &str) -> Option<usize> {
    nested_group_length(text, '(', ')', |_| true)
}

/// A test's parameters end its id, so only a `]` at the end of a word can close them.
fn brackets_length(text: &str) -> Option<usize> {
    nested_group_length(text, '[', ']', is_end_of_word)
}

fn quoted_length(text: &str, quote: char) -> Option<usize> {
    let inner_length = text[1..].find(quote)?;
    Some(inner_length + 2)
}

/// A quote opens a group at the start of a word, or directly after `-k`. Inside a word, as in
/// `it's`, a quote is ordinary text.
fn can_open_quote(before: &str) -> bool {
    !before.ends_with(char::is_alphanumeric) || before.ends_with("-k")
}

/// The length of the group that starts with the `open` at the start of `text`.
///
/// A `close` can end the group only if `can_end_before` accepts the text after it. The group ends
/// at the first such `close` that balances the opening characters. If they are never balanced, the
/// group ends at the first such `close` of all.
fn nested_group_length(
    text: &str,
    open: char,
    close: char,
    can_end_before: fn(&str) -> bool,
) -> Option<usize> {
    let mut depth: i32 = 0;
    let mut first_possible_end = None;
    for (offset, delimiter) in text.match_indices([open, close]) {
        if delimiter.starts_with(open) {
            depth += 1;
            continue;
        }
        depth -= 1;
        let end = offset + 1;
        if !can_end_before(&text[end..]) {
            continue;
        }
        if depth <= 0 {
            return Some(end);
        }
        first_possible_end = first_possible_end.or(Some(end));
    }
    first_possible_end
}

fn is_end_of_word(following: &str) -> bool {
    match following.chars().next() {
        Some(next) => next.is_whitespace() || next == '#',
        None => true,
    }
}
