//! Runs an interactive command, which needs the terminal.
//!
//! A keeper's session has no terminal, so this command runs without a keeper. The processes that it
//! leaves behind are found by their tree id instead.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, set_parent_process_death_signal};

use super::exit::Exit;
use super::ledger::{self, LedgerEntry};
use super::open_files;
use super::spec::TreeSpec;
use crate::error::{OrMachineFault, Result};
use crate::host::{secrets, syscall};

/// Runs the command, and returns when it and all of its descendants are gone.
///
/// Only the command, folder, added variables, leases and grace period of `spec` are used.
pub fn run(spec: TreeSpec) -> Result<Exit> {
    syscall::become_subreaper().or_machine_fault(|| "become a subreaper")?;
    let ledger_entry = LedgerEntry::create(&spec.lease_handles)?;
    let tree_id = ledger_entry.tree_id;

    let program = &spec.argv[0];
    let mut command = Command::new(program);
    command
        .args(&spec.argv[1..])
        .current_dir(&spec.cwd)
        .envs(spec.env);
    secrets::remove_credentials(&mut command);
    let open_files_limit = open_files::original_limit();
    // SAFETY: only system calls run between fork and exec.
    unsafe {
        command.pre_exec(move || {
            tree_id.apply_to_this_process();
            open_files::restore_limit(open_files_limit)?;
            // If ci-run is killed, its leases end, so the command must not keep running.
            set_parent_process_death_signal(Some(Signal::HUP))?;
            Ok(())
        });
    }

    tracing::debug!(?program, %tree_id, "starting a command in the foreground");
    let status = command
        .status()
        .or_machine_fault(|| format!("run {}", program.display()))?;
    ledger::kill_tree_without_keeper(tree_id, None, spec.grace);
    tracing::debug!(%tree_id, %status, "the foreground command's tree is gone");
    Ok(status.into())
}
