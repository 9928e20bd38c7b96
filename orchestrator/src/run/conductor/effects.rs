//! Does what the scheduler asks.

use super::{Conductor, Message};
use crate::error::Error;
use crate::host::gpu::{Cancel, Company};
use crate::host::streams;
use crate::results::journal::record::Record;
use crate::run::schedule::events::{Departure, Effect, PartEvent};
use crate::run::schedule::work::{NeedIx, PartIx};
use crate::run::worker::seat::request_for;
use crate::runners::ending::Ending;

impl Conductor<'_, '_> {
    pub fn perform(&mut self, index: PartIx, effect: Effect) {
        let part = &mut self.parts[index];
        match effect {
            Effect::Acquire(_) if part.early_worker.is_some() => self.granted(index),
            Effect::Acquire(need) => self.request_lease(index, need),
            Effect::AwaitMemory(need) => self.await_memory(index, need),
            Effect::Release => {
                part.release();
                self.name_bad_devices(index);
                self.requests[index]
                    .take()
                    .iter()
                    .for_each(|(.., cancel)| cancel.cancel());
                self.record(
                    index,
                    Record::Gpus {
                        devices: Vec::new(),
                    },
                );
            }
            Effect::StartServer(server) => {
                let (name, log) = (
                    self.shared.work.servers[server].name.clone(),
                    part.log_name(server),
                );
                let started = part.start_server(server);
                self.record(index, Record::ServerStarting { server: name, log });
                if let Err(error) = started {
                    self.machine_fault(index, error.message());
                    self.tell(
                        index,
                        PartEvent::ServerGone {
                            server,
                            log: None,
                            port_lingered: false,
                        },
                    );
                }
            }
            Effect::StopServer(server) => part.stop_server(server, self.longest_grace),
            Effect::StartWorker { suite, need, files } => {
                let work = self.shared.work;
                let name = &work.suites[suite].name;
                // Only a worker that sees other GPUs than the collection did is likely to find other tests.
                let strays = self
                    .strays
                    .as_ref()
                    .filter(|_| work.needs[need].gpus != self.shared.session.usual_need(name).gpus);
                let filters = strays
                    .map(|strays| strays.filters(name))
                    .unwrap_or_default();
                if let Err(error) = part.start_worker(suite, need, files, filters) {
                    let how = format!("could not be started: {}", error.message());
                    if let Error::Machine(message) = error {
                        self.machine_fault(index, message);
                    }
                    self.tell(
                        index,
                        PartEvent::WorkerGone(Departure {
                            clean: false,
                            how,
                            output: None,
                            retryable: false,
                        }),
                    );
                }
            }
            Effect::Run { test, next } => {
                // The journal must know of a test before it can do anything, such as take the machine down.
                if !self.flush() {
                    return;
                }
                if self.shared.options.terminal.is_some() {
                    self.journals.progress.flush();
                    streams::drain();
                }
                self.parts[index].run(test, next);
            }
            Effect::Profile(step) => part.profile(step),
            Effect::FinishWorker => part.finish_worker(),
            Effect::KillWorker { hung } => part.kill_worker(hung),
            Effect::Record(mut record) => {
                if let Record::End(attempt) = &record {
                    part.note_for_profile(attempt);
                }
                match &mut record {
                    Record::End(attempt)
                        if attempt.ending.is_red() && attempt.ending != Ending::NotRun =>
                    {
                        attempt.server_logs = part.recent_server_logs();
                    }
                    Record::Finish { .. } => part.seat.release_ports(),
                    _ => {}
                }
                self.record(index, record);
            }
            Effect::Notice(text) => self.journals.notice(index, &text),
        }
    }

    fn request_lease(&mut self, part: PartIx, need: NeedIx) {
        let (number, cancel) = self.open_request(part, need);
        let pool = self.shared.pool;
        let outbox = self.outbox.clone();
        let request = request_for(
            &self.shared.work.needs[need],
            self.shared.work.policy.largest_lease,
        );
        self.threads.spawn(move || {
            let lease = pool.acquire(&request, &cancel, |reason| {
                drop(outbox.send(Message::Waiting(part, reason)))
            });
            outbox.send(Message::Leased(part, number, lease)).ok();
        });
    }

    fn await_memory(&mut self, index: PartIx, need: NeedIx) {
        let (number, cancel) = self.open_request(index, need);
        let pool = self.shared.pool;
        let outbox = self.outbox.clone();
        let part = &self.parts[index];
        let devices = part
            .seat
            .lease()
            .map(|lease| lease.devices().to_vec())
            .unwrap_or_default();
        let amount = self.shared.work.needs[need].memory;
        let is_alone = part.worker.is_none() && part.servers.is_empty();
        let company = if is_alone {
            Company::Nobody
        } else {
            Company::Others
        };
        self.threads.spawn(move || {
            let on_wait = |reason| drop(outbox.send(Message::Waiting(index, reason)));
            let is_back = pool.await_memory(&devices, amount, company, &cancel, on_wait);
            outbox
                .send(Message::MemoryChecked(index, number, is_back))
                .ok();
        });
    }

    /// Returns the number that its answer will bear, and the means to cancel it.
    fn open_request(&mut self, part: PartIx, need: NeedIx) -> (usize, Cancel) {
        self.requests_made += 1;
        let cancel = Cancel::default();
        self.requests[part] = Some((self.requests_made, need, cancel.clone()));
        (self.requests_made, cancel)
    }
}
