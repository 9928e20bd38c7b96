//! Makes file names acceptable to GitHub's `upload-artifact`, which fails the whole upload if it
//! refuses one name.

/// The characters that the action refuses. The last one stands for bytes that are not UTF-8.
pub const REFUSED_CHARACTERS: [char; 10] = [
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
pub fn sanitize_file_name(name: &str) -> String {
    name.replace(REFUSED_CHARACTERS, "_")
}
