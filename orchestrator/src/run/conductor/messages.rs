//! Turns what workers, servers, leases and signals say into the scheduler's events.

use std::time::Duration;

use super::{Conductor, Message};
use crate::host::network::server::ServerEvent;
use crate::host::process::table::Process;
use crate::host::secrets;
use crate::plan::format::rounded;
use crate::plan::needs::Need;
use crate::results::journal::fault::{Fault, Severity};
use crate::results::journal::record::{Attempt, Record, Stop};
use crate::results::journal::span::Span;
use crate::results::run_folder::RunFolder;
use crate::run::FaultCode;
use crate::run::schedule::events::{Event, PartEvent};
use crate::run::schedule::work::{PartIx, ServerIx};
use crate::run::worker::diagnose::GRACE;
use crate::run::worker::link::Heard;
use crate::runners::ending::Ending;
use crate::runners::protocol::{Collected, Done, Ready, Reply};
use crate::runners::registry::runner_of;

/// GitHub kills a cancelled job after 10 s, and the report must be written by then.
const GRACE_WHEN_CANCELLED: Duration = Duration::from_secs(5);

impl Conductor<'_, '_> {
    pub fn receive(&mut self, message: Message) {
        match message {
            Message::Signal(number) => self.cancel(number),
            Message::Waiting(part, reason) if self.requests[part].is_some() => {
                self.record(part, Record::Waiting { reason })
            }
            Message::Waiting(..) => {}
            Message::Leased(part, number, lease) => {
                let Some((_, need, _)) = self.requests[part].take_if(|(open, ..)| *open == number)
                else {
                    return;
                };
                self.name_bad_devices(part);
                match lease.transpose().map(|lease| {
                    self.parts[part]
                        .seat
                        .equip(lease?, &self.shared.work.needs[need])
                }) {
                    Some(Ok(())) => self.granted(part),
                    Some(Err(error)) => self.tell(part, PartEvent::Refused(error.message())),
                    None => {}
                }
            }
            Message::MemoryChecked(part, number, is_back) => {
                if self.requests[part]
                    .take_if(|(open, ..)| *open == number)
                    .is_some()
                {
                    self.tell(part, PartEvent::MemoryChecked { is_back });
                }
            }
            Message::Server(part, server, event) => self.hear_server(part, server, event),
            Message::Worker(part, heard) => self.hear_worker(part, *heard),
            Message::Profilers(part, answer) => {
                let Some(records) = self.parts[part].hear_profilers(answer) else {
                    return;
                };
                records
                    .into_iter()
                    .for_each(|record| self.record(part, record));
                self.tell(part, PartEvent::ProfilersAnswered);
            }
        }
    }

    /// A second signal means that the user will not wait.
    fn cancel(&mut self, number: i32) {
        let again = self.longest_grace <= GRACE_WHEN_CANCELLED;
        self.longest_grace = if again {
            Duration::ZERO
        } else {
            GRACE_WHEN_CANCELLED
        };
        for part in &self.parts {
            part.servers
                .keys()
                .for_each(|&server| part.stop_server(server, self.longest_grace));
            part.worker
                .iter()
                .for_each(|worker| worker.link.tree.stop(GRACE.min(self.longest_grace)));
        }
        self.backlog.push_back(Event::Stop(Stop::Signal(number)));
    }

    pub fn granted(&mut self, part: PartIx) {
        self.name_bad_devices(part);
        self.record(
            part,
            Record::Gpus {
                devices: self.parts[part].seat.devices(),
            },
        );
        self.tell(part, PartEvent::Granted);
    }

    fn hear_server(&mut self, part: PartIx, server: ServerIx, event: ServerEvent) {
        match event {
            ServerEvent::Ready => self.tell(part, PartEvent::ServerReady(server)),
            ServerEvent::LeaderEnded(exit) => {
                self.tell(part, PartEvent::ServerDied(server, exit.to_string()))
            }
            ServerEvent::Gone(ended) => {
                let live = self.parts[part].servers.remove(&server);
                let (start, port_lingered) =
                    live.map_or((0, false), |live| (live.log_start, live.port_lingered));
                self.leaked(
                    part,
                    format!("server {}", self.shared.work.servers[server].name),
                    &ended.leaked,
                );
                // Where the keeper was killed, this is the first that we hear of it.
                self.tell(part, PartEvent::ServerDied(server, ended.exit.to_string()));
                let log = self.parts[part].log_since(server, start);
                self.tell(
                    part,
                    PartEvent::ServerGone {
                        server,
                        log,
                        port_lingered,
                    },
                );
            }
        }
    }

    fn hear_worker(&mut self, index: PartIx, heard: Heard) {
        let part = &mut self.parts[index];
        let Some(worker) = &mut part.worker else {
            return;
        };
        match heard {
            Heard::Reply(reply, output) => self.hear_reply(index, reply, output),
            Heard::Garbage(cause) => {
                worker.complaint = Some(format!(
                    "something wrote to its control descriptor: {cause}"
                ));
                part.kill_worker(None);
            }
            Heard::CannotWrite(cause) => self.cannot_write(index, &cause),
            Heard::Died => self.tell(index, PartEvent::WorkerDied),
            Heard::Gone(ended, output) => {
                let (complaint, suite) = (
                    worker.complaint.take(),
                    &self.shared.work.suites[worker.suite].name,
                );
                let blamed = worker.timeline.blame(ended.leaked.clone());
                let departure = part.departure(&ended, complaint, output);
                part.worker = None;
                for (test, processes) in blamed {
                    let by = test.map(|test| self.shared.work.tests[test].id.to_string());
                    self.leaked(
                        index,
                        by.unwrap_or_else(|| format!("a worker of suite {suite}")),
                        &processes,
                    );
                }
                self.tell(index, PartEvent::WorkerGone(departure));
            }
        }
    }

