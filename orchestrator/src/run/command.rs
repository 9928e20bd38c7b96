//! The project's own commands, such as `setup`. They write to the console, and leave nothing running.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, PipeReader, Read, Write};
use std::sync::{Mutex, PoisonError, mpsc};

use super::diagnose::GRACE;
use super::session::Session;
use crate::error::{Error, OrMachine, Result};
use crate::machine::tree::{Exit, Spec, Tree};
use crate::signals;

const LAST_LINES: usize = 20;

impl Session<'_> {
    /// Runs the `setup` of these suites, each distinct command once. A later stage repeats one only under
    /// other variables of its own.
    pub(super) fn set_up(&self, wanted: impl Fn(&str) -> bool) -> Result<()> {
        static DONE: Mutex<BTreeSet<(Vec<String>, String)>> = Mutex::new(BTreeSet::new());
        // Held throughout, so that no stage collects while another is still building.
        let mut done = DONE.lock().unwrap_or_else(PoisonError::into_inner);
        let (variables, own) = (self.stand_in_variables()?, format!("{:?}", self.stage.config.env));
        for (name, suite) in self.project.config.suites.iter().filter(|(name, _)| wanted(name)) {
            for command in &suite.setup {
                let key = (variables.expand_all(command, None), own.clone());
                if done.contains(&key) {
                    continue;
                }
                let mut spec = Spec::new(&key.0, &self.project.root);
                spec.env = variables.env([&suite.env, &self.stage.config.env], None);
                let (exit, last_words) = self.run_to_end(spec)?;
                if !matches!(exit, Exit::Code(0)) {
                    let message =
                        format!("`{}`, in the setup of suite {name}, {exit}\n{last_words}", command.join(" "));
                    return Err(Error::Failed(message.trim_end().to_owned()));
                }
                done.insert(key);
            }
        }
        Ok(())
    }

    /// Also returns the end of its output, for reports. On a terminal it keeps that, with its colours, and returns none.
    pub(super) fn run_to_end(&self, mut spec: Spec) -> Result<(Exit, String)> {
        crate::report::github::stop_commands();
        (spec.stdout, spec.stderr) = (io::stderr().into(), io::stderr().into());
        let (said, last_words) = mpsc::channel();
        if !io::stderr().is_terminal() {
            let (reader, writer) = io::pipe().or_machine(|| "make a pipe")?;
            (spec.stdout, spec.stderr) = (writer.try_clone().or_machine(|| "make a pipe")?.into(), writer.into());
            std::thread::spawn(move || said.send(relay(reader)));
        } else {
            drop(said);
        }
        let (send, inbox) = mpsc::channel();
        let on_signal = send.clone();
        signals::listen(move |number| on_signal.send(Err(Error::Signal(number))).is_ok())?;
        let tree = Tree::spawn(spec, move |ended| send.send(Ok(ended.exit)).unwrap_or(()))?;
        let outcome = inbox.recv_timeout(self.time_left()).unwrap_or(Err(Error::OutOfTime));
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
    let (mut kept, mut buffer) = (Vec::new(), [0; 8192]);
    while let Ok(count @ 1..) = reader.read(&mut buffer) {
        io::stderr().write_all(&buffer[..count]).ok();
        kept.extend(&buffer[..count]);
        kept.drain(..kept.len().saturating_sub(buffer.len()));
    }
    let text = String::from_utf8_lossy(&kept);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
}
