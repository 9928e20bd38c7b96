//! Formats small pieces of text for people, and makes users' text safe to show.

/// A line on the console that is longer than this loses its middle.
const MAX_LINE_BYTES: usize = 2000;

/// Removes escape sequences, and other characters that move the cursor, reorder text or break XML.
///
/// Line breaks stay. A carriage return becomes a line break, so that the successive states of a
/// progress bar remain readable.
pub fn printable(text: &str) -> String {
    // Escape sequences are stripped line by line. Otherwise an unterminated sequence would swallow
    // the traceback that follows it.
    let stripped_lines: Vec<_> = text
        .split('\n')
        .map(|line| console::strip_ansi_codes(line.trim_end_matches('\r')))
        .collect();

    let mut clean = String::with_capacity(text.len());
    for character in stripped_lines.join("\n").chars() {
        match character {
            '\n' | '\r' | '\u{2028}' | '\u{2029}' => clean.push('\n'),
            '\t' => clean.push_str("    "),
            // These change the direction of text.
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            // XML forbids these.
            '\u{fffe}' | '\u{ffff}' => {}
            _ if character.is_control() => {}
            _ => clean.push(character),
        }
    }
    clean
}

/// Cuts out the middle of a text that is longer than `max_bytes`. A quarter of `max_bytes` is kept
/// from the start and the rest from the end, with a note between them on how much was left out.
pub fn shortened(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let quarter = max_bytes / 4;
    let head_end = floor_char_boundary(text, quarter);
    let tail_start = floor_char_boundary(text, text.len() - quarter * 3);
    format!(
        "{} [{} bytes left out] {}",
        &text[..head_end],
        tail_start - head_end,
        &text[tail_start..]
    )
}

/// The last character boundary at or before `offset`.
fn floor_char_boundary(text: &str, offset: usize) -> usize {
    (0..=offset)
        .rfind(|&index| text.is_char_boundary(index))
        .unwrap_or(0)
}

/// Turns users' text into a single console line that no CI system takes for a command.
///
/// The caller must print text of its own before the result, because CI systems obey `::command::`
/// at the start of a line. They obey the bracketed forms anywhere, so those are broken up here.
pub fn one_line(text: &str) -> String {
    without_commands(&shortened(printable(text).trim_end(), MAX_LINE_BYTES))
}

/// Like [`one_line`], but keeps the whole text however long it is.
pub fn inert_line(text: &str) -> String {
    without_commands(printable(text).trim_end())
}

fn without_commands(text: &str) -> String {
    text.replace('\n', " ")
        .replace("##[", "## [")
        .replace("##vso[", "## vso[")
        .replace("##teamcity[", "## teamcity[")
}

/// Quotes output on the console, with a `|` before each line. Of a long text, only the first
/// `head_lines` and the last `tail_lines` are kept.
pub fn quote_lines(text: &str, head_lines: usize, tail_lines: usize) -> String {
    let clean = printable(text);
    let lines: Vec<&str> = clean.trim_matches('\n').lines().collect();
    let left_out = lines.len().saturating_sub(head_lines + tail_lines);
    // Leaving out a single line would save nothing, since the note takes a line too.
    if left_out <= 1 {
        return with_gutter(&lines);
    }
    let head = with_gutter(&lines[..head_lines]);
    let tail = with_gutter(&lines[head_lines + left_out..]);
    format!("{head}  : {left_out} lines left out\n{tail}")
}

fn with_gutter(lines: &[&str]) -> String {
    let mut text = String::new();
    for line in lines {
        text += format!("  | {}", one_line(line)).trim_end();
        text.push('\n');
    }
    text
}

/// Formats a duration for people: `0.25s`, `42.0s`, `3m05s` or `2h10m`.
pub fn human_duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match whole {
        0..10 => format!("{:.2}s", seconds.abs()),
        10..60 => format!("{seconds:.1}s"),
        60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        _ => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
    }
}

/// Quotes an argument for a shell command that is shown on one line of the console.
pub fn shell_quote(argument: &str) -> String {
    one_line(&shlex::try_quote(argument).unwrap_or(argument.into()))
}

/// A number with its noun, such as `1 test` or `2 tests`.
pub fn counted(count: usize, noun: &str) -> String {
    let plural_ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural_ending}")
}

/// `: REASON` for the end of a console line, or nothing if there is no reason.
pub fn reason_suffix(reason: Option<&str>) -> String {
    match reason {
        Some(reason) => format!(": {}", one_line(reason)),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn a_broken_escape_sequence_takes_no_more_than_its_line() {
        assert_eq!(
            printable("a\x1b]0;title\nb\x1b[2Kc\0\r\nd\re\x1b"),
            "a\nbc\nd\ne"
        );
    }
}
