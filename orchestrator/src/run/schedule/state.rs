//! Where one part stands.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::events::{Effect, Outcome};
use super::pace::Pace;
use super::queue::Queue;
use super::work::{FileIx, Job, NeedIx, PartIx, SuiteIx, TestIx, Work};
use crate::results::journal::fault::{Fault, Severity};
use crate::results::journal::record::{Attempt, Record, Stop};
use crate::results::journal::span::Span;
use crate::run::FaultCode;

pub struct Part<'w> {
    pub phase: Phase,
    pub queue: Queue<'w>,
    pub lease: Lease,
    pub memory: Memory,
    pub servers: Vec<Server>,
    pub worker: Option<Worker>,
    pub profile: Profile,
    /// A crash, a hang or an isolated test has left the running servers unfit for the next worker.
    pub tainted: bool,
    /// Workers in a row that died before they ran a test.
    pub failed_starts: u32,
    /// Something would not start here, so the part takes no work from healthier ones.
    pub troubled: bool,
    /// The next job is a retry that may not start yet.
    pub resting_until: Option<Duration>,
    /// Tests that failed in a way that allows no retry, so their ties get none either.
    pub beyond_retry: BTreeSet<TestIx>,
    /// The benchmarks that have given a sample.
    pub sampled: BTreeSet<TestIx>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Unstarted,
    Active,
    /// It has no work and holds no GPU, but may yet fill GPUs that others leave idle.
    Spare,
    Finished,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lease {
    None,
    Asked(NeedIx),
    Held(NeedIx),
}

/// Whether the GPU memory of the lease's earlier workers and servers is free for the next.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Back,
    Unchecked,
    /// `is_stale` says that another tree has ended since the check began.
    Checking {
        is_stale: bool,
    },
    /// The lease is of no more use.
    Stuck,
}

#[derive(Clone, Default)]
pub struct Server {
    pub state: ServerState,
    /// Deaths since a test last used it.
    pub deaths: u32,
}

#[derive(Clone, Default, PartialEq)]
pub enum ServerState {
    #[default]
    Down,
    /// It could not start, perhaps because its port was not free, which it will be at this moment.
    AwaitingPort(Duration),
    Starting(Watch),
    Up,
    /// Its tree is going. With a failure, that is reported once the log is whole.
    Ending(Option<ServerFailure>),
}

#[derive(Clone, PartialEq)]
pub enum ServerFailure {
    /// It ended before it was ready. Unless its port was the cause, it is unusable.
    DiedStarting(String),
    /// The tests that need it will not run.
    Unusable(String),
    /// It died while no test could be blamed.
    Unblamed(String),
}

pub struct Worker {
    pub suite: SuiteIx,
    pub state: WorkerState,
    /// `None` is all of its suite's. Plugins do not expect a session to gain files, so these never change.
    pub files: Option<BTreeSet<FileIx>>,
    /// Tests of those files that the runner did not find.
    pub missing: BTreeMap<TestIx, Attempt>,
    /// The only test that it may run next: pytest has kept its fixtures for that one.
    pub promised: Option<TestIx>,
    pub has_run: bool,
    /// It is broken in a way that a test has been blamed for, so its exit proves nothing more.
    pub poisoned: bool,
}

impl Worker {
    pub fn has_file(&self, file: FileIx) -> bool {
        self.files
            .as_ref()
            .is_none_or(|files| files.contains(&file))
    }
}

pub enum WorkerState {
    Loading {
        watch: Watch,
        importing: Option<String>,
    },
    Idle,
    Running(Running),
    Ending(Watch),
    Killed(Kill),
}

pub struct Running {
    pub job: Job,
    pub watch: Watch,
    /// One of its servers died meanwhile.
    pub doomed: Option<String>,
    /// It has failed, and the result is held for a moment in case a dying server is the cause.
    pub held: Option<Outcome>,
}

#[derive(Clone, Copy)]
pub enum Profile {
    Off,
    Starting(TestIx, Watch),
    Started(TestIx),
    /// Its test has begun.
    Recording,
    Stopping(Watch),
}

pub enum Kill {
    HungTest(Running),
    HungImport(Option<String>),
    HungExit,
    /// The run is stopping; this test, if any, was cut short.
    Stopped(Option<Running>),
}

