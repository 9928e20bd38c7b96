//! Has a part's servers profiled around a test, on threads that the loop never waits for.

use std::collections::BTreeSet;

use super::Message;
use super::part::Part;
use crate::error::{Diagnostic, Result};
use crate::plan::format::Plan;
use crate::plan::needs::servers_of;
use crate::project::config::profiler::Profiler;
use crate::results::journal::fault::{Fault, Severity};
use crate::results::journal::record::{Attempt, Profile, Record};
use crate::run::FaultCode;
use crate::run::schedule::events::ProfileStep;
use crate::run::schedule::work::{ServerIx, TestIx, Work};
use crate::run::session::state::Session;
use crate::runners::bench;
use crate::runners::ending::Ending;
use crate::runners::profiler::recorder::Recorder;
use crate::runners::profiler::{Recording, request};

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
    pub fn profiler(&self, server: ServerIx) -> Option<Profiler> {
        Some(
            self.settings
                .profiler
                .as_ref()?
                .apply(self.project.config.servers[server].profiler.as_ref()?),
        )
    }

    /// The same for the servers that a bench suite starts itself.
    pub fn bench_profiler(&self, suite: &str) -> Option<Profiler> {
        let flag = self.settings.profiler.as_ref()?;
        Some(
            flag.apply(
                self.project
                    .config
                    .suites
                    .get(suite)?
                    .bench
                    .as_ref()?
                    .profiler
                    .as_ref()?,
            ),
        )
    }

    pub fn is_profiled(&self, test: &str) -> bool {
        self.settings.profiler.is_some()
            && servers_of(&self.project.config, test)
                .into_iter()
                .any(|server| self.profiler(server).is_some())
    }

    /// Refuses a `--profiler` that would record nothing.
    pub fn check_profiler(&self, plan: &Plan) -> Result<()> {
        let mut tests = plan.tests.iter();
        if self.settings.profiler.is_none()
            || tests.any(|(id, test)| {
                self.is_profiled(id) || self.bench_profiler(&test.suite).is_some()
            })
        {
            return Ok(());
        }
        let error =
            Diagnostic::new("--profiler: none of the chosen tests has a server with a profiler");
        Err(error
            .help("give their server, or their suite's `bench`, `profiler: {api: sglang}` or `{api: vllm}`")
            .into())
    }

    pub fn profiler_warnings(&self, work: &Work) -> Vec<Fault> {
        let servers = BTreeSet::from_iter(work.tests.iter().flat_map(|test| &test.servers));
        let servers = servers
            .into_iter()
            .map(|&one| ("server", &work.servers[one].name, self.profiler(one)));
        let suites =
            BTreeSet::from_iter(work.files.iter().map(|file| &work.suites[file.suite].name));
        let suites = suites
            .into_iter()
            .map(|name| ("suite", name, self.bench_profiler(name)));
        let warning = |(kind, name, profiler): (&str, &String, Option<Profiler>)| {
            let text = request::warning(&profiler?)?;
            Some(Fault::new(
                FaultCode::Profiler,
                Severity::Warning,
                format!("{kind} {name}: {text}"),
            ))
        };
        servers.chain(suites).filter_map(warning).collect()
    }
}

impl Part<'_> {
    pub fn profile(&mut self, step: ProfileStep) {
        let work = self.shared.work;
        match step {
            ProfileStep::Start(test) => {
                let recorders = Vec::from_iter(
                    work.tests[test]
                        .servers
                        .iter()
                        .filter_map(|&one| self.recorder(one)),
                );
                self.take = Some(Take {
                    test,
                    recorders: recorders.clone(),
                    is_due: false,
                });
                self.answer_later(move || {
                    Answer::Started(recorders.iter().map(Recorder::start).collect())
                });
            }
            ProfileStep::Stop => {
                let Some(take) = &self.take else { return };
                let (recorders, test) = (take.recorders.clone(), work.tests[take.test].id.clone());
                self.answer_later(move || {
                    Answer::Stopped(recorders.iter().map(|one| one.stop(&test)).collect())
                });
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
        if let Some(take) = self
            .take
            .as_mut()
            .filter(|take| tests[take.test].id == attempt.test.as_str())
        {
            take.is_due = !matches!(attempt.ending, Ending::Skipped | Ending::NotRun);
        }
    }

    /// The lines for the journal, or none if the profile was abandoned.
    pub fn hear_profilers(&mut self, answer: Answer) -> Option<Vec<Record>> {
        let (mut take, mut records) = (self.take.take()?, Vec::new());
        let (test, recorders) = (
            &self.shared.work.tests[take.test].id,
            std::mem::take(&mut take.recorders),
        );
        match answer {
            Answer::Started(results) => {
                for (recorder, result) in recorders.into_iter().zip(results) {
                    match result {
                        Ok(()) => take.recorders.push(recorder),
                        Err(trouble) => records.push(fault(test, &recorder.server, &trouble)),
                    }
                }
                self.take = Some(take);
            }
            Answer::Stopped(recordings) => {
                for (recorder, mut recording) in recorders.into_iter().zip(recordings) {
                    recording.trouble.take_if(|_| !take.is_due);
                    records.extend(self.records_of(test, &recorder.server, recording));
                }
            }
        }
        Some(records)
    }

    pub fn hear_bench_profile(&self, recording: Recording) -> Vec<Record> {
        let Some(test) = self.worker.as_ref().and_then(|worker| worker.running) else {
            return Vec::new();
        };
        self.records_of(&self.shared.work.tests[test].id, bench::SERVER, recording)
    }

    fn records_of(&self, test: &str, server: &str, recording: Recording) -> Vec<Record> {
        let within = recording
            .files
            .iter()
            .filter_map(|file| file.strip_prefix(&self.seat.folder).ok());
        let files = within
            .map(|file| file.to_string_lossy().into_owned())
            .collect();
        let profile = Some(Profile {
            test: test.into(),
            server: server.into(),
            files,
        })
        .filter(|one| !one.files.is_empty());
        profile
            .map(Record::Profiled)
            .into_iter()
            .chain(recording.trouble.map(|why| fault(test, server, &why)))
            .collect()
    }
}

fn fault(test: &str, server: &str, trouble: &str) -> Record {
    let message = format!("the profiler of server {server} failed for {test}: {trouble}");
    Record::Fault(Fault::new(FaultCode::Profiler, Severity::Error, message))
}