    fn hear_reply(&mut self, index: PartIx, reply: Reply, output: Option<Span>) {
        let part = &mut self.parts[index];
        match reply {
            Reply::Importing { node } => self.tell(index, PartEvent::Importing(node)),
            Reply::Unusable {
                node,
                skipped,
                reason,
            } => part.note_unusable(node, skipped, &reason, output),
            Reply::Misconfigured { reason } => part
                .worker
                .iter_mut()
                .for_each(|worker| worker.complaint = Some(reason.clone())),
            Reply::Collected(collected) => self.collected(index, collected),
            Reply::Ready(ready) => self.ready(index, ready),
            Reply::Concluded { .. } => {}
            Reply::Profiled(recording) => part
                .hear_bench_profile(recording)
                .into_iter()
                .for_each(|record| self.record(index, record)),
            Reply::Waiting { reason } => {
                self.record(index, Record::Waiting { reason });
                self.tell(index, PartEvent::TestWaits);
            }
            Reply::Began => self.tell(index, PartEvent::TestBegan),
            Reply::Done(done) => self.done(index, done, output),
        }
    }

    fn collected(&mut self, index: PartIx, collected: Collected) {
        self.parts[index].select(&collected);
        let Some(worker) = &self.parts[index].worker else {
            return;
        };
        let (session, work) = (self.shared.session, self.shared.work);
        let name = &work.suites[worker.suite].name;
        let suite = &session.project.config.suites[worker.suite];
        let need = &work.needs[worker.need];
        // Where every worker imports a file, no part pays more for having its tests.
        let cost = |seconds: f64| {
            if runner_of(suite).imports_own_files(suite) {
                rounded(seconds)
            } else {
                0.0
            }
        };
        let files = collected
            .imports
            .iter()
            .map(|(file, &seconds)| (format!("{}{file}", suite.prefix), cost(seconds)));
        self.record(
            index,
            Record::Imported {
                files: files.collect(),
            },
        );

        let is_its_kind =
            |id: &str| Need::of(&session.project.config, &session.stage, name, id) == *need;
        let strays = self
            .strays
            .as_mut()
            .map(|strays| strays.among(name, collected, is_its_kind));
        for id in strays.into_iter().flatten() {
            let reason = "its worker has it, but the collection did not: give all tests of its file the same `needs`, \
                and make its cases depend on nothing that differs between parts";
            self.record(
                index,
                Record::End(Box::new(Attempt::new(
                    id,
                    Ending::NotRun,
                    Some(reason.into()),
                ))),
            );
        }
    }

    fn ready(&mut self, index: PartIx, Ready { recording, gates }: Ready) {
        let part = &mut self.parts[index];
        let Some(worker) = &mut part.worker else {
            return;
        };
        let event = PartEvent::Loaded {
            took: worker.link.start_time(),
            missing: std::mem::take(&mut worker.missing),
        };
        if recording {
            let suite = self.shared.work.suites[worker.suite].name.clone();
            let folder = RunFolder::worker_name(part.seat.worker_number());
            self.record(
                index,
                Record::Recording {
                    suite,
                    folder,
                    gates,
                },
            );
        }
        self.tell(index, event);
    }

    fn done(&mut self, index: PartIx, mut done: Done, output: Option<Span>) {
        // As faults, these stand whatever a retry, a waiver or a later reuse makes of the test that met them.
        let teardowns = std::mem::take(&mut done.shared_failures)
            .into_iter()
            .map(|message| (FaultCode::Teardown, message));
        let stop = done.stop_reason.take().map(|reason| {
            (
                FaultCode::SessionStopped,
                format!("a hook stopped pytest: {reason}"),
            )
        });
        for (code, message) in teardowns.chain(stop) {
            self.record(
                index,
                Record::Fault(Fault {
                    output: output.clone(),
                    ..Fault::new(code, Severity::Error, message)
                }),
            );
        }
        if !done.suite_properties.is_empty() {
            self.record(
                index,
                Record::SuiteProperties {
                    properties: std::mem::take(&mut done.suite_properties),
                },
            );
        }
        let quit = done.quit.then_some(Event::Stop(Stop::Quit));
        let outcome = self.parts[index].outcome(done, output);
        self.backlog
            .extend(outcome.map(|outcome| Event::Part(index, PartEvent::TestEnded(outcome))));
        self.backlog.extend(quit);
    }

    fn leaked(&mut self, part: PartIx, by: String, processes: &[Process]) {
        if !processes.is_empty() {
            let describe =
                |process: &Process| format!("{} {}", process.pid, secrets::mask(&process.command));
            let processes = processes.iter().map(describe).collect();
            self.record(part, Record::Leaked { by, processes });
        }
    }
}