/// The clock on something that may be slow or hang.
#[derive(Clone, Copy, PartialEq)]
pub struct Watch {
    pub since: Duration,
    pub deadline: Option<Duration>,
    pub remark_at: Option<Duration>,
}

impl Watch {
    pub fn due(&self) -> Option<Duration> {
        self.deadline.into_iter().chain(self.remark_at).min()
    }

    pub fn expired(&self, now: Duration) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }
}

impl<'w> Part<'w> {
    pub fn new(work: &'w Work, jobs: &[Job]) -> Self {
        Self {
            phase: Phase::Unstarted,
            queue: Queue::new(work, jobs),
            lease: Lease::None,
            memory: Memory::Back,
            servers: vec![Server::default(); work.servers.len()],
            worker: None,
            profile: Profile::Off,
            tainted: false,
            failed_starts: 0,
            troubled: false,
            resting_until: None,
            beyond_retry: BTreeSet::new(),
            sampled: BTreeSet::new(),
        }
    }

    pub fn running(&self) -> Option<&Running> {
        match &self.worker.as_ref()?.state {
            WorkerState::Running(running) => Some(running),
            _ => None,
        }
    }

    /// The next moment at which something happens with no event.
    pub fn due(&self) -> Option<Duration> {
        let own = match self.worker.as_ref().map(|worker| &worker.state) {
            Some(WorkerState::Loading { watch, .. } | WorkerState::Ending(watch)) => watch.due(),
            Some(WorkerState::Running(running)) => running.watch.due(),
            Some(WorkerState::Idle | WorkerState::Killed(_)) => None,
            None => self.resting_until,
        };
        let servers = self
            .servers
            .iter()
            .filter_map(|server| match &server.state {
                ServerState::Starting(watch) => watch.due(),
                ServerState::AwaitingPort(moment) => Some(*moment),
                _ => None,
            });
        let profile = match self.profile {
            Profile::Starting(_, watch) | Profile::Stopping(watch) => watch.due(),
            _ => None,
        };
        servers.chain(own).chain(profile).min()
    }
}

/// One part's share of a step: its state, and what all parts have in common.
pub struct Turn<'t, 'w> {
    pub work: &'w Work,
    pub index: PartIx,
    pub part: &'t mut Part<'w>,
    pub now: Duration,
    pub stop: &'t mut Option<Stop>,
    pub pace: &'t mut Pace,
    pub effects: &'t mut Vec<(PartIx, Effect)>,
}

impl Turn<'_, '_> {
    pub fn ask(&mut self, effect: Effect) {
        self.effects.push((self.index, effect));
    }

    pub fn record(&mut self, record: Record) {
        self.ask(Effect::Record(record));
    }

    pub fn fault(
        &mut self,
        code: FaultCode,
        severity: Severity,
        message: String,
        output: Option<Span>,
    ) {
        self.record(Record::Fault(Fault {
            output,
            ..Fault::new(code, severity, message)
        }));
    }

    pub fn watch(&self, limit: Option<Duration>) -> Watch {
        let after = |span: Option<Duration>| self.now.checked_add(span?);
        Watch {
            since: self.now,
            deadline: after(limit),
            remark_at: after(self.work.policy.slow),
        }
    }

    pub fn set_worker(&mut self, state: WorkerState) {
        if let Some(worker) = &mut self.part.worker {
            worker.state = state;
        }
    }

    /// Ends the queued jobs that `verdict` has an ending for, without running them.
    pub fn give_up(&mut self, verdict: impl Fn(TestIx) -> Option<Attempt>) -> usize {
        let jobs = self.part.queue.take(|_, job| verdict(job.test).is_some());
        for attempt in jobs.iter().filter_map(|job| verdict(job.test)) {
            if attempt.ending.is_red() {
                self.fail_fast();
            }
            self.record(Record::End(Box::new(attempt)));
        }
        jobs.len()
    }

    pub fn fail_fast(&mut self) {
        if self.work.policy.fail_fast {
            self.stop.get_or_insert(Stop::FailFast);
        }
    }
}

/// A span of time as messages give it.
pub fn spell(span: Duration) -> humantime::FormattedDuration {
    let millis = span.as_millis() as u64;
    humantime::format_duration(Duration::from_millis(if millis < 1000 {
        millis
    } else {
        millis / 1000 * 1000
    }))
}
