//! The events that the scheduler receives, and the effects that it asks for.

use crate::results::shared::rules::prospects::{PartQueue, Prospects};
use crate::results::shared::rules::units::UnitIndex;
use std::collections::BTreeMap;
use std::time::Duration;

use super::indexes::{NeedIndex, PartIndex, SuiteIndex, TestIndex};
use super::workload::WorkerFiles;
use crate::plan::requirement::ServerIndex;
use crate::results::journal::record::{Attempt, Record, Stop};
use crate::results::journal::span::Span;

/// Something that has happened in the run.
#[derive(Debug)]
pub enum Event {
    /// Time has passed. This is also the first event of a run.
    Tick,
    Stop(Stop),
    Part(PartIndex, PartEvent),
    Shared(SharedEvent),
}

/// An answer or news from the store, for a job of a shared run.
#[derive(Debug)]
pub enum SharedEvent {
    /// Answers `Claim`.
    Granted(UnitIndex),
    /// Other jobs have taken these units. This also answers a `Claim` that came too late.
    Withdrawn(Vec<UnitIndex>),
    /// Answers `LookForWork`.
    Prospects(Prospects),
    /// Answers `Take`.
    Received(PartQueue),
    /// Answers `Take`, if another job has moved tests since the prospects were read.
    Outdated,
}

/// A request to the store, from a job of a shared run.
#[derive(Debug, PartialEq)]
pub enum StoreRequest {
    Claim(UnitIndex),
    LookForWork,
    Take(PartQueue),
}

/// Something that has happened to one part's lease, servers or worker.
#[derive(Debug)]
pub enum PartEvent {
    LeaseGranted,
    /// This machine can never meet the need, for the given reason.
    LeaseRefused(String),
    /// The answer to `AwaitMemory`. Memory that is not free by now will not become free.
    MemoryChecked {
        is_free: bool,
    },
    ServerReady(ServerIndex),
    /// The server's first process has exited. `ServerGone` follows.
    ServerDied {
        server: ServerIndex,
        /// Such as "was killed by SIGSEGV".
        how: String,
    },
    /// The server's whole process tree has gone.
    ServerGone {
        server: ServerIndex,
        log: Option<Span>,
        /// When the server started, its port had connections in `TIME_WAIT`. Those keep a server
        /// that does not set `SO_REUSEADDR` from binding the port.
        port_was_in_time_wait: bool,
    },
    /// The worker begins to import a file or folder, where "" stands for the suite as a whole.
    /// `None` says that the import is over.
    Importing(Option<String>),
    /// The worker is ready for its first test.
    WorkerReady {
        /// How long the worker took to start and collect.
        took: Duration,
        /// The planned tests that the worker cannot run, each with the attempt to record for it.
        missing: BTreeMap<TestIndex, Attempt>,
    },
    /// The worker cannot begin its test yet. The wait must not use up the test's timeout.
    TestWaiting,
    /// The wait that `TestWaiting` reported is over.
    TestBegan,
    TestEnded(Box<TestResult>),
    ProfilersAnswered,
    /// The worker's first process has exited. `WorkerGone` follows.
    WorkerDied,
    /// The worker's whole process tree has gone, with any processes that it leaked.
    WorkerGone(WorkerExit),
}

/// What a worker reported about one attempt, and what follows from it.
#[derive(Debug)]
pub struct TestResult {
    pub attempt: Attempt,
    /// The worker is unfit to run another test.
    pub needs_new_worker: bool,
    /// The patterns of `retries` allow another attempt.
    pub retryable: bool,
    /// One of the test's servers is exiting, so a `ServerDied` event is on its way.
    pub server_is_dying: bool,
}

/// How a worker ended.
#[derive(Debug)]
pub struct WorkerExit {
    /// The exit code was 0.
    pub is_clean: bool,
    /// Such as "was killed by SIGSEGV".
    pub how: String,
    /// What the worker printed since its last reply.
    pub output: Option<Span>,
    /// The patterns of `retries` allow another attempt at a test that the exit cut short.
    pub retryable: bool,
}

/// `Start` and `Stop` are answered by `ProfilersAnswered`, unless `Abandon` comes first.
#[derive(Debug, PartialEq)]
pub enum ProfileStep {
    Start(TestIndex),
    Stop,
    Abandon,
}

/// Something that the conductor is to do for one part.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Answered by `LeaseGranted` or `LeaseRefused`, unless `ReleaseLease` comes first.
    AcquireLease(NeedIndex),
    /// Gives up the lease, or the request for one.
    ReleaseLease,
    /// Answered by `MemoryChecked`, unless `ReleaseLease` comes first.
    AwaitMemory(NeedIndex),
    StartServer(ServerIndex),
    StopServer(ServerIndex),
    StartWorker {
        suite: SuiteIndex,
        need: NeedIndex,
        files: WorkerFiles,
    },
    RunTest {
        test: TestIndex,
        /// The test that the worker runs after this one. `None` makes this test its last.
        next: Option<TestIndex>,
    },
    Profile(ProfileStep),
    /// Asks the worker to end its session and exit.
    FinishWorker,
    KillWorker,
    /// Writes the message and the worker's stacks to the worker's output, and then kills it.
    KillHungWorker {
        message: String,
    },
    /// Appends a line to the part's journal.
    Record(Record),
    /// Shows a line on the console, and nowhere else.
    Notice(String),
    /// Answered by an `Event::Shared`.
    Store(StoreRequest),
}
