//! The states of one part, and of its servers and worker.

use std::collections::BTreeMap;
use std::time::Duration;

use index_vec::{IndexVec, index_vec};

use super::timer::Timer;
use crate::plan::requirement::ServerIndex;
use crate::results::journal::record::Attempt;
use crate::run::schedule::events::TestResult;
use crate::run::schedule::indexes::{SuiteIndex, TestIndex};
use crate::run::schedule::status::{Activity, LeaseState, PartStatus};
use crate::run::schedule::workload::{QueuedTest, WorkerFiles, Workload};

/// How many times in a row a worker or a server may die before it has served a test.
pub const MAX_STARTS: u32 = 3;

/// All that the scheduler remembers about a part, apart from its queue.
pub struct PartState {
    pub phase: Phase,
    pub lease: LeaseState,
    pub memory: MemoryState,
    pub servers: IndexVec<ServerIndex, Server>,
    pub worker: Option<Worker>,
    pub profile: ProfileState,
    /// A crash, a hang or an isolated test has left the running servers unfit for the next worker.
    pub servers_need_restart: bool,
    /// This part could not get a lease, a server or a worker, so it must not take tests from parts
    /// that may be able to run them.
    pub must_not_take_over: bool,
    /// How many workers in a row have died before they ran a test.
    pub failed_worker_starts: u32,
    /// The next test is a retry, which must wait until this time.
    pub retry_at: Option<Duration>,
}

/// Where a part is in its life.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Unstarted,
    Active,
    /// The part has no tests and no lease, but may yet fill GPUs that other parts leave idle.
    Spare,
    Finished,
}

/// Whether the GPU memory of the lease's earlier workers and servers is free for the next.
#[derive(Clone, Copy, PartialEq)]
pub enum MemoryState {
    Free,
    /// A process tree has gone since the last check.
    Unchecked,
    Checking {
        /// Another process tree has gone since this check began.
        is_stale: bool,
    },
    /// The memory will not be freed, so the lease is of no more use.
    Stuck,
}

/// One part's instance of a server.
#[derive(Clone, Default)]
pub struct Server {
    pub state: ServerState,
    /// How often the server has died since a test that uses it last started.
    pub deaths: u32,
}

#[derive(Clone, Default, PartialEq)]
pub enum ServerState {
    #[default]
    Down,
    /// The server failed to start, perhaps because its port was in `TIME_WAIT`.
    AwaitingPort {
        until: Duration,
    },
    Starting(Timer),
    Up,
    /// The server's processes are exiting. A failure is reported only when they have all gone, so
    /// that the fault can point to the whole log.
    Stopping(Option<ServerFailure>),
}

/// What went wrong with a server, with the message for the fault.
#[derive(Clone, PartialEq)]
pub enum ServerFailure {
    /// The server died before it was ready. It is unusable, unless its port may have been the
    /// cause.
    DiedStarting(String),
    /// The tests that need the server will not run.
    Unusable(String),
    /// The server died while no test used it. It is started again if a test needs it.
    DiedUnused(String),
}

/// A part's current worker.
pub struct Worker {
    pub suite: SuiteIndex,
    pub state: WorkerState,
    /// These never change, because pytest plugins do not expect a session to gain files.
    pub files: WorkerFiles,
    /// The planned tests that the runner did not find, each with the attempt to record for it.
    pub missing: BTreeMap<TestIndex, Attempt>,
    /// The only test that the worker may run next, because pytest has kept fixtures for that test.
    pub announced_next: Option<TestIndex>,
    pub has_run_a_test: bool,
    /// A test broke the worker and is red for it, so an unclean exit is no further fault.
    pub broken_by_red_test: bool,
}

pub enum WorkerState {
    /// The worker is starting, and collecting its tests.
    Loading {
        timer: Timer,
        /// The file or folder that is being imported. "" stands for the suite as a whole.
        importing: Option<String>,
    },
    Idle,
    Running(RunningTest),
    /// The worker has been asked to finish.
    Exiting(Timer),
    /// The worker is being killed, and has not gone yet.
    Killed(KillReason),
}

