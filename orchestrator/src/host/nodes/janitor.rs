//! Kills what a run has left on a node.
//!
//! Without cgroups, Slurm finds a step's processes by their parents, and so misses a daemon. Ranks
//! and servers have keepers, but the steps that a test or a wrapper starts itself do not. Their
//! processes are found by a random value in their environment.

use std::io::{self, PipeWriter};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::allocation::NODE_NAME_VARIABLE;
use crate::host::binary;
use crate::host::debug_log::OrLog;
use crate::host::process::helper::helper_command;
use crate::host::process::ledger;

/// The first argument that makes this binary a janitor.
pub const MODE: &str = "__janitor";
/// The environment variable that marks the tests and servers of one run.
pub const MARK_VARIABLE: &str = "CI_RUN_MARK";
/// The second argument of the janitor's short-lived parent.
const DETACH: &str = "detach";

const GRACE: Duration = Duration::from_secs(1);

/// Starts a process that cleans up this node as soon as the returned pipe closes. That process is
/// no descendant of the caller, so Slurm does not kill it along with the caller's step.
pub fn start(mark: &str) -> io::Result<PipeWriter> {
    let (stdin, lifeline) = io::pipe()?;
    helper_command(MODE, Vec::new())
        .args([mark, DETACH])
        .stdin(stdin)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    Ok(lifeline)
}

pub fn main(args: &[String]) -> io::Result<()> {
    match args {
        [mark, _detach] => {
            Command::new(binary::FOR_CHILDREN)
                .args([MODE, mark])
                .spawn()?;
        }
        [mark] => {
            io::copy(&mut io::stdin(), &mut io::sink())?;
            clean_up(mark);
        }
        _ => return Err(io::Error::other("only ci-run starts this")),
    }
    Ok(())
}

pub fn clean_up(mark: &str) {
    // Several of Slurm's nodes may share one machine.
    let node_name = std::env::var(NODE_NAME_VARIABLE).unwrap_or_default();
    let variables = [
        format!("{MARK_VARIABLE}={mark}"),
        format!("{NODE_NAME_VARIABLE}={node_name}"),
    ];
    let killed = ledger::kill_by_environment(&variables, GRACE);
    killed
        .and_then(|()| ledger::kill_abandoned_trees())
        .map_err(|error| error.message())
        .or_log("clean up a node");
}
