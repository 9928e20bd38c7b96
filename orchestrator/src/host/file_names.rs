//! File names that GitHub's `upload-artifact` accepts. One name that it refuses fails the whole upload.

/// The last stands for bytes that are not UTF-8.
pub const REFUSED: [char; 10] = [
    '"',
    ':',
    '<',
    '>',
    '|',
    '*',
    '?',
    '\r',
    '\n',
    char::REPLACEMENT_CHARACTER,
];

pub fn accepted(name: &str) -> String {
    name.replace(REFUSED, "_")
}
