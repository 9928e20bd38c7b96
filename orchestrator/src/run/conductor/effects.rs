//! Carries out the scheduler's effects.

use super::event_loop::{Conductor, PoolRequest};
use super::message::{PartMessage, RequestId};
use crate::error::Error;
use crate::host::gpu::{Cancel, OtherUsers};
use crate::host::streams;
use crate::plan::requirement::ServerIndex;
use crate::results::journal::record::Record;
use crate::run::schedule::events::{Effect, PartEvent, WorkerExit};
use crate::run::schedule::indexes::{NeedIndex, PartIndex, SuiteIndex, TestIndex};
use crate::run::schedule::workload::WorkerFiles;
use crate::run::worker::part_resources::lease_request;
use crate::runners::protocol::Filter;

impl Conductor<'_, '_> {
    pub fn perform(&mut self, part: PartIndex, effect: Effect) {
        match effect {
            Effect::AcquireLease(need) => self.acquire_lease(part, need),
            Effect::ReleaseLease => self.release_lease(part),
            Effect::AwaitMemory(need) => self.await_memory(part, need),
            Effect::StartServer(server) => self.start_server(part, server),
            Effect::StopServer(server) => self.parts[part].stop_server(server, self.longest_grace),
            Effect::StartWorker { suite, need, files } => {
                self.start_worker(part, suite, need, files);
            }
            Effect::RunTest { test, next } => self.run_test(part, test, next),
            Effect::Profile(step) => self.parts[part].profile(step),
            Effect::FinishWorker => self.parts[part].finish_worker(),
            Effect::KillWorker => self.parts[part].kill_worker(),
            Effect::KillHungWorker { message } => self.parts[part].kill_hung_worker(message),
            Effect::Record(record) => self.complete_and_record(part, record),
            Effect::Store(request) => self.ask_store(request),
            Effect::Notice(text) => self.journals.notice(part, &text),
        }
    }

    fn acquire_lease(&mut self, part: PartIndex, need: NeedIndex) {
        // A worker that was started before the plan was made has its lease already.
        if self.parts[part].early_worker.is_some() {
            self.confirm_lease(part);
            return;
        }
        let (id, cancel) = self.open_pool_request(part, need);
        let pool = self.context.pool;
        let sender = self.parts[part].sender.clone();
        let workload = self.context.workload;
        let request = lease_request(&workload.needs[need], workload.policy.largest_lease);
        self.threads.spawn(move || {
            let on_wait = |reason| sender.send(PartMessage::Waiting(reason));
            let lease = pool.acquire(&request, &cancel, on_wait);
            sender.send(PartMessage::LeaseAnswered { request: id, lease });
        });
    }

    /// Tells the journal and the scheduler that the part holds its lease.
    pub fn confirm_lease(&mut self, part: PartIndex) {
        self.report_unhealthy_gpus(part);
        let devices = self.parts[part].resources.gpu_labels();
        self.record(part, Record::Gpus { devices });
        self.queue_event(part, PartEvent::LeaseGranted);
    }

    fn release_lease(&mut self, part: PartIndex) {
        self.parts[part].release_lease();
        self.report_unhealthy_gpus(part);
        if let Some(request) = self.pool_requests[part].take() {
            request.cancel.cancel();
        }
        let devices = Vec::new();
        self.record(part, Record::Gpus { devices });
    }

    fn await_memory(&mut self, part: PartIndex, need: NeedIndex) {
        let (id, cancel) = self.open_pool_request(part, need);
        let pool = self.context.pool;
        let live_part = &self.parts[part];
        let sender = live_part.sender.clone();
        let devices = match live_part.resources.lease() {
            Some(lease) => lease.devices().to_vec(),
            None => Vec::new(),
        };
        let amount = self.context.workload.needs[need].memory;
        let company = if live_part.worker.is_none() && live_part.servers.is_empty() {
            OtherUsers::Absent
        } else {
            OtherUsers::Present
        };
        self.threads.spawn(move || {
            let on_wait = |reason| sender.send(PartMessage::Waiting(reason));
            let is_free = pool.await_memory(&devices, amount, company, &cancel, on_wait);
            sender.send(PartMessage::MemoryChecked {
                request: id,
                is_free,
            });
        });
    }

    /// Returns the id that the answer must carry, and the flag that cancels the request.
    fn open_pool_request(&mut self, part: PartIndex, need: NeedIndex) -> (RequestId, Cancel) {
        self.pool_requests_made += 1;
        let id = RequestId(self.pool_requests_made);
        let cancel = Cancel::default();
        self.pool_requests[part] = Some(PoolRequest {
            id,
            need,
            cancel: cancel.clone(),
        });
        (id, cancel)
    }

    fn start_server(&mut self, part: PartIndex, server: ServerIndex) {
        let started = self.parts[part].start_server(server);
        let record = Record::ServerStarting {
            server: self.context.workload.servers[server].name.clone(),
            log: self.parts[part].server_log_name(server),
        };
        self.record(part, record);
        if let Err(error) = started {
            self.stop_for_machine_fault(part, error.message());
            let gone = PartEvent::ServerGone {
                server,
                log: None,
                port_was_in_time_wait: false,
            };
            self.queue_event(part, gone);
        }
    }

    fn start_worker(
        &mut self,
        part: PartIndex,
        suite: SuiteIndex,
        need: NeedIndex,
        files: WorkerFiles,
    ) {
        let filters = self.filters_for_unplanned_tests(suite, need);
        let Err(error) = self.parts[part].start_worker(suite, need, files, filters) else {
            return;
        };
        let exit = WorkerExit {
            is_clean: false,
            how: format!("could not be started: {}", error.message()),
            output: None,
            retryable: false,
        };
        if let Error::Machine(message) = error {
            self.stop_for_machine_fault(part, message);
        }
        self.queue_event(part, PartEvent::WorkerGone(exit));
    }

    /// The filters that a worker must evaluate so that unplanned tests can be found. Only a worker
    /// that sees another number of GPUs than the collection did is likely to have any.
    fn filters_for_unplanned_tests(&self, suite: SuiteIndex, need: NeedIndex) -> Vec<Filter> {
        let Some(unplanned_tests) = &self.unplanned_tests else {
            return Vec::new();
        };
        let workload = self.context.workload;
        let suite_name = &workload.suites[suite].name;
        if workload.needs[need].gpus == self.context.session.usual_need(suite_name).gpus {
            return Vec::new();
        }
        unplanned_tests.filters(suite_name)
    }

    fn run_test(&mut self, part: PartIndex, test: TestIndex, next: Option<TestIndex>) {
        // The test's start must be in the journal before the test can take the machine down.
        if !self.flush_journals() {
            return;
        }
        // A worker on the terminal writes there itself, so our own lines must be out before.
        if self.context.options.terminal.is_some() {
            self.journals.progress.flush();
            streams::flush_stderr();
        }
        self.parts[part].run_test(test, next);
    }

    /// Writes one of the scheduler's records, with what only the conductor knows or can do.
    fn complete_and_record(&mut self, part: PartIndex, mut record: Record) {
        let live_part = &mut self.parts[part];
        match &mut record {
            Record::End(attempt) => live_part.complete_attempt(attempt),
            Record::WorkerStarting { .. } | Record::ServerReady { .. } => {
                live_part.artifacts.expect_other_writers();
            }
            Record::Finish { .. } => live_part.resources.release_ports(),
            _ => {}
        }
        self.record(part, record);
    }
}
