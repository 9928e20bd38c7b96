//! Has a part's servers profiled around a test, on threads that the loop never waits for.

use super::conductor::Message;
use super::part::Part;
use super::session::Session;
use crate::error::{Diagnostic, Result};
use crate::input::config::profiler::Profiler;
use crate::journal::record::{Attempt, Ending, Fault, Profile, Record, Severity};
use crate::machine::recorder::{Recorder, Recording};
use crate::plan::format::Plan;
use crate::plan::needs::servers_of;
use crate::profile::request;
use crate::schedule::events::ProfileStep;
use crate::schedule::work::{ServerIx, TestIx, Work};

/// The profile that a part is taking.
pub struct Take {
    test: TestIx,
    /// Those that have not failed to start.
    recorders: Vec<Recorder>,
    /// The test has run, and did not skip.
    is_due: bool,
}

pub enum Answer {
    Started(Vec<Result<(), String>>),
    Stopped(Vec<Recording>),
}

impl Session<'_> {
    /// The server's settings, if this run profiles it.
    pub(super) fn profiler(&self, server: ServerIx) -> Option<Profiler> {
        Some(self.settings.profiler.as_ref()?.apply(self.project.config.servers[server].profiler.as_ref()?))
    }

    pub(super) fn is_profiled(&self, test: &str) -> bool {
        self.settings.profiler.is_some()
            && servers_of(&self.project.config, test).into_iter().any(|server| self.profiler(server).is_some())
    }

    /// Refuses a `--profiler` that would record nothing.
    pub fn check_profiler(&self, plan: &Plan) -> Result<()> {
        if self.settings.profiler.is_none() || plan.tests.keys().any(|test| self.is_profiled(test)) {
            return Ok(());
        }
        let error = Diagnostic::new("--profiler: none of the chosen tests has a server with a profiler");
        Err(error.help("give their server `profiler: {api: sglang}` or `{api: vllm}` in the project file").into())
    }

    pub(super) fn profiler_warnings(&self, work: &Work) -> Vec<Fault> {
        let warning = |server: ServerIx| {
            let text = request::warning(&self.profiler(server)?)?;
            let message = format!("server {}: {text}", work.servers[server].name);
            let is_used = work.tests.iter().any(|test| test.servers.contains(&server));
            is_used.then(|| Fault::new("profiler", Severity::Warning, message))
        };
        (0..work.servers.len()).filter_map(warning).collect()
    }
}

impl Part<'_> {
    pub fn profile(&mut self, step: ProfileStep) {
        let work = self.shared.work;
        match step {
            ProfileStep::Start(test) => {
                let recorders = Vec::from_iter(work.tests[test].servers.iter().filter_map(|&one| self.recorder(one)));
                self.take = Some(Take { test, recorders: recorders.clone(), is_due: false });
                self.answer_later(move || Answer::Started(recorders.iter().map(Recorder::start).collect()));
            }
            ProfileStep::Stop => {
                let Some(take) = &self.take else { return };
                let (recorders, test) = (take.recorders.clone(), work.tests[take.test].id.clone());
                self.answer_later(move || Answer::Stopped(recorders.iter().map(|one| one.stop(&test)).collect()));
            }
            ProfileStep::Abandon => self.take = None,
        }
    }

    /// The thread is not joined, so a cancelled run does not wait for it.
    fn answer_later(&self, call: impl FnOnce() -> Answer + Send + 'static) {
        let (part, outbox) = (self.index, self.outbox.clone());
        std::thread::spawn(move || drop(outbox.send(Message::Profilers(part, call()))));
    }

    pub fn note_for_profile(&mut self, attempt: &Attempt) {
        let tests = &self.shared.work.tests;
        if let Some(take) = self.take.as_mut().filter(|take| tests[take.test].id == attempt.test) {
            take.is_due = !matches!(attempt.ending, Ending::Skipped | Ending::NotRun);
        }
    }

    /// The lines for the journal, or none if the profile was abandoned.
    pub fn hear_profilers(&mut self, answer: Answer) -> Option<Vec<Record>> {
        let (mut take, mut records) = (self.take.take()?, Vec::new());
        let (test, recorders) = (&self.shared.work.tests[take.test].id, std::mem::take(&mut take.recorders));
        let fault = |server: &str, trouble: String| {
            let message = format!("the profiler of server {server} failed for {test}: {trouble}");
            Record::Fault(Fault::new("profiler", Severity::Error, message))
        };
        match answer {
            Answer::Started(results) => {
                for (recorder, result) in recorders.into_iter().zip(results) {
                    match result {
                        Ok(()) => take.recorders.push(recorder),
                        Err(trouble) => records.push(fault(&recorder.server, trouble)),
                    }
                }
                self.take = Some(take);
            }
            Answer::Stopped(recordings) => {
                for (Recorder { server, .. }, Recording { files, trouble }) in recorders.into_iter().zip(recordings) {
                    records.extend(trouble.filter(|_| take.is_due).map(|trouble| fault(&server, trouble)));
                    let within = files.iter().filter_map(|file| file.strip_prefix(&self.folder).ok());
                    let files: Vec<_> = within.map(|file| file.to_string_lossy().into_owned()).collect();
                    if !files.is_empty() {
                        records.push(Record::Profiled(Profile { test: test.clone(), server, files }));
                    }
                }
            }
        }
        Some(records)
    }
}