/// An attempt that has started, and whose end has not been recorded.
pub struct RunningTest {
    pub queued: QueuedTest,
    pub timer: Timer,
    /// One of the test's servers has died, so the test will fail with this reason.
    pub server_died: Option<String>,
    /// The test has ended, but its result is held back in case a dying server was the cause.
    pub held_result: Option<TestResult>,
}

pub enum KillReason {
    HungTest(RunningTest),
    /// With what the worker was importing.
    HungImport(Option<String>),
    HungExit,
    /// With the test that the stop cut short, if any.
    RunStopped(Option<RunningTest>),
}

/// What the profilers of a part's servers are doing.
#[derive(Clone, Copy)]
pub enum ProfileState {
    Off,
    Starting(TestIndex, Timer),
    /// The profilers are on, and their test has not begun.
    Started(TestIndex),
    /// The profilers are on, and their test has begun.
    Recording,
    Stopping(Timer),
}

impl Worker {
    /// Moves the state out, for a transition that keeps some of it. The worker is left `Idle`.
    pub fn take_state(&mut self) -> WorkerState {
        std::mem::replace(&mut self.state, WorkerState::Idle)
    }

    fn activity(&self) -> Activity<'_> {
        match &self.state {
            WorkerState::Idle => Activity::WorkerIdle {
                announced_next: self.announced_next,
                files: &self.files,
            },
            WorkerState::Running(running) => Activity::Running {
                test: running.queued.test,
                since: running.timer.started_at,
            },
            _ => Activity::WorkerBusy,
        }
    }
}

impl PartState {
    pub fn new(workload: &Workload) -> Self {
        Self {
            phase: Phase::Unstarted,
            lease: LeaseState::None,
            memory: MemoryState::Free,
            servers: index_vec![Server::default(); workload.servers.len()],
            worker: None,
            profile: ProfileState::Off,
            servers_need_restart: false,
            must_not_take_over: false,
            failed_worker_starts: 0,
            retry_at: None,
        }
    }

    pub fn worker_state(&self) -> Option<&WorkerState> {
        self.worker.as_ref().map(|worker| &worker.state)
    }

    pub fn worker_state_mut(&mut self) -> Option<&mut WorkerState> {
        self.worker.as_mut().map(|worker| &mut worker.state)
    }

    pub fn running_test_mut(&mut self) -> Option<&mut RunningTest> {
        match self.worker_state_mut()? {
            WorkerState::Running(running) => Some(running),
            _ => None,
        }
    }

    /// The next time at which something happens to the part without an event.
    pub fn wake_at(&self) -> Option<Duration> {
        let for_worker = match self.worker_state() {
            Some(WorkerState::Loading { timer, .. } | WorkerState::Exiting(timer)) => {
                timer.wake_at()
            }
            Some(WorkerState::Running(running)) => running.timer.wake_at(),
            Some(WorkerState::Idle | WorkerState::Killed(_)) => None,
            None => self.retry_at,
        };
        let for_profilers = match self.profile {
            ProfileState::Starting(_, timer) | ProfileState::Stopping(timer) => timer.wake_at(),
            _ => None,
        };
        let for_servers = self.servers.iter().filter_map(Server::wake_at);
        for_servers.chain(for_worker).chain(for_profilers).min()
    }

    pub fn status(&self) -> PartStatus<'_> {
        let activity = match self.phase {
            Phase::Unstarted => Activity::Unstarted,
            Phase::Active => match &self.worker {
                Some(worker) => worker.activity(),
                None => Activity::BetweenWorkers,
            },
            Phase::Spare => Activity::Spare,
            Phase::Finished => Activity::Finished,
        };
        let servers_up = self
            .servers
            .indices()
            .filter(|&server| self.servers[server].state == ServerState::Up);
        PartStatus {
            activity,
            lease: self.lease,
            servers_up: servers_up.collect(),
            servers_need_restart: self.servers_need_restart,
            must_not_take_over: self.must_not_take_over,
            claimed_count: 0,
        }
    }
}

impl Server {
    fn wake_at(&self) -> Option<Duration> {
        match &self.state {
            ServerState::Starting(timer) => timer.wake_at(),
            ServerState::AwaitingPort { until } => Some(*until),
            _ => None,
        }
    }
}
