//! Turns the bytes of a file into text.
//!
//! The output of a program is not a file that someone saved: it has no byte-order mark, whatever its first bytes are.
//! For that, the standard `String::from_utf8_lossy` is all that it takes.

use std::borrow::Cow;

pub struct Decoded<'b> {
    /// Without a byte-order mark, and with U+FFFD for each invalid sequence.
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
