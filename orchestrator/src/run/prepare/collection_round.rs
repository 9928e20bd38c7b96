//! Follows one process while it collects, and finds the file to blame if it crashes or hangs.

use crate::runners::protocol::OnTimeout;
use std::path::Path;
use std::time::Duration;

use crate::error::{Diagnostic, Error, Result};
use crate::host::process::tree::Exit;
use crate::host::text::quote_lines;
use crate::plan::select::catalog::UncollectedPath;
use crate::results::journal::file::excerpt;
use crate::results::journal::span::Span;
use crate::run::session::stage_session::Session;
use crate::run::worker::diagnose::GRACE;
use crate::run::worker::diagnose::diagnose_and_kill;
use crate::run::worker::process::ProcessEvent;
use crate::run::worker::standalone::{Message, StandaloneProcess};
use crate::runners::protocol::{Collected, Reply};

/// The kind of process that collects.
#[derive(Clone, Copy, PartialEq)]
pub enum Collector {
    /// A process that exits once it has collected.
    Lister,
    /// A part's first worker, which lives on to run tests.
    FirstWorker,
}

#[derive(Default)]
pub struct RoundResult {
    /// `None` if the process died or hung before it had listed its tests.
    pub collected: Option<Collected>,
    /// The files that yield no tests.
    pub unusable: Vec<UncollectedPath>,
}

impl RoundResult {
    /// Whether the round has found neither tests nor a file to blame.
    pub fn is_empty(&self) -> bool {
        self.collected.is_none() && self.unusable.is_empty()
    }
}

/// One process's try at collecting a suite.
pub struct CollectionRound<'r> {
    session: &'r Session<'r>,
    suite: &'r str,
    /// The folder that holds the process's log.
    folder: &'r Path,
    collector: Collector,
    /// The file or folder that the process is importing right now.
    importing: Option<String>,
    result: RoundResult,
    timed_out: bool,
    /// Why the process is being killed. The round fails with this once the process is gone.
    error: Option<Error>,
}

impl<'r> CollectionRound<'r> {
    pub fn new(
        session: &'r Session<'r>,
        suite: &'r str,
        folder: &'r Path,
        collector: Collector,
    ) -> Self {
        Self {
            session,
            suite,
            folder,
            collector,
            importing: None,
            result: RoundResult::default(),
            timed_out: false,
            error: None,
        }
    }

    /// Returns when the process is gone, or when a first worker has listed its tests.
    pub fn follow(mut self, process: &mut StandaloneProcess) -> Result<RoundResult> {
        while !self.worker_has_collected() {
            let event = match process.receive(self.time_for_next_message()) {
                Some(Message::Event(event)) => *event,
                Some(Message::Signal(number)) => {
                    self.abort(process, Error::Signal(number));
                    continue;
                }
                None => {
                    self.on_timeout(process);
                    continue;
                }
            };
            match event {
                ProcessEvent::Gone(ended, output) => return self.on_exit(&ended.exit, output),
                ProcessEvent::Reply(reply, output) => self.on_reply(reply, output, process),
                ProcessEvent::Broken(cause) => {
                    let suite = self.suite;
                    let message = format!("the collection of suite {suite} broke off: {cause}");
                    self.abort(process, Error::Failed(message));
                }
                ProcessEvent::LogWriteFailed(cause) => {
                    let message = format!("cannot write in {}: {cause}", self.folder.display());
                    self.abort(process, Error::Machine(message));
                }
                ProcessEvent::LeaderExited => {}
            }
        }
        Ok(self.result)
    }

    fn worker_has_collected(&self) -> bool {
        self.collector == Collector::FirstWorker
            && self.result.collected.is_some()
            && self.error.is_none()
    }

    fn time_for_next_message(&self) -> Duration {
        if self.error.is_some() {
            return GRACE;
        }
        let timeout = if self.result.collected.is_some() {
            GRACE
        } else {
            self.session.timeout()
        };
        timeout.min(self.session.time_left())
    }

    /// Kills the process. The round keeps its first error, except that a signal overrides any
    /// other.
    fn abort(&mut self, process: &StandaloneProcess, error: Error) {
        if self.error.is_none() || matches!(error, Error::Signal(_)) {
            self.error = Some(error);
        }
        process.kill();
    }

