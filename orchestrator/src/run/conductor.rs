//! The one loop that orders all events of a run: it feeds the scheduler, does what that asks, and keeps the journals.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Scope;
use std::time::Duration;

use super::diagnose::GRACE;
use super::execute::Options;
use super::journals::Journals;
use super::link::Heard;
use super::part::Part;
use super::profiles::Answer;
use super::session::Session;
use super::signals;
use super::strays::Strays;
use crate::error::{Error, Result};
use crate::journal::record::{Attempt, Ending, Fault, Record, Severity, Span, Stop};
use crate::machine::Process;
use crate::machine::gpu::{Cancel, Lease, Pool, Request};
use crate::machine::server::ServerEvent;
use crate::perf::sampling::Gate;
use crate::plan::format::{Plan, rounded};
use crate::runner::protocol::{Collected, Reply};
use crate::schedule::Scheduler;
use crate::schedule::events::{Departure, Effect, Event, PartEvent};
use crate::schedule::work::{NeedIx, PartIx, ServerIx, TestIx, Work};

/// GitHub kills a cancelled job after 10 s, and the report must be written by then.
const GRACE_WHEN_CANCELLED: Duration = Duration::from_secs(5);

/// What does not change during a run.
pub struct Shared<'r> {
    pub session: &'r Session<'r>,
    pub plan: &'r Plan,
    pub work: &'r Work,
    pub options: &'r Options,
    pub pool: &'r Pool,
    pub gate: Option<&'r Gate<'r>>,
    pub tests_by_file: Vec<Vec<TestIx>>,
}

impl<'r> Shared<'r> {
    /// The test's id without its suite's prefix.
    pub fn native_id(&self, test: TestIx) -> &'r str {
        let (id, suite) = (&self.work.tests[test].id, self.work.suite_of(test));
        id.strip_prefix(&self.session.project.config.suites[suite].prefix).unwrap_or(id)
    }
}

pub enum Message {
    Signal(i32),
    Waiting(PartIx, String),
    /// The answer to the part's request of that number.
    Leased(PartIx, usize, Result<Option<Lease>>),
    Server(PartIx, ServerIx, ServerEvent),
    Worker(PartIx, Box<Heard>),
    WorkerDied(PartIx),
    Profilers(PartIx, Answer),
}

struct Conductor<'c, 'r> {
    shared: &'r Shared<'r>,
    threads: &'c Scope<'c, 'r>,
    scheduler: Scheduler<'r>,
    parts: Vec<Part<'r>>,
    /// Each part's open request for a lease.
    requests: Vec<Option<(usize, NeedIx, Cancel)>>,
    requests_made: usize,
    journals: &'c mut Journals,
    strays: Option<Strays<'r>>,
    outbox: Sender<Message>,
    /// Events that carrying out an effect gave rise to.
    backlog: VecDeque<Event>,
    longest_grace: Duration,
    /// The bad devices that have been reported.
    left_out: HashSet<String>,
}

/// Returns when every part has finished and all its processes are gone.
pub fn conduct<'r>(
    shared: &'r Shared<'r>,
    folders: Vec<PathBuf>,
    journals: &mut Journals,
    strays: Option<Strays<'r>>,
) -> Result<()> {
    let (outbox, inbox) = mpsc::channel();
    let on_signal = outbox.clone();
    signals::listen(move |number| on_signal.send(Message::Signal(number)).is_ok())?;
    let parts = folders.into_iter().enumerate().map(|(index, folder)| Part::new(shared, index, folder, outbox.clone()));
    let parts: Vec<_> = parts.collect();
    std::thread::scope(|threads| {
        let conductor = Conductor {
            shared,
            threads,
            scheduler: Scheduler::new(shared.work),
            requests: vec![None; parts.len()],
            requests_made: 0,
            parts,
            journals,
            strays,
            outbox,
            backlog: VecDeque::from([Event::Tick]),
            longest_grace: Duration::MAX,
            left_out: HashSet::new(),
        };
        conductor.run(&inbox);
    });
    Ok(())
}

impl Conductor<'_, '_> {
    fn run(mut self, inbox: &Receiver<Message>) {
        loop {
            while let Some(event) = self.backlog.pop_front() {
                for (part, effect) in self.scheduler.step(self.now(), event) {
                    self.perform(part, effect);
                }
            }
            self.flush();
            if self.scheduler.is_done() {
                return;
            }
            let wait = self.scheduler.wake_at().map_or(Duration::MAX, |moment| moment.saturating_sub(self.now()));
            if wait.is_zero() {
                self.backlog.push_back(Event::Tick);
            } else if self.backlog.is_empty()
                && let Some(message) = self.journals.while_idle(inbox, wait)
            {
                self.receive(message);
            }
        }
    }

