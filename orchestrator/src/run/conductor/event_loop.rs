//! The conductor's state and its loop, which puts all events of a run into one order.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::thread::Scope;
use std::time::Duration;

use index_vec::IndexVec;
use tracing::debug;

use super::context::RunContext;
use super::journals::Journals;
use super::live_part::LivePart;
use super::message::{Message, PartSender, RequestId};
use crate::error::Result;
use crate::host::gpu::Cancel;
use crate::host::signals;
use crate::plan::format::rounded;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Record, Stop};
use crate::run::prepare::head_start::EarlyPart;
use crate::run::prepare::unplanned::UnplannedTests;
use crate::run::schedule::Scheduler;
use crate::run::schedule::events::{Event, PartEvent};
use crate::run::schedule::indexes::{NeedIndex, PartIndex};
use crate::run::worker::part_resources::PartResources;

/// Where a part keeps its results.
pub struct PartFolder {
    /// The part's number in the plan.
    pub number: usize,
    /// An absolute path.
    pub path: PathBuf,
}

/// The state of the loop. The other files of this folder add methods to it.
pub struct Conductor<'c, 'r> {
    pub context: &'r RunContext<'r>,
    /// For the threads that wait on the GPU pool.
    pub threads: &'c Scope<'c, 'r>,
    scheduler: Scheduler<'r>,
    pub parts: IndexVec<PartIndex, LivePart<'r>>,
    pub pool_requests: IndexVec<PartIndex, Option<PoolRequest>>,
    pub pool_requests_made: usize,
    pub journals: &'c mut Journals,
    /// Finds tests that a worker has and the plan lacks. `None` if the run does not look for them.
    pub unplanned_tests: Option<UnplannedTests<'r>>,
    /// Events that the scheduler gets before the loop takes another message.
    pub pending_events: VecDeque<Event>,
    /// The longest time that a process gets between SIGTERM and SIGKILL. Signals shorten it.
    pub longest_grace: Duration,
    /// The unhealthy GPUs for which a fault has been recorded.
    reported_gpus: HashSet<String>,
}

/// A part's open request for a lease, or for a check of its GPU memory.
pub struct PoolRequest {
    pub id: RequestId,
    pub need: NeedIndex,
    pub cancel: Cancel,
}

/// Runs the workload, and returns when every part has finished and all its processes have gone.
///
/// `early_parts` holds, by their number in the plan, the parts whose first worker is running
/// already.
pub fn conduct<'r>(
    context: &'r RunContext<'r>,
    folders: IndexVec<PartIndex, PartFolder>,
    mut early_parts: BTreeMap<usize, EarlyPart<'r>>,
    journals: &mut Journals,
    unplanned_tests: Option<UnplannedTests<'r>>,
) -> Result<()> {
    let (sender, inbox) = mpsc::channel();
    let signal_sender = sender.clone();
    signals::listen(move |number| signal_sender.send(Message::Signal(number)).is_ok())?;

    if let Some(job) = &context.prepared.shared {
        let sender = sender.clone();
        job.listen(context.options.fail_fast, move |message| {
            sender.send(Message::Store(message)).ok();
        });
    }

    let mut parts = IndexVec::new();
    for (index, folder) in folders.into_iter_enumerated() {
        let sender = PartSender::new(index, sender.clone());
        let part = match early_parts.remove(&folder.number) {
            Some(early) => LivePart::new(context, sender, early.resources, Some(early.worker)),
            None => {
                let resources = PartResources::new(context.session, folder.number, folder.path);
                LivePart::new(context, sender, resources, None)
            }
        };
        parts.push(part);
    }

    std::thread::scope(|threads| {
        let conductor = Conductor {
            context,
            threads,
            scheduler: Scheduler::new(context.workload),
            pool_requests: parts.iter().map(|_| None).collect(),
            pool_requests_made: 0,
            parts,
            journals,
            unplanned_tests,
            pending_events: VecDeque::from([Event::Tick]),
            longest_grace: Duration::MAX,
            reported_gpus: HashSet::new(),
        };
        conductor.run(&inbox);
    });
    Ok(())
}

