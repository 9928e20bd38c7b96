//! A server's port on loopback, which may lie in a sandbox.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use crate::host::process::sandbox::{self, Sandbox};

const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Endpoint {
    pub port: u16,
    pub sandbox: Option<Arc<Sandbox>>,
}

pub struct Answer {
    pub status: u16,
    /// As much as came with the status.
    pub body: String,
}

impl Answer {
    pub fn is_success(&self) -> bool {
        self.status / 100 == 2
    }
}

impl Endpoint {
    /// Whether nobody listens, and yet a server that does not set `SO_REUSEADDR` could not bind the port.
    pub fn has_lingering_connections(&self) -> bool {
        let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, self.port);
        let is_in_use = self
            .socket()
            .is_ok_and(|socket| rustix::net::bind(&socket, &address) == Err(Errno::ADDRINUSE));
        is_in_use && self.connect().is_err()
    }

    fn socket(&self) -> io::Result<OwnedFd> {
        self.sandbox
            .as_ref()
            .map_or_else(sandbox::tcp_socket, |sandbox| sandbox.socket())
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let socket = self.socket()?;
        set_socket_timeout(&socket, Timeout::Send, Some(CONNECT_TIMEOUT))?;
        rustix::net::connect(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, self.port))?;
        Ok(socket.into())
    }

    /// A GET, or with `json` a POST. By hand, because an HTTP client cannot be given a socket from another namespace.
    pub fn ask(
        &self,
        mut stream: TcpStream,
        path: &str,
        json: Option<&str>,
        limit: Duration,
    ) -> io::Result<Answer> {
        let (path, port) = (
            path.strip_prefix('/').unwrap_or(path).replace(' ', "%20"),
            self.port,
        );
        let head = format!("/{path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: close\r\n");
        let request = json.map_or(format!("GET {head}\r\n"), |json| {
            format!(
                "POST {head}Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{json}",
                json.len()
            )
        });
        stream.write_all(request.as_bytes())?;
        stream.set_read_timeout(Some(limit))?;
        let (mut answer, mut first, mut rest) = (
            BufReader::new((&stream).take(1 << 20)),
            String::new(),
            Vec::new(),
        );
        answer.read_line(&mut first)?;
        // Hanging up on the rest would put a broken pipe in the server's log.
        stream.set_read_timeout(Some(Duration::from_millis(50)))?;
        let _ = answer.read_to_end(&mut rest);
        let status = first
            .strip_prefix("HTTP/")
            .and_then(|line| line.split_whitespace().nth(1)?.parse().ok());
        let body = String::from_utf8_lossy(&rest)
            .split_once("\r\n\r\n")
            .unwrap_or_default()
            .1
            .trim()
            .to_owned();
        Ok(Answer {
            status: status.ok_or_else(|| io::Error::other("no HTTP answer came"))?,
            body,
        })
    }
}
