//! A command that owns the terminal. A keeper's session has none, so here the ledger's mark finds what it leaves.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, getpid, set_child_subreaper, set_parent_process_death_signal};

use super::ledger::{self, Entry};
use super::open_files;
use super::tree::{Exit, Spec};
use crate::error::{OrMachine, Result};
use crate::host::secrets;

/// Returns when the command and all that it started are gone. Of `spec`, the streams and the sandbox are not used.
pub fn run(spec: Spec) -> Result<Exit> {
    set_child_subreaper(Some(getpid())).or_machine(|| "become a subreaper")?;
    let entry = Entry::new(&spec.holds)?;
    let (mut command, mark) = (Command::new(&spec.argv[0]), entry.mark);
    command
        .args(&spec.argv[1..])
        .current_dir(&spec.cwd)
        .envs(spec.env);
    for name in secrets::own_credentials() {
        command.env_remove(name);
    }
    let callers_limit = open_files::callers_limit();
    // SAFETY: only system calls run between fork and exec.
    unsafe {
        command.pre_exec(move || {
            mark.wear();
            open_files::restore_limit(callers_limit)?;
            Ok(set_parent_process_death_signal(Some(Signal::HUP))?)
        });
    }
    let status = command
        .status()
        .or_machine(|| format!("run {}", spec.argv[0].display()))?;
    // No process has this pid, so only the mark counts.
    ledger::rescue(mark, -1, spec.grace);
    Ok(status.into())
}
