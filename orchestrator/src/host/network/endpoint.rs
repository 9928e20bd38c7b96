//! Connects to a server's port, which may be inside a sandbox.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddrV4;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::AddressFamily;
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use crate::host::process::sandbox::Sandbox;
use crate::host::syscall;

const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);
/// How long to wait for more of a response, once its status line has arrived.
const BODY_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_RESPONSE_BYTES: u64 = 1 << 20;

/// Where a server listens: an address, in the sandbox's network if there is a sandbox.
#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddrV4,
    pub sandbox: Option<Arc<Sandbox>>,
}

/// The response to an HTTP request.
pub struct Response {
    pub status: u16,
    /// As much of the body as arrived together with the status line, or just after it.
    pub body: String,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

impl Endpoint {
    /// Whether nobody listens on the port, but old connections would still keep a server from
    /// binding it, unless that server sets `SO_REUSEADDR`.
    pub fn has_lingering_connections(&self) -> bool {
        self.is_address_in_use() && self.connect().is_err()
    }

    fn is_address_in_use(&self) -> bool {
        let Ok(socket) = self.new_socket() else {
            return false;
        };
        rustix::net::bind(&socket, &self.address) == Err(Errno::ADDRINUSE)
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let socket = self.new_socket()?;
        // On Linux, the timeout for sending also limits `connect`.
        set_socket_timeout(&socket, Timeout::Send, Some(CONNECT_TIMEOUT))?;
        rustix::net::connect(&socket, &self.address)?;
        Ok(socket.into())
    }

    /// Sends a GET request on a stream from [`Self::connect`].
    pub fn get(&self, stream: TcpStream, path: &str, timeout: Duration) -> io::Result<Response> {
        let head = self.request_head("GET", path);
        send_request(stream, &format!("{head}\r\n"), timeout)
    }

    /// Connects, and sends a POST request.
    pub fn post_json(&self, path: &str, json: &str, timeout: Duration) -> io::Result<Response> {
        let head = self.request_head("POST", path);
        let length = json.len();
        let request = format!(
            "{head}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{json}"
        );
        send_request(self.connect()?, &request, timeout)
    }

    /// The request line, and the headers that every request has.
    fn request_head(&self, method: &str, path: &str) -> String {
        let path = path.strip_prefix('/').unwrap_or(path).replace(' ', "%20");
        let address = self.address;
        format!("{method} /{path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n")
    }

    fn new_socket(&self) -> io::Result<OwnedFd> {
        match &self.sandbox {
            Some(sandbox) => sandbox.tcp_socket(),
            None => Ok(syscall::tcp_socket(AddressFamily::INET)?),
        }
    }
}

/// Speaks HTTP by hand, because an HTTP client cannot be given a socket from another namespace.
fn send_request(mut stream: TcpStream, request: &str, timeout: Duration) -> io::Result<Response> {
    stream.write_all(request.as_bytes())?;

    stream.set_read_timeout(Some(timeout))?;
    let mut reader = BufReader::new((&stream).take(MAX_RESPONSE_BYTES));
    let mut status_line = String::new();
    reader.read_line(&mut status_line)?;

    // Closing the socket with the rest unread would put a broken pipe in the server's log. This
    // read times out if the server keeps the connection open, which is no error.
    stream.set_read_timeout(Some(BODY_TIMEOUT))?;
    let mut rest = Vec::new();
    let _ = reader.read_to_end(&mut rest);

    let Some(status) = parse_status(&status_line) else {
        return Err(io::Error::other("no HTTP answer came"));
    };
    let rest = String::from_utf8_lossy(&rest);
    let (_headers, body) = rest.split_once("\r\n\r\n").unwrap_or_default();
    Ok(Response {
        status,
        body: body.trim().to_owned(),
    })
}

/// The status code in a line such as `HTTP/1.1 200 OK`.
fn parse_status(status_line: &str) -> Option<u16> {
    let mut fields = status_line.strip_prefix("HTTP/")?.split_whitespace();
    fields.nth(1)?.parse().ok()
}
