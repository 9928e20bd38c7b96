//! What the workers inside this binary share: they take orders, and start a process for each test.

pub mod child;
pub mod walk;

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd};

use super::protocol::{CONTROL_FD, Order, Reply, Start};

/// The worker's end of the control socket.
pub struct Control(BufReader<UnixStream>);

impl Control {
    /// Takes the socket and the first order; `None` if ci-run has no work after all. Call it once.
    pub fn open() -> io::Result<Option<(Self, Start)>> {
        // SAFETY: fcntl only inspects the descriptor.
        if unsafe { libc::fcntl(CONTROL_FD, libc::F_GETFD) } < 0 {
            return Err(io::Error::other("only ci-run itself starts a worker"));
        }
        // SAFETY: the descriptor is open, and nothing else in this process owns it.
        let socket = unsafe { UnixStream::from_raw_fd(CONTROL_FD) };
        fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        // What a test leaves behind becomes our child, which is how `child::run` notices it.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let mut control = Self(BufReader::new(socket));
        Ok(match control.receive()? {
            Order::Start(start) => Some((control, start)),
            _ => None,
        })
    }

    pub fn receive(&mut self) -> io::Result<Order> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Ok(Order::Finish),
            _ => Ok(serde_json::from_str(&line)?),
        }
    }

    pub fn send(&mut self, reply: &Reply) -> io::Result<()> {
        let mut line = serde_json::to_vec(reply)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line)
    }
}
