//! Starts worker child processes, and exchanges messages with them over their stdin and stdout.
//!
//! A message is a line of JSON, holding a header and a count, followed by that many raw floats. Raw
//! floats keep tensors exact and cheap to send.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use serde::{Serialize, de::DeserializeOwned};

use crate::{Result, die};

/// The parent's ends of the pipes to a child process.
pub(crate) struct Worker {
    pub input: BufWriter<ChildStdin>,
    pub output: BufReader<ChildStdout>,
}

impl Worker {
    /// Runs this binary again with the subcommand `role`, and sends it `setup` as its first
    /// message.
    pub(crate) fn spawn(role: &'static str, setup: &impl Serialize) -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .arg(role)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut input = BufWriter::new(child.stdin.take().expect("piped above"));
        let output = BufReader::new(child.stdout.take().expect("piped above"));
        // A server that has lost a worker cannot answer requests, so it exits rather than look
        // healthy.
        std::thread::spawn(move || match child.wait() {
            Ok(status) => die(format!("{role} worker {} ended ({status})", child.id())),
            Err(error) => die(error),
        });
        send(&mut input, setup, &[])?;
        Ok(Self { input, output })
    }
}

pub(crate) fn send(
    pipe: &mut impl Write,
    header: &impl Serialize,
    floats: &[f32],
) -> io::Result<()> {
    let mut message = serde_json::to_vec(&(header, floats.len()))?;
    message.push(b'\n');
    message.extend(floats.iter().flat_map(|float| float.to_le_bytes()));
    pipe.write_all(&message)?;
    pipe.flush()
}

/// Returns the next message's header and floats, or `None` if the other process has closed the
/// pipe.
pub(crate) fn receive<T: DeserializeOwned>(
    pipe: &mut impl BufRead,
) -> Result<Option<(T, Vec<f32>)>> {
    let mut line = String::new();
    if pipe.read_line(&mut line)? == 0 {
        return Ok(None);
    }
    let (header, count): (T, usize) = serde_json::from_str(&line)?;
    let mut bytes = vec![0; count * size_of::<f32>()];
    pipe.read_exact(&mut bytes)?;
    let (encoded_floats, _) = bytes.as_chunks();
    let floats = encoded_floats
        .iter()
        .copied()
        .map(f32::from_le_bytes)
        .collect();
    Ok(Some((header, floats)))
}

/// Like `receive`, but a closed pipe is an error.
pub(crate) fn receive_required<T: DeserializeOwned>(
    pipe: &mut impl BufRead,
) -> Result<(T, Vec<f32>)> {
    receive(pipe)?.ok_or_else(|| "a worker ended without an answer".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_cross_a_pipe_bit_for_bit() {
        let floats = [
            -0.0,
            f32::NAN,
            // Each byte of this float is a newline.
            f32::from_bits(0x0a0a_0a0a),
            f32::MIN_POSITIVE / 2.0,
        ];
        let mut pipe = Vec::new();
        send(&mut pipe, &"two\nlines", &floats).unwrap();
        let mut pipe = pipe.as_slice();
        let (header, received) = receive_required::<String>(&mut pipe).unwrap();
        assert_eq!(header, "two\nlines");
        let received_bits: Vec<_> = received.into_iter().map(f32::to_bits).collect();
        assert_eq!(received_bits, floats.map(f32::to_bits));
        assert!(receive::<String>(&mut pipe).unwrap().is_none());
    }

    #[test]
    fn a_cut_message_is_an_error() {
        let mut pipe = Vec::new();
        send(&mut pipe, &(), &[1.0]).unwrap();
        pipe.pop();
        assert!(receive::<()>(&mut pipe.as_slice()).is_err());
    }
}
