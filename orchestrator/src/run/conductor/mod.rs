//! The one loop that orders all events of a run: it feeds the scheduler, does what that asks, and keeps the journals.

mod effects;
pub mod gate;
pub mod journals;
mod messages;
pub mod part;
pub mod profiles;
pub mod replies;
pub mod workload;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::mpsc;
use std::sync::mpsc::{Receiver, Sender};
use std::thread::Scope;
use std::time::Duration;

use super::FaultCode;
use super::options::Options;
use super::prepare::head_start::EarlyPart;
use super::prepare::prepared::Prepared;
use super::prepare::strays::Strays;
use super::schedule::Scheduler;
use super::schedule::events::{Event, PartEvent};
use super::schedule::work::{NeedIx, PartIx, ServerIx, SuiteIx, TestIx, Work};
use super::session::state::Session;
use super::worker::link::Heard;
use super::worker::seat::{Commission, Seat};
use crate::error::Result;
use crate::host::gpu::{Cancel, Lease, Pool};
use crate::host::network::server::ServerEvent;
use crate::host::signals;
use crate::plan::format::rounded;
use crate::results::journal::fault::{Fault, Severity};
use crate::results::journal::record::{Record, Stop};
use crate::results::perf::sampling::Gate;
use crate::runners::registry::runner_of;
use crate::runners::runner::Runner;
use journals::Journals;
use part::Part;
use profiles::Answer;

/// What does not change during a run.
pub struct Shared<'r> {
    pub session: &'r Session<'r>,
    pub prepared: &'r Prepared,
    pub work: &'r Work,
    pub options: &'r Options,
    pub pool: &'r Pool,
    pub gate: Option<&'r Gate<'r>>,
    /// What the workers of each suite are started for.
    pub commissions: Vec<Commission>,
}

impl<'r> Shared<'r> {
    /// The test's id without its suite's prefix.
    pub fn native_id(&self, test: TestIx) -> &'r str {
        self.work.tests[test].id.name()
    }

    pub fn runner(&self, suite: SuiteIx) -> &'static dyn Runner {
        runner_of(&self.session.project.config.suites[suite])
    }
}

pub enum Message {
    Signal(i32),
    Waiting(PartIx, String),
    /// The answer to the part's request of that number.
    Leased(PartIx, usize, Result<Option<Lease>>),
    /// Likewise: whether the memory is back.
    MemoryChecked(PartIx, usize, bool),
    Server(PartIx, ServerIx, ServerEvent),
    Worker(PartIx, Box<Heard>),
    Profilers(PartIx, Answer),
}

struct Conductor<'c, 'r> {
    shared: &'r Shared<'r>,
    threads: &'c Scope<'c, 'r>,
    scheduler: Scheduler<'r>,
    parts: Vec<Part<'r>>,
    /// Each part's open request for a lease, or for a check of its memory.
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

/// `folders` are the parts' own, each with its part's index in the plan. Returns when every part has finished and all its processes are gone.
pub fn conduct<'r>(
    shared: &'r Shared<'r>,
    folders: Vec<(usize, PathBuf)>,
    mut early: BTreeMap<usize, EarlyPart<'r>>,
    journals: &mut Journals,
    strays: Option<Strays<'r>>,
) -> Result<()> {
    let (outbox, inbox) = mpsc::channel();
    let on_signal = outbox.clone();
    signals::listen(move |number| on_signal.send(Message::Signal(number)).is_ok())?;
    let mut parts = Vec::new();
    for (index, (number, folder)) in folders.into_iter().enumerate() {
        let (seat, worker) = match early.remove(&number) {
            Some(EarlyPart { seat, worker }) => (seat, Some(worker)),
            None => (Seat::new(shared.session, number, folder), None),
        };
        parts.push(Part::new(shared, index, seat, worker, outbox.clone()));
    }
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
            let wait = self
                .scheduler
                .wake_at()
                .map_or(Duration::MAX, |moment| moment.saturating_sub(self.now()));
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
        self.shared.session.stopwatch.elapsed()
    }

    fn record(&mut self, part: PartIx, record: Record) {
        self.journals
            .record(part, rounded(self.now().as_secs_f64()), record);
    }

    fn tell(&mut self, part: PartIx, event: PartEvent) {
        self.backlog.push_back(Event::Part(part, event));
    }

    /// Says whether the journals are up to date. If they are not, the run stops.
    fn flush(&mut self) -> bool {
        let Some((part, cause)) = self.journals.flush() else {
            return true;
        };
        self.cannot_write(part, &cause.to_string());
        false
    }

    fn cannot_write(&mut self, part: PartIx, cause: &str) {
        self.machine_fault(
            part,
            format!(
                "cannot write in {}: {cause}",
                self.parts[part].seat.folder.display()
            ),
        );
    }

    /// Stops the run. Only the first such fault is kept, since it tends to come again and again.
    fn machine_fault(&mut self, part: PartIx, message: String) {
        let fault = Fault::new(FaultCode::Machine, Severity::Machine, message);
        if self.journals.machine_fault.is_none() {
            self.journals.machine_fault = Some(fault.clone());
            self.record(part, Record::Fault(fault));
            self.backlog.push_front(Event::Stop(Stop::MachineFault));
        }
    }

    /// The run goes on without them while enough others remain, but someone has to mend the machine.
    fn name_bad_devices(&mut self, part: PartIx) {
        let uses_gpus = self.shared.work.needs.iter().any(|need| need.gpus > 0);
        for device in self.shared.pool.left_out() {
            if uses_gpus && self.left_out.insert(device.clone()) {
                self.record(
                    part,
                    Record::Fault(Fault::new(FaultCode::GpuLeftOut, Severity::Warning, device)),
                );
            }
        }
    }
}
