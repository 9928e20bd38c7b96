//! The id that all processes of a tree inherit, and by which they are found without their keeper.

use std::fmt;

use rustix::process::Resource;
use serde::{Deserialize, Serialize};

use crate::host::process::snapshot::{ProcessSnapshot, read_locks_limit};
use crate::host::{random, syscall};

/// The high bits of every id, which tell it from a limit that someone else has set.
const TAG: u64 = 0x4c1;
/// How many low bits of an id are random.
const RANDOM_BITS: u32 = 52;

/// A random number that is stored as a process's soft `RLIMIT_LOCKS`.
///
/// Linux no longer enforces that limit, and children inherit it. Unlike an environment variable, it
/// survives `clearenv` and `setproctitle`. `Display` gives the name of the tree's ledger entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TreeId(u64);

impl TreeId {
    pub fn random() -> Self {
        let random_bits = random::number() >> (u64::BITS - RANDOM_BITS);
        Self((TAG << RANDOM_BITS) | random_bits)
    }

    /// The id of the tree that the process belongs to, if it belongs to one.
    pub fn of(process: &ProcessSnapshot) -> Option<Self> {
        Self::from_number(process.locks_limit)
    }

    /// This process has an id if it was started inside a tree, as by a test of another run.
    pub fn of_this_process() -> Option<Self> {
        Self::from_number(read_locks_limit(0))
    }

    /// Parses the name of a ledger entry. Only the exact spelling that `Display` gives is accepted.
    pub fn from_file_name(name: &str) -> Option<Self> {
        let number = u64::from_str_radix(name, 16).ok()?;
        Self::from_number(number).filter(|id| id.to_string() == name)
    }

    fn from_number(number: u64) -> Option<Self> {
        let has_tag = number >> RANDOM_BITS == TAG;
        has_tag.then_some(Self(number))
    }

    /// Gives this process and its future children the id. This is safe between fork and exec.
    pub fn apply_to_this_process(self) {
        // This fails under a finite hard limit. The tree then has no id, which matters only if its
        // keeper is killed.
        let _ = syscall::set_soft_limit(Resource::Locks, Some(self.0));
    }
}

impl fmt::Display for TreeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}
