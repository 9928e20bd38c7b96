//! A worker's connection to ci-run, which carries orders and replies as lines of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use crate::host::syscall;
use crate::runners::protocol::{ADDRESS_VARIABLE, Order, Ready, Reply, Start};

/// The worker's end of the control socket.
pub struct Control(BufReader<UnixStream>);

impl Control {
    /// Connects to ci-run, and receives the first order. Returns `None` if ci-run has no work for
    /// this worker after all. Call this only once.
    pub fn open() -> io::Result<Option<(Self, Start)>> {
        let Some(address) = std::env::var_os(ADDRESS_VARIABLE) else {
            return Err(io::Error::other("only ci-run starts a worker"));
        };
        let socket = UnixStream::connect(address)?;
        // The processes that a test leaves behind must become children of the worker, because that
        // is how `child::run` notices them.
        syscall::become_subreaper()?;

        let mut control = Self(BufReader::new(socket));
        match control.receive()? {
            Order::Start(start) => Ok(Some((control, *start))),
            _ => Ok(None),
        }
    }

    /// Waits for the next order. A closed socket counts as `Order::Finish`.
    ///
    /// `Order::Select` is answered here and never returned: with a process for each test, there is
    /// nothing to deselect.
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
