//! Makes users' text safe to show.

use crate::results::verdict::Outcome;

/// A longer line on the console loses its middle.
const LINE_BYTES: usize = 2000;

/// Without escape sequences and other characters that move the cursor, reorder text or break XML.
/// Line breaks stay; a carriage return becomes one, so that a progress bar's states remain readable.
pub fn printable(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    // Line by line, or a sequence with no end would take the traceback after it along.
    let stripped: Vec<_> = text
        .split('\n')
        .map(|line| console::strip_ansi_codes(line.trim_end_matches('\r')))
        .collect();
    for character in stripped.join("\n").chars() {
        match character {
            '\n' | '\r' | '\u{2028}' | '\u{2029}' => clean.push('\n'),
            '\t' => clean.push_str("    "),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {}
            _ if character.is_control() => {}
            _ => clean.push(character),
        }
    }
    clean
}

/// At most about `limit` bytes: a quarter from the start, the rest from the end.
pub fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let (head, tail) = (
        boundary(text, limit / 4),
        boundary(text, text.len() - limit / 4 * 3),
    );
    format!(
        "{} [{} bytes left out] {}",
        &text[..head],
        tail - head,
        &text[tail..]
    )
}

fn boundary(text: &str, near: usize) -> usize {
    (0..=near)
        .rfind(|&index| text.is_char_boundary(index))
        .unwrap_or(0)
}

/// For the console, after words of ours: CI systems heed `::command::` only at the start of a line,
/// but the bracketed forms anywhere in it.
pub fn one_line(text: &str) -> String {
    let line = shortened(printable(text).trim_end(), LINE_BYTES).replace('\n', " ");
    line.replace("##[", "## [")
        .replace("##vso[", "## vso[")
        .replace("##teamcity[", "## teamcity[")
}

/// For the console: behind a gutter, and cut to the first `head` and last `tail` lines.
pub fn quoted(text: &str, head: usize, tail: usize) -> String {
    let clean = printable(text);
    let lines: Vec<&str> = clean.trim_matches('\n').lines().collect();
    let gutter = |lines: &[&str]| -> String {
        lines
            .iter()
            .map(|line| format!("  | {}", one_line(line)).trim_end().to_owned() + "\n")
            .collect()
    };
    match lines.len().saturating_sub(head + tail) {
        0 | 1 => gutter(&lines),
        cut => format!(
            "{}  : {cut} lines left out\n{}",
            gutter(&lines[..head]),
            gutter(&lines[head + cut..])
        ),
    }
}

/// A time for people: `0.25s`, `42.0s`, `3m05s`, `2h10m`.
pub fn time(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match whole {
        0..10 => format!("{:.2}s", seconds.abs()),
        10..60 => format!("{seconds:.1}s"),
        60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        _ => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
    }
}

/// As a shell needs it, on one line.
pub fn shell_word(text: &str) -> String {
    one_line(&shlex::try_quote(text).unwrap_or(text.into()))
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// An outcome's name, in capitals where it needs attention.
pub fn label(outcome: Outcome, colour: bool) -> String {
    let label = match outcome {
        Outcome::Passed => console::style(outcome.name().to_owned()).green(),
        Outcome::Flaky => console::style(outcome.name().to_uppercase())
            .yellow()
            .bold(),
        _ if outcome.is_red() => console::style(outcome.name().to_uppercase()).red().bold(),
        _ => console::style(outcome.name().to_owned()).yellow(),
    };
    label.force_styling(colour).to_string()
}

/// `: reason`, or nothing.
pub fn because(reason: Option<&str>) -> String {
    reason
        .map(|reason| format!(": {}", one_line(reason)))
        .unwrap_or_default()
}
