//! The forms in which a secret can appear in output: whole, line by line, escaped, or truncated.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::rules::MIN_SECRET_LENGTH;

/// The characters that percent-encoding escapes: all but the unreserved ones of RFC 3986.
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// pytest shortens a long value to this many characters at each end, so fragments of this length
/// are masked too.
const FRAGMENT_LENGTH: usize = 12;

/// The texts to mask for one secret: the secret and each of its lines, together with their escaped
/// forms and their fragments.
pub fn texts_to_mask(secret: &str) -> Vec<String> {
    let secret = secret.trim();
    let lines = secret
        .lines()
        .map(str::trim)
        .filter(|line| line.len() >= MIN_SECRET_LENGTH);
    let mut texts = Vec::new();
    for text in lines.chain([secret]) {
        texts.extend(escaped_forms(text));
        texts.push(text.to_owned());
        // Fragments of a text with spaces, such as a key file's header, would be common words.
        if !text.contains(char::is_whitespace) {
            texts.extend(fragments(text));
        }
    }
    texts.sort();
    texts.dedup();
    texts
}

/// Cuts the text into fragments, once from its start and once from its end, so that it is masked
/// even if either end is cut off.
fn fragments(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    let from_start = characters.chunks_exact(FRAGMENT_LENGTH);
    let from_end = characters.rchunks_exact(FRAGMENT_LENGTH);
    from_start
        .chain(from_end)
        .map(|fragment| fragment.iter().collect())
        .collect()
}

/// The text as JSON, Python's `repr` and URLs write it, without the surrounding quotes.
fn escaped_forms(text: &str) -> Vec<String> {
    let quoted_json = serde_json::Value::from(text).to_string();
    let json = &quoted_json[1..quoted_json.len() - 1];
    let ascii_json = escape_non_ascii(json);

    // Python's `repr` does not escape `"`, and escapes `'` only if it puts the text in those
    // quotes.
    let repr = json.replace("\\\"", "\"");
    let repr_in_single_quotes = repr.replace('\'', "\\'");

    let form_encoded = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    let percent_encoded = utf8_percent_encode(text, ESCAPED_IN_URLS).to_string();
    let in_url_query = percent_encoded.replace("%20", "+");
    let in_url_path = percent_encoded.replace("%2F", "/");

    vec![
        json.to_owned(),
        ascii_json,
        repr_in_single_quotes,
        repr,
        form_encoded,
        in_url_query,
        in_url_path,
        percent_encoded,
    ]
}

/// Writes the characters outside ASCII as `\uXXXX`, as Python's `json.dumps` does.
fn escape_non_ascii(json: &str) -> String {
    let mut escaped = String::new();
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => escaped.push(char::from(byte)),
            _ => escaped += &format!("\\u{unit:04x}"),
        }
    }
    escaped
}
