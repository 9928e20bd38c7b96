//! Writes an HTTP response of server-sent events.
//!
//! The response is written by hand, because tiny_http holds a chunk back until it is full.

use std::fmt::Display;
use std::io::Write;

const RESPONSE_HEAD: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
/// An empty chunk ends a response in HTTP's chunked encoding.
const LAST_CHUNK: &str = "0\r\n\r\n";

pub(super) struct EventStream<W> {
    socket: W,
}

impl<W: Write> EventStream<W> {
    /// Sends the status line and the headers.
    pub(super) fn begin(socket: W) -> Self {
        let mut stream = Self { socket };
        stream.write(RESPONSE_HEAD);
        stream
    }

    pub(super) fn send(&mut self, data: impl Display) {
        self.write(&event_chunk(data));
    }

    /// Sends OpenAI's closing event, and ends the response.
    pub(super) fn finish(mut self) {
        self.write(&(event_chunk("[DONE]") + LAST_CHUNK));
    }

    /// Errors are ignored, because they only mean that the client has disconnected.
    fn write(&mut self, text: &str) {
        if self.socket.write_all(text.as_bytes()).is_ok() {
            let _ = self.socket.flush();
        }
    }
}

/// Returns an HTTP chunk that holds one event.
fn event_chunk(data: impl Display) -> String {
    let event = format!("data: {data}\n\n");
    format!("{:x}\r\n{event}\r\n", event.len())
}
