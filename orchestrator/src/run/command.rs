//! The project's own commands, such as `setup`. They write to the console, and leave nothing running.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError, mpsc};

use super::diagnose::GRACE;
use super::session::Session;
use crate::error::{Error, Result};
use crate::machine::tree::{Exit, Spec, Tree};
use crate::signals;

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
                match self.run_to_end(spec)? {
                    Exit::Code(0) => drop(done.insert(key)),
                    exit => {
                        return Err(Error::Failed(format!(
                            "`{}`, in the setup of suite {name}, {exit}",
                            command.join(" ")
                        )));
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn run_to_end(&self, mut spec: Spec) -> Result<Exit> {
        crate::report::github::stop_commands();
        (spec.stdout, spec.stderr) = (std::io::stderr().into(), std::io::stderr().into());
        let (send, inbox) = mpsc::channel();
        let on_signal = send.clone();
        signals::listen(move |number| on_signal.send(Err(Error::Signal(number))).is_ok())?;
        let tree = Tree::spawn(spec, move |ended| send.send(Ok(ended.exit)).unwrap_or(()))?;
        let outcome = inbox.recv_timeout(self.time_left()).unwrap_or(Err(Error::OutOfTime));
        if outcome.is_err() {
            tree.stop(GRACE);
            inbox.iter().find(Result::is_ok);
        }
        outcome
    }
}
