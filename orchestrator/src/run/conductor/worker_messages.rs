//! Turns a worker's replies, and its exit, into journal records and the scheduler's events.

use std::collections::BTreeMap;

use super::event_loop::Conductor;
use crate::host::process::tree::TreeEnd;
use crate::plan::format::rounded;
use crate::plan::requirement::ResourceNeeds;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Attempt, Record, Stop};
use crate::results::journal::span::Span;
use crate::results::run_folder::RunFolder;
use crate::run::schedule::events::{Event, PartEvent};
use crate::run::schedule::indexes::{NeedIndex, PartIndex, SuiteIndex};
use crate::run::worker::process::ProcessEvent;
use crate::runners::ending::Ending;
use crate::runners::protocol::{Collected, Done, Ready, Reply};

const UNPLANNED_TEST_REASON: &str = "\
    its worker has it, but the collection did not: give all tests of \
    its file the same `needs`, and make its cases depend on nothing that differs between parts";

impl Conductor<'_, '_> {
    pub fn on_worker_message(&mut self, part: PartIndex, message: ProcessEvent) {
        let live_part = &mut self.parts[part];
        let Some(worker) = &mut live_part.worker else {
            return;
        };
        match message {
            ProcessEvent::Reply(reply, output) => self.on_reply(part, reply, output),
            ProcessEvent::Broken(reason) => {
                worker.exit_reason.get_or_insert(reason);
                live_part.kill_worker();
            }
            ProcessEvent::LogWriteFailed(cause) => self.stop_for_write_error(part, &cause),
            ProcessEvent::LeaderExited => self.queue_event(part, PartEvent::WorkerDied),
            ProcessEvent::Gone(ended, output) => self.on_worker_gone(part, &ended, output),
        }
    }

    fn on_worker_gone(&mut self, part: PartIndex, ended: &TreeEnd, output: Option<Span>) {
        let workload = self.context.workload;
        let Some(mut worker) = self.parts[part].worker.take() else {
            return;
        };
        let suite = &workload.suites[worker.suite].name;
        let leaks_by_test = worker.timeline.blame(ended.leaked.clone());
        let exit = self.parts[part].worker_exit(ended, worker.exit_reason.take(), output);
        drop(worker);

        for (test, processes) in leaks_by_test {
            let culprit = match test {
                Some(test) => workload.tests[test].id.to_string(),
                None => format!("a worker of suite {suite}"),
            };
            self.record_leaks(part, culprit, &processes);
        }
        if !exit.is_clean {
            self.stop_if_node_is_lost(part);
        }
        self.queue_event(part, PartEvent::WorkerGone(exit));
    }

    /// `output` is what the worker has printed since its last reply that ended something.
    fn on_reply(&mut self, part: PartIndex, reply: Reply, output: Option<Span>) {
        let live_part = &mut self.parts[part];
        match reply {
            Reply::Importing { node } => self.queue_event(part, PartEvent::Importing(node)),
            Reply::NotCollected {
                node,
                skipped,
                reason,
            } => {
                if skipped {
                    live_part.note_skipped_import(node, reason, output);
                } else {
                    live_part.note_failed_import(node, &reason, output);
                }
            }
            Reply::Misconfigured { reason } | Reply::GivingUp { reason } => {
                if let Some(worker) = &mut live_part.worker {
                    worker.exit_reason = Some(reason);
                }
            }
            Reply::Collected(collected) => self.on_collected(part, collected),
            Reply::Ready(ready) => self.on_ready(part, ready),
            Reply::Waiting { reason } => {
                self.record(part, Record::Waiting { reason });
                self.queue_event(part, PartEvent::TestWaiting);
            }
            Reply::Began => self.queue_event(part, PartEvent::TestBegan),
            Reply::Profiled(recording) => {
                for record in live_part.records_of_bench_profile(recording) {
                    self.record(part, record);
                }
            }
            Reply::Done(done) => self.on_test_done(part, done, output),
            Reply::Leaked { rank, processes } => {
                let culprit = match rank {
                    Some(rank) => format!("rank {rank} of a worker"),
                    None => "a worker's wrapper".to_owned(),
                };
                self.record_leaks(part, culprit, &processes);
            }
            // Only a controller sends the first of these, and a relay keeps the second to itself.
            Reply::SessionEnded { .. } | Reply::Failing { .. } => {}
        }
    }

