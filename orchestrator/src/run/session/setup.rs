//! Runs the suites' `setup` commands. They write to the console, and leave no process running.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal, PipeReader, Read};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use super::stage_session::Session;
use crate::error::{Error, OrMachineFault, Result};
use crate::host::mutex::lock;
use crate::host::process::tree::{Exit, Tree, TreeSpec};
use crate::host::{clock, secrets, signals, streams};
use crate::results::report::github;
use crate::run::worker::diagnose::GRACE;

/// A failed command's message quotes the end of its output, up to both of these limits.
const TAIL_LINES: usize = 20;
const TAIL_BYTES: usize = 8 << 10;

/// A `setup` command, with its placeholders filled in.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SetupCommand {
    argv: Vec<String>,
    /// The environment variables that the project file gives the command.
    declared_env: BTreeMap<String, String>,
}

struct FinishedCommand {
    exit: Exit,
    /// The end of the output, for reports. Empty if the command wrote straight to the terminal.
    last_lines: String,
}

/// The commands that have succeeded in this process, in any session.
static SUCCEEDED: Mutex<BTreeSet<SetupCommand>> = Mutex::new(BTreeSet::new());

/// A counter for cache keys, which grows whenever `setup` may have changed what is installed.
pub fn setup_commands_run() -> usize {
    let succeeded = lock(&SUCCEEDED);
    succeeded.len()
}

impl Session<'_> {
    /// Runs the `setup` of the suites for whose name `is_wanted` holds.
    ///
    /// A command runs only once for each set of variables that the project file gives it.
    pub fn set_up(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        // The lock is held throughout, so that no stage collects while another is still building.
        let mut succeeded = lock(&SUCCEEDED);
        let variables = self.dummy_variables()?;
        for (name, suite) in &self.project.config.suites {
            if !is_wanted(name) {
                continue;
            }
            for template in &suite.setup {
                let command = SetupCommand {
                    argv: variables.expand_all(template, None),
                    declared_env: variables.declared(suite),
                };
                if succeeded.contains(&command) {
                    continue;
                }
                let mut spec = TreeSpec::new(&command.argv, &self.project.root);
                spec.env = variables.suite_env(suite);
                self.run_setup_command(name, &template.join(" "), spec)?;
                succeeded.insert(command);
                if let Some(watch) = self.checkout_watch.get() {
                    watch.accept_rewrites();
                }
            }
        }
        Ok(())
    }

    /// `command` is the command as the project file has it, for messages.
    fn run_setup_command(&self, suite: &str, command: &str, spec: TreeSpec) -> Result<()> {
        tracing::debug!(suite, command, "starting a setup command");
        let started = Instant::now();
        let FinishedCommand { exit, last_lines } = self.run_to_end(spec)?;
        let seconds = started.elapsed().as_secs_f64();
        tracing::debug!(suite, command, seconds, "the setup command {exit}");
        if exit == Exit::Code(0) {
            return Ok(());
        }
        let message = format!("`{command}`, in the setup of suite {suite}, {exit}\n{last_lines}");
        Err(Error::Failed(message.trim_end().to_owned()))
    }

    /// Waits for the command, and kills it at a signal or when `global_timeout` runs out.
    fn run_to_end(&self, mut spec: TreeSpec) -> Result<FinishedCommand> {
        github::stop_commands();
        let last_lines = send_output_to_stderr(&mut spec)?;

        let (sender, inbox) = mpsc::channel();
        let on_signal = sender.clone();
        signals::listen(move |number| on_signal.send(Err(Error::Signal(number))).is_ok())?;
        let tree = Tree::spawn(spec, move |ended| {
            sender.send(Ok(ended.exit)).ok();
        })?;
        match clock::recv_timeout(&inbox, self.time_left()).unwrap_or(Err(Error::OutOfTime)) {
            Ok(exit) => Ok(FinishedCommand {
                exit,
                // The wait is limited, since a process outside the tree may hold the pipe open.
                last_lines: last_lines.recv_timeout(GRACE).unwrap_or_default(),
            }),
            Err(error) => {
                tree.stop(GRACE);
                // Wait until the processes are gone, and ignore any further signals meanwhile.
                inbox.iter().find(Result::is_ok);
                Err(error)
            }
        }
    }
}

/// Connects a command's stdout and stderr to our stderr. The returned channel receives the last
/// lines once the output has ended.
///
/// If there are no secrets to mask, a command gets the terminal itself, so that it keeps its
/// colours. The channel then closes without a message.
fn send_output_to_stderr(spec: &mut TreeSpec) -> Result<Receiver<String>> {
    let (sender, last_lines) = mpsc::channel();
    if io::stderr().is_terminal() && !secrets::are_present() {
        spec.stdout = io::stderr().into();
        spec.stderr = io::stderr().into();
        streams::flush_stderr();
    } else {
        let (reader, writer) = io::pipe().or_machine_fault(|| "make a pipe")?;
        spec.stdout = writer
            .try_clone()
            .or_machine_fault(|| "make a pipe")?
            .into();
        spec.stderr = writer.into();
        std::thread::spawn(move || sender.send(copy_to_stderr(reader)));
    }
    Ok(last_lines)
}

/// Copies all output to stderr with its secrets masked, and returns the last lines.
fn copy_to_stderr(mut reader: PipeReader) -> String {
    let mut masker = secrets::masked_stream();
    let mut buffer = [0; TAIL_BYTES];
    let mut tail = Vec::new();
    while let Ok(count @ 1..) = reader.read(&mut buffer) {
        write_and_keep_tail(&masker.push(&buffer[..count]), &mut tail);
    }
    write_and_keep_tail(&masker.finish(), &mut tail);

    let text = String::from_utf8_lossy(&tail);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

fn write_and_keep_tail(masked: &[u8], tail: &mut Vec<u8>) {
    streams::eprint_already_masked(masked);
    tail.extend(masked);
    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
}
