//! Turns what workers, servers, leases and signals say into the scheduler's events.

use std::time::Duration;

use super::{Conductor, Message};
use crate::error::Result;
use crate::journal::record::{Attempt, Ending, Record, Span, Stop};
use crate::machine::Process;
use crate::machine::gpu::Lease;
use crate::machine::server::ServerEvent;
use crate::plan::format::rounded;
use crate::run::diagnose::GRACE;
use crate::run::link::Heard;
use crate::runner::protocol::{Collected, Reply};
use crate::schedule::events::{Event, PartEvent};
use crate::schedule::work::{NeedIx, PartIx, ServerIx};

/// GitHub kills a cancelled job after 10 s, and the report must be written by then.
const GRACE_WHEN_CANCELLED: Duration = Duration::from_secs(5);

impl Conductor<'_, '_> {
    pub(super) fn receive(&mut self, message: Message) {
        match message {
            Message::Signal(number) => self.cancel(number),
            Message::Waiting(part, reason) if self.requests[part].is_some() => {
                self.record(part, Record::Waiting { reason })
            }
            Message::Waiting(..) => {}
            Message::Leased(part, number, lease) => {
                let Some((_, need, _)) = self.requests[part].take_if(|(open, ..)| *open == number) else { return };
                self.name_bad_devices(part);
                match lease.transpose().map(|lease| self.equip(part, need, lease?)) {
                    Some(Ok(())) => self.tell(part, PartEvent::Granted),
                    Some(Err(error)) => self.tell(part, PartEvent::Refused(error.message())),
                    None => {}
                }
            }
            Message::Server(part, server, event) => self.hear_server(part, server, event),
            Message::Worker(part, heard) => self.hear_worker(part, *heard),
            Message::Profilers(part, answer) => {
                let Some(records) = self.parts[part].hear_profilers(answer) else { return };
                records.into_iter().for_each(|record| self.record(part, record));
                self.tell(part, PartEvent::ProfilersAnswered);
            }
            Message::WorkerDied(part) => self.tell(part, PartEvent::WorkerDied),
        }
    }

    /// A second signal means that the user will not wait.
    fn cancel(&mut self, number: i32) {
        let again = self.longest_grace <= GRACE_WHEN_CANCELLED;
        self.longest_grace = if again { Duration::ZERO } else { GRACE_WHEN_CANCELLED };
        for part in &self.parts {
            part.servers.keys().for_each(|&server| part.stop_server(server, self.longest_grace));
            part.worker.iter().for_each(|worker| worker.link.tree.stop(GRACE.min(self.longest_grace)));
        }
        self.backlog.push_back(Event::Stop(Stop::Signal(number)));
    }

    fn equip(&mut self, part: PartIx, need: NeedIx, lease: Lease) -> Result<()> {
        let devices = lease.devices();
        self.parts[part].equip(lease, &self.shared.work.needs[need])?;
        self.record(part, Record::Gpus { devices });
        Ok(())
    }

    fn hear_server(&mut self, part: PartIx, server: ServerIx, event: ServerEvent) {
        match event {
            ServerEvent::Ready => self.tell(part, PartEvent::ServerReady(server)),
            ServerEvent::LeaderEnded(exit) => self.tell(part, PartEvent::ServerDied(server, exit.to_string())),
            ServerEvent::Gone(ended) => {
                let start = self.parts[part].servers.remove(&server).map_or(0, |live| live.log_start);
                self.leaked(part, format!("server {}", self.shared.work.servers[server].name), &ended.leaked);
                // Where the keeper was killed, this is the first that we hear of it.
                self.tell(part, PartEvent::ServerDied(server, ended.exit.to_string()));
                self.tell(part, PartEvent::ServerGone { server, log: self.parts[part].log_since(server, start) });
            }
        }
    }

    fn hear_worker(&mut self, index: PartIx, heard: Heard) {
        let part = &mut self.parts[index];
        let Some(worker) = &mut part.worker else { return };
        match heard {
            Heard::Reply(reply, output) => self.hear_reply(index, reply, output),
            Heard::Garbage(cause) => {
                worker.complaint = Some(format!("something wrote to its control descriptor: {cause}"));
                part.kill_worker(None);
            }
            Heard::CannotWrite(cause) => self.cannot_write(index, &cause),
            Heard::Gone(ended, output) => {
                let (complaint, suite) = (worker.complaint.take(), &self.shared.work.suites[worker.suite].name);
                let blamed = worker.timeline.blame(ended.leaked.clone());
                let departure = part.departure(&ended, complaint, output);
                part.worker = None;
                for (test, processes) in blamed {
                    let by = test.map(|test| self.shared.work.tests[test].id.clone());
                    self.leaked(index, by.unwrap_or_else(|| format!("a worker of suite {suite}")), &processes);
                }
                self.tell(index, PartEvent::WorkerGone(departure));
            }
        }
    }

    fn hear_reply(&mut self, index: PartIx, reply: Reply, output: Option<Span>) {
        let part = &mut self.parts[index];
        match reply {
            Reply::Importing { node } => self.tell(index, PartEvent::Importing(node)),
            Reply::Unusable { node, skipped, reason } => part.note_unusable(node, skipped, &reason, output),
            Reply::Misconfigured { reason } => {
                part.worker.iter_mut().for_each(|worker| worker.complaint = Some(reason.clone()))
            }
            Reply::Collected(collected) => self.loaded(index, collected),
            Reply::Profiled(recording) => {
                part.hear_bench_profile(recording).into_iter().for_each(|record| self.record(index, record))
            }
            Reply::Waiting { reason } => {
                self.record(index, Record::Waiting { reason });
                self.tell(index, PartEvent::TestWaits);
            }
            Reply::Began => self.tell(index, PartEvent::TestBegan),
            Reply::Done(done) => {
                let quit = done.quit.then_some(Event::Stop(Stop::Quit));
                let outcome = part.outcome(done, output);
                self.backlog.extend(outcome.map(|outcome| Event::Part(index, PartEvent::TestEnded(outcome))));
                self.backlog.extend(quit);
            }
        }
    }

    fn loaded(&mut self, index: PartIx, collected: Collected) {
        let missing = self.parts[index].missing(&collected);
        let Some(suite) = self.parts[index].worker.as_ref().map(|worker| worker.suite) else { return };
        let prefix = &self.shared.session.project.config.suites[suite].prefix;
        let files = collected.imports.iter().map(|(file, &seconds)| (format!("{prefix}{file}"), rounded(seconds)));
        self.record(index, Record::Imported { files: files.collect() });
        let strays = self.strays.as_mut().map(|strays| strays.among(&self.shared.work.suites[suite].name, collected));
        for id in strays.into_iter().flatten() {
            let reason = "the stage selects it, but the plan has it in no split: plan again".to_owned();
            self.record(index, Record::End(Box::new(Attempt::new(id, Ending::NotRun, Some(reason)))));
        }
        self.tell(index, PartEvent::Loaded { missing });
    }

    fn leaked(&mut self, part: PartIx, by: String, processes: &[Process]) {
        if !processes.is_empty() {
            let processes = processes.iter().map(|process| format!("{} {}", process.pid, process.command)).collect();
            self.record(part, Record::Leaked { by, processes });
        }
    }
}