    fn on_timeout(&mut self, process: &StandaloneProcess) {
        let is_being_killed = self.timed_out || self.error.is_some();
        if self.session.time_left().is_zero() {
            self.abort(process, Error::OutOfTime);
        } else if self.result.collected.is_some() {
            // The tests are listed, but an import has left a thread that keeps the process alive.
            process.kill();
        } else if !is_being_killed {
            self.timed_out = true;
            let project = self.session.project;
            let on_timeout = OnTimeout {
                argv: project.config.suites[self.suite].on_timeout.clone(),
                cwd: project.root.clone(),
            };
            let reason = "the collection timed out".to_owned();
            diagnose_and_kill(process.handle(), reason, on_timeout);
        }
    }

    fn on_reply(&mut self, reply: Reply, output: Option<Span>, process: &mut StandaloneProcess) {
        // The part that takes over this worker needs the results of its collection too.
        if self.collector == Collector::FirstWorker && !matches!(reply, Reply::Importing { .. }) {
            process.save_for_next_owner(ProcessEvent::Reply(reply.clone(), output.clone()));
        }
        if self.timed_out {
            return;
        }
        match reply {
            Reply::Importing { node } => self.importing = node,
            Reply::NotCollected {
                node,
                skipped,
                reason,
            } => {
                let file = UncollectedPath {
                    skipped,
                    ..self.unusable_file(node, &reason, output)
                };
                self.result.unusable.push(file);
            }
            Reply::Misconfigured { reason } => {
                let error = self.configuration_error(&reason, output);
                self.abort(process, error);
            }
            Reply::Collected(collected) => {
                self.result.collected = Some(collected);
                if self.collector == Collector::Lister {
                    process.ask_to_finish();
                }
            }
            _ => {}
        }
    }

    fn on_exit(mut self, exit: &Exit, output: Option<Span>) -> Result<RoundResult> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let exited_outside_imports = self.importing.is_none() && !self.timed_out;
        // With no import to blame, the cause may be the worker's `wrapper`. An empty result leads
        // to another round with a lister, which runs without the wrapper.
        if self.collector == Collector::FirstWorker && exited_outside_imports {
            return Ok(RoundResult::default());
        }
        if let Exit::NotStarted(_) = exit {
            return Err(self.configuration_error(&format!("its runner {exit}"), output));
        }
        let reported_unusable_suite = self
            .result
            .unusable
            .iter()
            .any(|file| file.is_whole_suite());
        let gave_up = exited_outside_imports && reported_unusable_suite;
        if self.result.collected.is_none() && !gave_up {
            self.blame_current_import(exit, output);
        }
        Ok(self.result)
    }

    /// If the process was importing nothing, the whole suite is blamed.
    fn blame_current_import(&mut self, exit: &Exit, output: Option<Span>) {
        let reason = if self.timed_out {
            let timeout = humantime::format_duration(self.session.timeout());
            format!("timed out after {timeout}")
        } else {
            format!("its process {exit}")
        };
        let node = self.importing.take().unwrap_or_default();
        let file = UncollectedPath {
            fatal: true,
            ..self.unusable_file(node, &reason, output)
        };
        self.result.unusable.push(file);
    }

    fn unusable_file(&self, node: String, reason: &str, output: Option<Span>) -> UncollectedPath {
        // The reason goes into the plan, which must not depend on where the checkout is.
        let project_root = format!("{}/", self.session.project.root.display());
        UncollectedPath {
            path: node,
            skipped: false,
            fatal: false,
            reason: reason.replace(&project_root, ""),
            output: self.read_log(output),
        }
    }

    fn configuration_error(&self, reason: &str, output: Option<Span>) -> Error {
        let output = quote_lines(&self.read_log(output), 10, 30);
        let message = format!("suite {}: {reason}\n{output}", self.suite);
        Diagnostic::new(message.trim_end()).into()
    }

    fn read_log(&self, span: Option<Span>) -> String {
        span.map(|span| excerpt(self.folder, &span))
            .unwrap_or_default()
    }
}
