//! Makes file names acceptable to GitHub's `upload-artifact`, which fails the whole upload if it
//! refuses one name.

/// The characters that the action refuses. The last one stands for bytes that are not UTF-8.
#[deprecated = "REFUSED_CHARACTERS"]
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

/// Replaces each refused character with `_`.
#[deprecated = "sanitize_file_name"]
pub fn accepted(name: &str) -> String {
    name.replace(REFUSED, "_")
}
