//! Records what a hung worker was doing, then ends it.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use super::link::Link;
use crate::host::process::table::Process;
use crate::host::process::tree::{Exit, Handle, Spec, Tree};
use crate::project::syntax::template::{Placeholder, expand};
use crate::runners::protocol::STACK_SIGNAL;

/// faulthandler writes from its signal handler, and gives no sign of having finished.
const TIME_FOR_STACKS: Duration = Duration::from_millis(300);
const TIME_FOR_COMMAND: Duration = Duration::from_secs(60);
pub const GRACE: Duration = Duration::from_secs(3);

/// The suite's `on_timeout`, and where to run it.
pub struct OnTimeout {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
}

/// Returns at once. The findings land in the worker's output, after what it printed itself.
pub fn end_hung(link: &Link, what: String, on_timeout: OnTimeout) {
    // The signal for the stacks can interrupt the very call that hung, and the worker would carry on.
    link.stop_listening();
    let (tree, Ok(mut output)) = (link.tree.handle(), link.output.try_clone()) else {
        return link.tree.stop(GRACE);
    };
    std::thread::spawn(move || {
        // Writing fails only when the worker is gone already.
        examine(&tree, &mut output, &what, &on_timeout).ok();
        tree.stop(GRACE);
    });
}

fn examine(tree: &Handle, output: &mut File, what: &str, on_timeout: &OnTimeout) -> io::Result<()> {
    let processes = tree.processes();
    let list: String = processes
        .iter()
        .map(|process| format!("  {} {}\n", process.pid, process.command))
        .collect();
    writeln!(output, "\n[ci-run] {what}")?;
    if tree.signal_handlers(STACK_SIGNAL) > 0 {
        std::thread::sleep(TIME_FOR_STACKS);
    }
    // After the stacks, when the worker has fallen silent, so that a flood cannot push it out of a report.
    write!(output, "\n[ci-run] Its processes:\n{list}")?;
    for process in processes
        .iter()
        .filter(|_| !on_timeout.argv.is_empty() && !tree.leader_ended())
    {
        writeln!(
            output,
            "\n[ci-run] on_timeout, for process {}:",
            process.pid
        )?;
        if let Some(trouble) = run_for(process, on_timeout, output)? {
            writeln!(output, "[ci-run] on_timeout {trouble}")?;
        }
    }
    Ok(())
}

fn run_for(process: &Process, on_timeout: &OnTimeout, output: &File) -> io::Result<Option<String>> {
    let pid = |placeholder: Placeholder| {
        matches!(placeholder, Placeholder::Pid).then(|| process.pid.to_string())
    };
    let mut spec = Spec::new(
        on_timeout.argv.iter().map(|word| expand(word, pid)),
        &on_timeout.cwd,
    );
    (spec.stdout, spec.stderr, spec.grace) = (
        output.try_clone()?.into(),
        output.try_clone()?.into(),
        Duration::ZERO,
    );
    let (send, ended) = mpsc::channel();
    let _tree = match Tree::spawn(spec, move |ended| send.send(ended.exit).unwrap_or(())) {
        Ok(tree) => tree,
        Err(error) => return Ok(Some(error.to_string())),
    };
    Ok(match ended.recv_timeout(TIME_FOR_COMMAND) {
        Ok(Exit::Code(0)) => None,
        Ok(exit) => Some(exit.to_string()),
        Err(_) => Some(format!(
            "had not ended after {}s",
            TIME_FOR_COMMAND.as_secs()
        )),
    })
}
