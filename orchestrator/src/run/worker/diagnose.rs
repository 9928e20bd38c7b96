//! Records what a hung worker was doing, and then kills it.

use crate::runners::protocol::OnTimeout;
use crate::runners::protocol::Order;
use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Duration;
use std::time::Instant;

use super::process::RunnerProcess;
use crate::host::debug_log::OrLog;
use crate::host::process::info::Process;
use crate::host::process::tree::{Exit, Tree, TreeHandle, TreeSpec};
use crate::project::syntax::template::{Placeholder, expand};
use crate::runners::protocol::STACK_SIGNAL;

/// How long a process may take to exit, after it has been asked to or has received SIGTERM.
pub const GRACE: Duration = Duration::from_secs(3);
/// Python's faulthandler prints stacks from a signal handler, and gives no sign of having finished.
const TIME_FOR_STACKS: Duration = Duration::from_millis(300);
/// How long a relay may take to end its other ranks and its launcher, after a diagnosis.
const TIME_TO_END_RANKS: Duration = Duration::from_secs(10);
/// The limit for each run of the `on_timeout` command.
const TIME_FOR_COMMAND: Duration = Duration::from_secs(60);

/// Does its work on another thread, and returns at once. The reason and the diagnosis appear in the
/// worker's output, after what the worker printed itself.
pub fn diagnose_and_kill(worker: &RunnerProcess, reason: String, on_timeout: OnTimeout) {
    tracing::debug!(reason, "diagnosing and killing a hung process");
    // The signal that asks for stacks can interrupt the call that hung, and the worker would then
    // reply as if nothing had happened.
    worker.ignore_replies();
    let tree = worker.tree.handle();
    if worker.is_relay {
        let deadline = Instant::now() + time_to_diagnose(&on_timeout) + TIME_TO_END_RANKS;
        worker.send(&Order::Diagnose { reason, on_timeout });
        std::thread::spawn(move || stop_at(&tree, deadline));
        return;
    }
    let Ok(mut output) = worker.output.try_clone() else {
        tree.stop(GRACE);
        return;
    };
    std::thread::spawn(move || {
        // Writing fails only when the worker is gone already.
        write_diagnosis(&tree, &mut output, &reason, &on_timeout).or_log("diagnose a hung process");
        tree.stop(GRACE);
    });
}

/// How long to wait for a diagnosis on another node, until the process is gone.
pub fn time_to_diagnose(on_timeout: &OnTimeout) -> Duration {
    let time_to_kill = TIME_FOR_STACKS + GRACE + Duration::from_secs(1);
    if on_timeout.argv.is_empty() {
        time_to_kill
    } else {
        time_to_kill + TIME_FOR_COMMAND
    }
}

/// Stops a relay that has not exited by itself.
fn stop_at(tree: &TreeHandle, deadline: Instant) {
    while !tree.leader_ended() && Instant::now() < deadline {
        std::thread::sleep(TIME_FOR_STACKS);
    }
    tree.stop(GRACE);
}

fn write_diagnosis(
    tree: &TreeHandle,
    output: &mut File,
    reason: &str,
    on_timeout: &OnTimeout,
) -> io::Result<()> {
    let processes = tree.processes();
    let process_list: String = processes
        .iter()
        .map(|process| format!("  {} {}\n", process.pid, process.command))
        .collect();
    writeln!(output, "\n[ci-run] {reason}")?;
    let signalled = tree.signal_if_handled(STACK_SIGNAL);
    if signalled > 0 {
        std::thread::sleep(TIME_FOR_STACKS);
    }
    // The list comes after the stacks, when the worker has stopped printing. Otherwise a flood of
    // output could push it out of the excerpt that a report shows.
    write!(output, "\n[ci-run] Its processes:\n{process_list}")?;

    if on_timeout.argv.is_empty() {
        return Ok(());
    }
    for process in &processes {
        if tree.leader_ended() {
            break;
        }
        let pid = process.pid;
        writeln!(output, "\n[ci-run] on_timeout, for process {pid}:")?;
        if let Some(failure) = run_on_timeout(on_timeout, process, output)? {
            writeln!(output, "[ci-run] on_timeout {failure}")?;
        }
    }
    Ok(())
}

/// Runs the command for one of the worker's processes. Returns how the command failed, if it did.
fn run_on_timeout(
    on_timeout: &OnTimeout,
    process: &Process,
    output: &File,
) -> io::Result<Option<String>> {
    let fill_in_pid = |placeholder: Placeholder| match placeholder {
        Placeholder::Pid => Some(process.pid.to_string()),
        _ => None,
    };
    let argv = on_timeout
        .argv
        .iter()
        .map(|argument| expand(argument, fill_in_pid));
    let mut spec = TreeSpec::new(argv, &on_timeout.cwd);
    spec.stdout = output.try_clone()?.into();
    spec.stderr = output.try_clone()?.into();
    spec.grace = Duration::ZERO;

    let (sender, exit) = mpsc::channel();
    let spawned = Tree::spawn(spec, move |ended| {
        sender.send(ended.exit).ok();
    });
    // If the command is still running when this function returns, dropping the tree kills it.
    let _tree = match spawned {
        Ok(tree) => tree,
        Err(error) => return Ok(Some(error.to_string())),
    };
    let failure = match exit.recv_timeout(TIME_FOR_COMMAND) {
        Ok(Exit::Code(0)) => return Ok(None),
        Ok(exit) => exit.to_string(),
        Err(_) => format!("had not ended after {}s", TIME_FOR_COMMAND.as_secs()),
    };
    Ok(Some(failure))
}
