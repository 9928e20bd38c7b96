//! Cuts down what a failure says to the part that journals keep, and that `triage` compares.
//!
//! The limits count lines and words, so that a longer path does not move the cut.

use std::sync::LazyLock;

use regex::Regex;

const MAX_LINES: usize = 30;
const MAX_WORDS_IN_A_LINE: usize = 30;
const MAX_CHARS_IN_A_WORD: usize = 300;
const LAST_LINES: usize = 10;

static SIGN_OF_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(?:FAIL|FAILED|ERROR|not ok)\b|Error\b|\berror:|panicked")
        .expect("the pattern is valid")
});

/// The start of a message.
pub fn abridged(message: &str) -> String {
    let lines = message.lines().filter(|line| !line.trim().is_empty());
    let abridge_line = |line: &str| {
        let words = line.split_whitespace().take(MAX_WORDS_IN_A_LINE);
        let cut = words.map(|word| String::from_iter(word.chars().take(MAX_CHARS_IN_A_WORD)));
        Vec::from_iter(cut).join(" ")
    };
    Vec::from_iter(lines.take(MAX_LINES).map(abridge_line)).join("\n")
}

/// The last lines of an output, in which a program usually says why it has failed. Before them
/// come the earlier lines that speak of a failure.
pub fn last_words(output: &str) -> String {
    let lines: Vec<_> = output
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let (earlier, last) = lines.split_at(lines.len().saturating_sub(LAST_LINES));
    let of_failures = earlier.iter().filter(|line| SIGN_OF_FAILURE.is_match(line));
    let kept = of_failures.take(MAX_LINES - LAST_LINES).chain(last);
    abridged(&Vec::from_iter(kept.copied()).join("\n"))
}