    fn now(&self) -> Duration {
        self.shared.session.began.elapsed()
    }

    fn record(&mut self, part: PartIx, record: Record) {
        self.journals.record(part, rounded(self.now().as_secs_f64()), record);
    }

    fn tell(&mut self, part: PartIx, event: PartEvent) {
        self.backlog.push_back(Event::Part(part, event));
    }

    fn flush(&mut self) {
        if let Some((part, cause)) = self.journals.flush() {
            self.cannot_write(part, &cause.to_string());
        }
    }

    fn cannot_write(&mut self, part: PartIx, cause: &str) {
        self.machine_fault(part, format!("cannot write in {}: {cause}", self.parts[part].folder.display()));
    }

    /// Stops the run. Only the first such fault is kept, since it tends to come again and again.
    fn machine_fault(&mut self, part: PartIx, message: String) {
        let fault = Fault::new("machine", Severity::Machine, message);
        if self.journals.machine_fault.is_none() {
            self.journals.machine_fault = Some(fault.clone());
            self.record(part, Record::Fault(fault));
            self.backlog.push_front(Event::Stop(Stop::MachineFault));
        }
    }

    fn perform(&mut self, index: PartIx, effect: Effect) {
        let part = &mut self.parts[index];
        match effect {
            Effect::Acquire(need) => self.request_lease(index, need),
            Effect::Release => {
                part.release();
                self.name_bad_devices(index);
                self.requests[index].take().iter().for_each(|(.., cancel)| cancel.cancel());
                self.record(index, Record::Gpus { devices: Vec::new() });
            }
            Effect::StartServer(server) => {
                let (name, log) = (self.shared.work.servers[server].name.clone(), part.log_name(server));
                let started = part.start_server(server);
                self.record(index, Record::ServerStarting { server: name, log });
                if let Err(error) = started {
                    self.machine_fault(index, error.message());
                    self.tell(index, PartEvent::ServerGone { server, log: None });
                }
            }
            Effect::StopServer(server) => part.stop_server(server, self.longest_grace),
            Effect::StartWorker { suite, files } => {
                let filters = self.strays.as_ref().map(|strays| strays.filters(&self.shared.work.suites[suite].name));
                if let Err(error) = part.start_worker(suite, files, filters.unwrap_or_default()) {
                    let how = format!("could not be started: {}", error.message());
                    if let Error::Machine(message) = error {
                        self.machine_fault(index, message);
                    }
                    self.tell(
                        index,
                        PartEvent::WorkerGone(Departure { clean: false, how, output: None, retryable: false }),
                    );
                }
            }
            Effect::Load(files) => part.load(files),
            Effect::Run { test, next } => {
                // The journal must know of a test before it can do anything, such as take the machine down.
                self.flush();
                if self.shared.options.terminal.is_some() {
                    self.journals.progress.flush();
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
                    Record::End(attempt) if attempt.ending.is_red() && attempt.ending != Ending::NotRun => {
                        attempt.server_logs = part.recent_server_logs();
                    }
                    Record::Finish { .. } => part.finish(),
                    _ => {}
                }
                self.record(index, record);
            }
            Effect::Notice(text) => self.journals.notice(index, &text),
        }
    }

    fn request_lease(&mut self, part: PartIx, need: NeedIx) {
        self.requests_made += 1;
        let (number, cancel, pool, outbox) =
            (self.requests_made, Cancel::default(), self.shared.pool, self.outbox.clone());
        let wanted = &self.shared.work.needs[need];
        // Only `missing_gpus: run` lets a run get this far with too few.
        let gpus = wanted.gpus.min(self.shared.work.policy.gpus);
        let request = Request { gpus, memory: wanted.memory, exclusive: wanted.exclusive, locks: wanted.locks.clone() };
        self.requests[part] = Some((number, need, cancel.clone()));
        self.threads.spawn(move || {
            let lease = pool.acquire(&request, &cancel, |reason| drop(outbox.send(Message::Waiting(part, reason))));
            outbox.send(Message::Leased(part, number, lease)).ok();
        });
    }

    fn receive(&mut self, message: Message) {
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

    /// The run goes on without them while enough others remain, but someone has to mend the machine.
    fn name_bad_devices(&mut self, part: PartIx) {
        let uses_gpus = self.shared.work.needs.iter().any(|need| need.gpus > 0);
        for device in self.shared.pool.left_out() {
            if uses_gpus && self.left_out.insert(device.clone()) {
                self.record(part, Record::Fault(Fault::new("gpu-left-out", Severity::Warning, device)));
            }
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
