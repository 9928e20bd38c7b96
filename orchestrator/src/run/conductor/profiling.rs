//! Starts and stops the profilers of a part's servers around a test, and records what they wrote.

use super::live_part::{LivePart, OpenProfile};
use super::message::{PartMessage, ProfilersAnswer};
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Attempt, Profile, Record};
use crate::run::schedule::events::ProfileStep;
use crate::run::schedule::indexes::TestIndex;
use crate::runners::bench;
use crate::runners::ending::Ending;
use crate::runners::profiler::Recording;
use crate::runners::profiler::recorder::Recorder;

impl LivePart<'_> {
    pub fn profile(&mut self, step: ProfileStep) {
        match step {
            ProfileStep::Start(test) => self.start_profilers(test),
            ProfileStep::Stop => self.stop_profilers(),
            ProfileStep::Abandon => self.open_profile = None,
        }
    }

    fn start_profilers(&mut self, test: TestIndex) {
        let recorders: Vec<Recorder> = self.context.workload.tests[test]
            .servers
            .iter()
            .filter_map(|&server| self.recorder(server))
            .collect();
        self.open_profile = Some(OpenProfile {
            test,
            recorders: recorders.clone(),
            test_has_run: false,
        });
        self.call_profilers(move || {
            ProfilersAnswer::Started(recorders.iter().map(Recorder::start).collect())
        });
    }

    fn stop_profilers(&self) {
        let Some(profile) = &self.open_profile else {
            return;
        };
        let recorders = profile.recorders.clone();
        let id = self.context.workload.tests[profile.test].id.clone();
        self.call_profilers(move || {
            let recordings = recorders.iter().map(|recorder| recorder.stop(&id));
            ProfilersAnswer::Stopped(recordings.collect())
        });
    }

    /// Makes the call on a thread that is never joined, so that a cancelled run does not wait for
    /// it.
    fn call_profilers(&self, call: impl FnOnce() -> ProfilersAnswer + Send + 'static) {
        let sender = self.sender.clone();
        std::thread::spawn(move || sender.send(PartMessage::Profilers(call())));
    }

    pub fn note_attempt_for_profile(&mut self, attempt: &Attempt) {
        if let Some(profile) = &mut self.open_profile
            && self.context.workload.tests[profile.test].id == attempt.test.as_str()
        {
            profile.test_has_run = !matches!(attempt.ending, Ending::Skipped | Ending::NotRun);
        }
    }

    /// Returns the records for the journal, or `None` if the profile has been abandoned.
    pub fn apply_profilers_answer(&mut self, answer: ProfilersAnswer) -> Option<Vec<Record>> {
        let mut profile = self.open_profile.take()?;
        let id = &self.context.workload.tests[profile.test].id;
        let asked = std::mem::take(&mut profile.recorders);
        let mut records = Vec::new();
        match answer {
            ProfilersAnswer::Started(results) => {
                for (recorder, result) in asked.into_iter().zip(results) {
                    match result {
                        Ok(()) => profile.recorders.push(recorder),
                        Err(cause) => records.push(profiler_fault(id, &recorder.server, &cause)),
                    }
                }
                self.open_profile = Some(profile);
            }
            ProfilersAnswer::Stopped(recordings) => {
                for (recorder, mut recording) in asked.into_iter().zip(recordings) {
                    // A profiler is not at fault for having nothing to show of a test that never
                    // ran.
                    if !profile.test_has_run {
                        recording.problem = None;
                    }
                    records.extend(self.records_of(id, &recorder.server, recording));
                }
            }
        }
        Some(records)
    }

    /// The records for a profile that a bench worker took of a server that it runs itself.
    pub fn records_of_bench_profile(&self, recording: Recording) -> Vec<Record> {
        let Some(test) = self.worker.as_ref().and_then(|worker| worker.running) else {
            return Vec::new();
        };
        let id = &self.context.workload.tests[test].id;
        self.records_of(id, bench::SERVER, recording)
    }

    fn records_of(&self, test: &str, server: &str, recording: Recording) -> Vec<Record> {
        let files: Vec<String> = recording
            .files
            .iter()
            .filter_map(|file| file.strip_prefix(&self.resources.folder).ok())
            .map(|file| file.to_string_lossy().into_owned())
            .collect();
        let mut records = Vec::new();
        if !files.is_empty() {
            records.push(Record::Profiled(Profile {
                test: test.into(),
                server: server.into(),
                files,
            }));
        }
        if let Some(cause) = recording.problem {
            records.push(profiler_fault(test, server, &cause));
        }
        records
    }
}

fn profiler_fault(test: &str, server: &str, cause: &str) -> Record {
    let message = format!("the profiler of server {server} failed for {test}: {cause}");
    Record::Fault(Fault::new(FaultCode::Profiler, Severity::Error, message))
}
