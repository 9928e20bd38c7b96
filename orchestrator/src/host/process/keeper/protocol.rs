//! The messages between ci-run and a keeper. Both sides are always the same binary.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::host::process::exit::Exit;
use crate::host::process::info::Process;
use crate::host::process::ledger::TreeId;
use crate::host::process::sandbox::Entrance;

/// The command that the keeper must start, and the descriptors that the keeper inherits.
///
/// This is passed in a file. If the command were on the keeper's command line, a test's
/// `pkill -f SERVER` would kill the keeper too.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<OsString>,
    pub cwd: OsString,
    /// Environment variables that are added to the keeper's own.
    pub env: Vec<(OsString, OsString)>,
    pub grace: Duration,
    /// The soft limit on open files that ci-run had before it raised its own.
    pub open_files: Option<u64>,
    #[serde(rename = "mark")]
    pub tree_id: TreeId,
    /// The path of the tree's ledger entry, which the keeper removes once the tree is gone.
    pub ledger_entry: OsString,
    /// The connection to ci-run. The keeper reads [`StopOrder`]s from it, and writes [`Report`]s.
    #[serde(rename = "runner")]
    pub socket: RawFd,
    /// A descriptor to pass on to the leader.
    pub control: Option<RawFd>,
    /// Descriptors, such as those of leases, that the keeper keeps open until it exits.
    #[serde(rename = "holds")]
    pub keep_open: Vec<RawFd>,
    pub sandbox: Option<Entrance>,
    /// The file for the trace of the tree, if it is to have one.
    pub trace: Option<OsString>,
    pub traces_connections: bool,
}

impl Launch {
    /// All the descriptors that the fields refer to.
    pub fn descriptors(&self) -> Vec<RawFd> {
        let mut descriptors = vec![self.socket];
        if let Some(control) = self.control {
            descriptors.push(control);
        }
        descriptors.extend(&self.keep_open);
        if let Some(entrance) = &self.sandbox {
            descriptors.extend(entrance.descriptors());
        }
        descriptors
    }
}

/// An order from ci-run to stop the tree. It is sent as the grace period in milliseconds.
pub struct StopOrder {
    pub grace: Duration,
}

impl StopOrder {
    pub const SIZE: usize = size_of::<u64>();

    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let milliseconds = u64::try_from(self.grace.as_millis()).unwrap_or(u64::MAX);
        milliseconds.to_ne_bytes()
    }

    pub fn from_bytes(bytes: [u8; Self::SIZE]) -> Self {
        Self {
            grace: Duration::from_millis(u64::from_ne_bytes(bytes)),
        }
    }
}

/// A message from the keeper to ci-run, sent as a line of JSON.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The first report. Other processes of the tree may still be running.
    LeaderEnded(Exit),
    /// The last report. No process of the tree is left.
    Gone { leaked: Vec<Process> },
}
