//! The project's own commands, such as `setup`. They write to the console, and leave nothing running.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal, PipeReader, Read};
use std::sync::{Mutex, PoisonError, mpsc};

use super::state::Session;
use crate::error::{Error, OrMachine, Result};
use crate::host::process::tree::{Exit, Spec, Tree};
use crate::host::{clock, secrets, signals, streams};
use crate::run::worker::diagnose::GRACE;

const LAST_LINES: usize = 20;
const KEPT_BYTES: usize = 8 << 10;

/// A command, with the variables that the project file gives it.
pub type Call = (Vec<String>, BTreeMap<String, String>);

/// The `setup` commands that this process has run.
static DONE: Mutex<BTreeSet<Call>> = Mutex::new(BTreeSet::new());

/// It grows whenever `setup` may have changed what is installed.
pub fn setup_commands_run() -> usize {
    DONE.lock().unwrap_or_else(PoisonError::into_inner).len()
}

impl Session<'_> {
    /// Runs the `setup` of these suites. A command runs once for each set of variables that the project gives it.
    pub fn set_up(&self, wanted: impl Fn(&str) -> bool) -> Result<()> {
        // Held throughout, so that no stage collects while another is still building.
        let mut done = DONE.lock().unwrap_or_else(PoisonError::into_inner);
        let variables = self.stand_in_variables()?;
        for (name, suite) in self
            .project
            .config
            .suites
            .iter()
            .filter(|(name, _)| wanted(name))
        {
            for command in &suite.setup {
                let key = (
                    variables.expand_all(command, None),
                    variables.declared(suite),
                );
                if done.contains(&key) {
                    continue;
                }
                let mut spec = Spec::new(&key.0, &self.project.root);
                spec.env = variables.env([&suite.env, &self.stage.config.env], None);
                let (exit, last_words) = self.run_to_end(spec)?;
                if !matches!(exit, Exit::Code(0)) {
                    let message = format!(
                        "`{}`, in the setup of suite {name}, {exit}\n{last_words}",
                        command.join(" ")
                    );
                    return Err(Error::Failed(message.trim_end().to_owned()));
                }
                done.insert(key);
                if let Some(watch) = self.checkout.get() {
                    watch.accept_rewrites();
                }
            }
        }
        Ok(())
    }

    /// Also returns the end of its output, for reports. With nothing to mask, it gets a terminal for itself, with its
    /// colours, and returns none.
    pub fn run_to_end(&self, mut spec: Spec) -> Result<(Exit, String)> {
        crate::results::report::github::stop_commands();
        (spec.stdout, spec.stderr) = (io::stderr().into(), io::stderr().into());
        let (said, last_words) = mpsc::channel();
        if !io::stderr().is_terminal() || secrets::are_present() {
            let (reader, writer) = io::pipe().or_machine(|| "make a pipe")?;
            (spec.stdout, spec.stderr) = (
                writer.try_clone().or_machine(|| "make a pipe")?.into(),
                writer.into(),
            );
            std::thread::spawn(move || said.send(relay(reader)));
        } else {
            streams::drain();
            drop(said);
        }
        let (send, inbox) = mpsc::channel();
        let on_signal = send.clone();
        signals::listen(move |number| on_signal.send(Err(Error::Signal(number))).is_ok())?;
        let tree = Tree::spawn(spec, move |ended| send.send(Ok(ended.exit)).unwrap_or(()))?;
        let outcome = clock::receive(&inbox, self.time_left()).unwrap_or(Err(Error::OutOfTime));
        if outcome.is_err() {
            tree.stop(GRACE);
            inbox.iter().find(Result::is_ok);
        }
        // A process outside the tree may have been handed the pipe.
        Ok((outcome?, last_words.recv_timeout(GRACE).unwrap_or_default()))
    }
}

/// Passes all on to standard error, and returns the last lines.
fn relay(mut reader: PipeReader) -> String {
    let mut stream = secrets::stream();
    let mut buffer = [0; KEPT_BYTES];
    let mut kept = Vec::new();
    let mut pass_on = |masked: &[u8]| {
        streams::pass_on(masked);
        kept.extend(masked);
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    };
    while let Ok(count @ 1..) = reader.read(&mut buffer) {
        pass_on(&stream.push(&buffer[..count]));
    }
    pass_on(&stream.finish());
    let text = String::from_utf8_lossy(&kept);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
}
