//! How the leader of a process tree ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};
use signal_hook::low_level::signal_name;

/// How a tree's leader ended. `Display` completes a sentence, as in "the server {exit}".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The keeper killed the leader with SIGKILL, because its grace period had run out.
    Killed,
    /// The command could not be started, for this reason.
    NotStarted(String),
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        match status.signal() {
            Some(signal) => Self::Signal(signal),
            None => Self::Code(status.code().unwrap_or(-1)),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(libc::SIGKILL) => {
                f.write_str("was killed by SIGKILL, perhaps from the out-of-memory killer")
            }
            Self::Signal(number) => match signal_name(*number) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {number}"),
            },
            Self::Killed => f.write_str("was killed by ci-run"),
            Self::NotStarted(cause) => write!(f, "could not be started: {cause}"),
        }
    }
}
