//! What the workers inside this binary share: they take orders, and start a process for each test.

pub mod child;

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use super::protocol::{ADDRESS_VARIABLE, Order, Ready, Reply, Start};

/// The worker's end of the control socket.
pub struct Control(BufReader<UnixStream>);

impl Control {
    /// Calls ci-run and takes the first order; `None` if ci-run has no work after all. Call it once.
    pub fn open() -> io::Result<Option<(Self, Start)>> {
        let address = std::env::var_os(ADDRESS_VARIABLE);
        let socket = UnixStream::connect(
            address.ok_or_else(|| io::Error::other("only ci-run starts a worker"))?,
        )?;
        // What a test leaves behind becomes our child, which is how `child::run` notices it.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let mut control = Self(BufReader::new(socket));
        Ok(match control.receive()? {
            Order::Start(start) => Some((control, *start)),
            _ => None,
        })
    }

    /// Answers `Select` itself: with a process for each test, there is nothing to deselect.
    pub fn receive(&mut self) -> io::Result<Order> {
        loop {
            let mut line = String::new();
            if self.0.read_line(&mut line)? == 0 {
                return Ok(Order::Finish);
            }
            match serde_json::from_str(&line)? {
                Order::Select(_) => self.send(&Reply::Ready(Ready::default()))?,
                order => return Ok(order),
            }
        }
    }

    pub fn send(&mut self, reply: &Reply) -> io::Result<()> {
        let mut line = serde_json::to_vec(reply)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line)
    }
}