    fn on_collected(&mut self, part: PartIndex, collected: Collected) {
        self.parts[part].select_tests(&collected);
        let Some(worker) = &self.parts[part].worker else {
            return;
        };
        let suite = worker.suite;
        let need = worker.need;
        self.record_imports(part, suite, &collected);
        self.record_unplanned_tests(part, suite, need, collected);
    }

    fn record_imports(&mut self, part: PartIndex, suite: SuiteIndex, collected: &Collected) {
        let config = self.context.suite_config(suite);
        // If every worker imports every file, a part pays nothing extra for having a file's tests.
        let imports_cost_extra = self.context.workload.suites[suite].imports_own_files;
        let mut files = BTreeMap::new();
        for (file, &seconds) in &collected.import_seconds {
            let extra_s = if imports_cost_extra {
                rounded(seconds)
            } else {
                0.0
            };
            files.insert(format!("{}{file}", config.prefix), extra_s);
        }
        self.record(part, Record::Imported { files });
    }

    /// Records as not run the tests that this worker has, that have its need, and that the plan
    /// lacks.
    fn record_unplanned_tests(
        &mut self,
        part: PartIndex,
        suite: SuiteIndex,
        need: NeedIndex,
        collected: Collected,
    ) {
        let Some(unplanned_tests) = &mut self.unplanned_tests else {
            return;
        };
        let context = self.context;
        let suite_name = &context.workload.suites[suite].name;
        let has_workers_need = |id: &str| {
            let tests_need =
                ResourceNeeds::of(context.config(), &context.session.stage, suite_name, id);
            tests_need == context.workload.needs[need]
        };
        for id in unplanned_tests.find_among(suite_name, collected, has_workers_need) {
            let attempt = Attempt::new(id, Ending::NotRun, Some(UNPLANNED_TEST_REASON.into()));
            self.record(part, Record::End(Box::new(attempt)));
        }
    }

    fn on_ready(&mut self, part: PartIndex, ready: Ready) {
        let live_part = &mut self.parts[part];
        let Some(worker) = &mut live_part.worker else {
            return;
        };
        let event = PartEvent::WorkerReady {
            took: worker.process.startup_time(),
            missing: std::mem::take(&mut worker.missing),
        };
        if ready.recording {
            let record = Record::Recording {
                suite: self.context.workload.suites[worker.suite].name.clone(),
                folder: RunFolder::worker_name(live_part.resources.worker_number()),
                gates: ready.session_checks,
            };
            self.record(part, record);
        }
        self.queue_event(part, event);
    }

    fn on_test_done(&mut self, part: PartIndex, mut done: Done, output: Option<Span>) {
        self.record_suite_level_results(part, &mut done, output.as_ref());
        if done.ending.is_red() {
            self.stop_if_node_is_lost(part);
        }
        let user_has_quit = done.quit;
        if let Some(result) = self.parts[part].test_result(done, output) {
            self.queue_event(part, PartEvent::TestEnded(Box::new(result)));
        }
        if user_has_quit {
            self.pending_events.push_back(Event::Stop(Stop::Quit));
        }
    }

    /// Moves into the journal whatever in a test's reply is about more than that test.
    ///
    /// Such failures are recorded as faults, so that they stand whatever a retry, a waiver or a
    /// later reuse makes of the test that met them.
    fn record_suite_level_results(
        &mut self,
        part: PartIndex,
        done: &mut Done,
        output: Option<&Span>,
    ) {
        let fault = |code, message: String| Fault {
            output: output.cloned(),
            ..Fault::new(code, Severity::Error, message)
        };
        for message in std::mem::take(&mut done.shared_failures) {
            self.record(part, Record::Fault(fault(FaultCode::Teardown, message)));
        }
        if let Some(reason) = done.stop_reason.take() {
            let message = format!("a hook stopped pytest: {reason}");
            let fault = fault(FaultCode::SessionStopped, message);
            self.record(part, Record::Fault(fault));
        }
        let properties = std::mem::take(&mut done.suite_properties);
        if !properties.is_empty() {
            self.record(part, Record::SuiteProperties { properties });
        }
    }
}
