//! Messages between two processes of this binary, sent as one line of JSON each.

use std::io::{self, BufRead, BufReader, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)?;
    stream.flush()
}

/// Yields messages until the stream ends or fails. Other lines, such as the banner of a container,
/// are skipped.
pub fn receive_all<Message: DeserializeOwned>(stream: impl Read) -> impl Iterator<Item = Message> {
    BufReader::new(stream)
        .split(b'\n')
        .map_while(Result::ok)
        .filter_map(|line| serde_json::from_slice(&line).ok())
}