impl Conductor<'_, '_> {
    fn run(mut self, inbox: &Receiver<Message>) {
        loop {
            while let Some(event) = self.pending_events.pop_front() {
                self.step(event);
            }
            self.flush_journals();
            if self.scheduler.is_done() {
                return;
            }
            let until_tick = match self.scheduler.wake_at() {
                Some(time) => time.saturating_sub(self.now()),
                None => Duration::MAX,
            };
            if until_tick.is_zero() {
                self.pending_events.push_back(Event::Tick);
                continue;
            }
            // A flush that fails queues a stop, which must not wait for the next message.
            if !self.pending_events.is_empty() {
                continue;
            }
            if let Some(message) = self.journals.wait_for_message(inbox, until_tick) {
                self.receive(message);
            }
        }
    }

    /// Feeds one event to the scheduler, and carries out its effects.
    fn step(&mut self, event: Event) {
        let workload = self.context.workload;
        let name_of = |part: PartIndex| &workload.parts[part].name;
        match &event {
            Event::Tick => debug!("event: tick"),
            Event::Shared(_) => debug!("event: news from the store"),
            Event::Stop(reason) => debug!("event: stop for {reason:?}"),
            Event::Part(part, event) => {
                debug!("{}: event: {}", name_of(*part), event.describe(workload));
            }
        }
        for (part, effect) in self.scheduler.step(self.now(), event) {
            debug!("{}: effect: {}", name_of(part), effect.describe(workload));
            self.perform(part, effect);
        }
    }

    fn now(&self) -> Duration {
        self.context.session.stopwatch.elapsed()
    }

    pub fn record(&mut self, part: PartIndex, record: Record) {
        let seconds = rounded(self.now().as_secs_f64());
        self.journals.record(part, seconds, record);
    }

    pub fn queue_event(&mut self, part: PartIndex, event: PartEvent) {
        self.pending_events.push_back(Event::Part(part, event));
    }

    /// Returns whether the journals are up to date on disk. If they are not, the run stops.
    pub fn flush_journals(&mut self) -> bool {
        match self.journals.flush() {
            Ok(()) => true,
            Err(failure) => {
                self.stop_for_write_error(failure.part, &failure.cause.to_string());
                false
            }
        }
    }

    pub fn stop_for_write_error(&mut self, part: PartIndex, cause: &str) {
        let folder = self.parts[part].resources.folder.display();
        self.stop_for_machine_fault(part, format!("cannot write in {folder}: {cause}"));
    }

    /// Only the first such fault is recorded, since it tends to come again and again.
    pub fn stop_for_machine_fault(&mut self, part: PartIndex, message: String) {
        if self.journals.has_machine_fault {
            return;
        }
        self.journals.has_machine_fault = true;
        let fault = Fault::new(FaultCode::Machine, Severity::Machine, message);
        self.record(part, Record::Fault(fault));
        self.pending_events
            .push_front(Event::Stop(Stop::MachineFault));
    }

    /// Call this before the scheduler hears of a failure, which a dead node would explain.
    pub fn stop_if_node_is_lost(&mut self, part: PartIndex) {
        if !self.journals.has_machine_fault
            && let Some(group) = self.context.session.node_group()
            && let Some(node) = group.find_lost_node()
        {
            self.stop_for_machine_fault(part, format!("node {node} no longer answers"));
        }
    }

    /// Warns once about each GPU that the pool leaves out. The run goes on while enough others
    /// remain, but someone has to repair the machine.
    pub fn report_unhealthy_gpus(&mut self, part: PartIndex) {
        let uses_gpus = self.context.workload.needs.iter().any(|need| need.gpus > 0);
        for description in self.context.pool.left_out() {
            if uses_gpus && self.reported_gpus.insert(description.clone()) {
                let fault = Fault::new(FaultCode::GpuLeftOut, Severity::Warning, description);
                self.record(part, Record::Fault(fault));
            }
        }
    }
}
