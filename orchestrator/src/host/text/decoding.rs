//! Turns the bytes of a file into text.
//!
//! Do not use this for a program's output, which has no byte-order mark whatever its first bytes
//! are. Use `String::from_utf8_lossy` for that.

use std::borrow::Cow;

/// The text of a file, and how its decoding went.
pub struct Decoded<'b> {
    /// The text without a byte-order mark, and with U+FFFD for each invalid sequence.
    pub text: Cow<'b, str>,
    pub encoding: &'static str,
    pub has_invalid_bytes: bool,
}

/// Reads UTF-8, or the encoding that a byte-order mark announces.
pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, encoding, has_invalid_bytes) = encoding_rs::UTF_8.decode(bytes);
    Decoded {
        text,
        encoding: encoding.name(),
        has_invalid_bytes,
    }
}
