//! SHA-256, for the ids of plans and runs and for noticing changes. Stored files hold these hashes.

use std::io::{self, Read, Write};

use ring::digest::{Context, SHA256};
use serde::Serialize;

const SHORT_HASH_DIGITS: usize = 16;

/// A short hash of the value's JSON form, in hexadecimal.
pub fn hash(value: &impl Serialize) -> String {
    let mut hasher = Hasher::new();
    serde_json::to_writer(&mut hasher, value).expect("plain data has a JSON form");
    hasher.finish()[..SHORT_HASH_DIGITS].to_owned()
}

/// The whole hash, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&SHA256, bytes))
}

/// Like [`sha256`], but for a file that may be too large to hold in memory.
pub fn sha256_of_stream(mut stream: impl Read) -> io::Result<String> {
    let mut hasher = Hasher::new();
    io::copy(&mut stream, &mut hasher)?;
    Ok(hasher.finish())
}

/// Whether this is a full SHA-1 or SHA-256 hash.
pub fn is_commit_hash(name: &str) -> bool {
    matches!(name.len(), 40 | 64) && name.bytes().all(|digit| digit.is_ascii_hexdigit())
}

struct Hasher(Context);

impl Hasher {
    fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    fn finish(self) -> String {
        hex::encode(self.0.finish())
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
