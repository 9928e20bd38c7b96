//! What the scheduler hears, and what it asks for.

use std::collections::BTreeMap;
use std::time::Duration;

use super::work::{FileIx, NeedIx, PartIx, ServerIx, SuiteIx, TestIx};
use crate::results::journal::record::{Attempt, Record, Stop};
use crate::results::journal::span::Span;

#[derive(Debug)]
pub enum Event {
    /// Time has passed. Also the first event of a run.
    Tick,
    Stop(Stop),
    Part(PartIx, PartEvent),
}

#[derive(Debug)]
pub enum PartEvent {
    Granted,
    /// This machine can never meet the need.
    Refused(String),
    ServerReady(ServerIx),
    /// Its first process ended unasked, in this way. `ServerGone` follows.
    ServerDied(ServerIx, String),
    ServerGone {
        server: ServerIx,
        log: Option<Span>,
        /// As it started, closed connections still kept its port from a server that does not set `SO_REUSEADDR`.
        port_lingered: bool,
    },
    /// The answer to `AwaitMemory`. If the memory is not back, it will not come.
    MemoryChecked {
        is_back: bool,
    },
    Importing(Option<String>),
    /// The worker is ready for its first test.
    Loaded {
        /// How long it took to start and collect.
        took: Duration,
        /// The tests that it cannot run, each with its ending.
        missing: BTreeMap<TestIx, Attempt>,
    },
    /// The worker holds the ordered test back, which must not use up the test's timeout.
    TestWaits,
    TestBegan,
    TestEnded(Outcome),
    ProfilersAnswered,
    /// Its first process has ended. `WorkerGone` follows once what it left behind has too.
    WorkerDied,
    WorkerGone(Departure),
}

#[derive(Debug)]
pub struct Outcome {
    pub attempt: Attempt,
    /// The process must run no other test.
    pub spent: bool,
    /// `retries.only_on` allows another attempt.
    pub retryable: bool,
    /// One of its servers is dying, and `ServerDied` will say how.
    pub server_is_dying: bool,
}

/// The worker's whole tree is gone.
#[derive(Debug)]
pub struct Departure {
    pub clean: bool,
    /// Such as "was killed by SIGSEGV".
    pub how: String,
    /// What it printed since its last reply.
    pub output: Option<Span>,
    pub retryable: bool,
}

/// `Start` and `Stop` are answered by `ProfilersAnswered`, unless `Abandon` comes first.
#[derive(Debug, PartialEq)]
pub enum ProfileStep {
    Start(TestIx),
    Stop,
    Abandon,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Answered by `Granted` or `Refused`, unless `Release` comes first.
    Acquire(NeedIx),
    Release,
    /// Answered by `MemoryChecked`, unless `Release` comes first.
    AwaitMemory(NeedIx),
    StartServer(ServerIx),
    StopServer(ServerIx),
    StartWorker {
        suite: SuiteIx,
        need: NeedIx,
        /// `None` is all of the suite's.
        files: Option<Vec<FileIx>>,
    },
    Run {
        test: TestIx,
        next: Option<TestIx>,
    },
    Profile(ProfileStep),
    FinishWorker,
    /// With `hung`, say so in its output and take its stacks first.
    KillWorker {
        hung: Option<String>,
    },
    Record(Record),
    /// For the console alone.
    Notice(String),
}
