//! The scheduler's input: the tests, what each requires, and the rules of the run.

use crate::results::shared::rules::units::{UnitIndex, Units};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use index_vec::IndexVec;

use super::indexes::{
    FileIndex, GroupIndex, NeedIndex, PartIndex, SuiteIndex, TestIndex, TieIndex,
};
use crate::plan::format::FailureWaiver;
use crate::plan::requirement::{ResourceNeeds, ServerIndex};
use crate::project::config::WorkerPer;
use crate::results::journal::fault::Severity;
use crate::runners::test_id::TestId;

/// Everything that the parts in this process are to run. Nothing in it changes during the run.
#[derive(Debug, Default)]
pub struct Workload {
    pub tests: IndexVec<TestIndex, Test>,
    pub files: IndexVec<FileIndex, File>,
    pub suites: IndexVec<SuiteIndex, Suite>,
    pub servers: IndexVec<ServerIndex, Server>,
    pub needs: IndexVec<NeedIndex, ResourceNeeds>,
    /// The tests of each tie, in the order in which they must run in one process.
    pub ties: IndexVec<TieIndex, Vec<TestIndex>>,
    /// The plan's estimate of the seconds that a part spends on setting up each group.
    pub setup_s: IndexVec<GroupIndex, f64>,
    pub parts: IndexVec<PartIndex, PlannedPart>,
    pub policy: Policy,
    /// Set for a job of a shared run. `tests` then has all tests of the plan, in the plan's order.
    pub sharing: Option<Sharing>,
}

/// The rules for a job of a shared run.
#[derive(Debug)]
pub struct Sharing {
    pub units: Arc<Units>,
    /// The number in the plan of the part on which the job starts.
    pub part: usize,
    /// Whether the job may run the tests of other parts.
    pub takes_over: bool,
    /// The most GPUs that a test may need for the job to take it.
    pub most_gpus: u32,
    /// When the job's time limit ends, counted from the start of the run.
    pub killed_at: Option<Duration>,
}

/// A planned test, and what it takes to run it.
#[derive(Debug)]
pub struct Test {
    pub id: TestId,
    pub file: FileIndex,
    pub class: Option<GroupIndex>,
    pub tie: Option<TieIndex>,
    /// The test's position in the runner's own order, for runners whose tests share a process.
    pub position: Option<u32>,
    pub need: NeedIndex,
    pub servers: Vec<ServerIndex>,
    pub estimate_s: f64,
    /// The estimate is a guess, because the test has no recorded duration.
    pub estimate_is_guess: bool,
    pub timeout: Option<Duration>,
    /// The test gets a new worker and new servers, which it shares only with its tie.
    pub isolated: bool,
    pub waiver: Option<FailureWaiver>,
    /// The profilers of the test's servers are started before it, and stopped after it.
    pub profiled: bool,
}

/// A file that has planned tests, or that a worker must import to repeat an earlier run.
#[derive(Debug)]
pub struct File {
    /// The name that the runner uses, without the suite's prefix.
    pub name: String,
    pub suite: SuiteIndex,
    pub group: GroupIndex,
}

/// The settings of a suite that bear on scheduling.
#[derive(Debug)]
pub struct Suite {
    pub name: String,
    /// The severity of the fault when a worker crashes or hangs after its last test.
    pub unclean_exit: Severity,
    /// A worker imports only the files that it is started for, and not the whole suite.
    pub imports_own_files: bool,
    pub worker_per: Option<WorkerPer>,
}

/// The settings of a server that bear on scheduling.
#[derive(Debug)]
pub struct Server {
    pub name: String,
    pub ready_timeout: Duration,
    pub group: GroupIndex,
}

/// A part, with the queue that it starts with.
#[derive(Debug)]
pub struct PlannedPart {
    pub name: String,
    pub queue: Vec<QueuedTest>,
}

/// One attempt at a test, waiting in a part's queue.
#[derive(Clone, Debug, PartialEq)]
pub struct QueuedTest {
    pub test: TestIndex,
    /// How many attempts at this test have failed.
    pub failures: u32,
    /// How many samples this benchmark has given. Tests of different rounds share no process.
    pub round: u32,
    /// A retry must not start before this time.
    pub not_before: Duration,
    /// Start a new worker for this test. If any files are given, the worker imports only those and
    /// the files of its tests. This field and the two below serve to repeat an earlier run.
    pub new_worker: Option<Vec<FileIndex>>,
    /// Servers that are restarted for that new worker, so that they carry no state over.
    pub fresh_servers: Vec<ServerIndex>,
    /// Stay in the previous test's worker, even if a server starts or falls out of use in between.
    pub keeps_worker: bool,
}

/// The files whose tests a worker can run.
#[derive(Clone, Debug, PartialEq)]
pub enum WorkerFiles {
    WholeSuite,
    Only(BTreeSet<FileIndex>),
}

/// The rules of the run. A time limit of `None` means that there is no limit.
#[derive(Debug, Default)]
pub struct Policy {
    /// How many parts run at once: `--jobs`.
    pub max_active_parts: usize,
    /// How many GPUs the parts have between them.
    pub gpus: u32,
    /// The most GPUs that one part can have.
    pub largest_lease: u32,
    /// The driver can tell whether the GPU memory of a worker or server has been freed.
    pub can_check_memory: bool,
    pub take_over: bool,
    pub fail_fast: bool,
    pub retries: u32,
    pub retry_delay: Duration,
    /// How often the console names something that is still running.
    pub slow_notice_interval: Option<Duration>,
    /// How long a worker may take to start, and then to import each file.
    pub import_timeout: Option<Duration>,
    /// How long a worker may take to exit after its last test.
    pub exit_timeout: Option<Duration>,
    /// How long a test may go on after one of its servers has died. It fails either way.
    pub timeout_after_server_death: Option<Duration>,
    /// When `global_timeout` stops the run.
    pub global_deadline: Option<Duration>,
}

impl QueuedTest {
    /// The first attempt at a test.
    pub fn new(test: TestIndex) -> Self {
        Self {
            test,
            failures: 0,
            round: 0,
            not_before: Duration::ZERO,
            new_worker: None,
            fresh_servers: Vec::new(),
            keeps_worker: false,
        }
    }
}

impl WorkerFiles {
    /// `file` must be a file of the worker's suite.
    pub fn contains(&self, file: FileIndex) -> bool {
        match self {
            Self::WholeSuite => true,
            Self::Only(files) => files.contains(&file),
        }
    }
}

impl Workload {
    pub fn suite_of(&self, test: TestIndex) -> SuiteIndex {
        self.files[self.tests[test].file].suite
    }

    /// The unit that must be claimed before the test runs, if the run is shared.
    pub fn unit_of(&self, test: TestIndex) -> Option<UnitIndex> {
        Some(self.sharing.as_ref()?.units.test(test.raw()).unit)
    }

    /// Retries and isolated tests share their process with no test outside their tie.
    pub fn runs_alone(&self, queued: &QueuedTest) -> bool {
        queued.failures > 0 || self.tests[queued.test].isolated
    }

    pub fn are_tied(&self, first: TestIndex, second: TestIndex) -> bool {
        let tie = self.tests[first].tie;
        tie.is_some() && tie == self.tests[second].tie
    }

    /// Whether the suite's `worker_per` keeps two of its tests out of one worker. A tie is never
    /// divided, and a tie across files has a worker to itself.
    pub fn worker_per_separates(&self, first: TestIndex, second: TestIndex) -> bool {
        match self.suites[self.suite_of(first)].worker_per {
            None => false,
            Some(_) if self.are_tied(first, second) => false,
            Some(WorkerPer::Test) => true,
            Some(WorkerPer::File) => {
                let file = self.tests[first].file;
                let tests = [self.tied_tests(first), self.tied_tests(second)].concat();
                tests.iter().any(|&test| self.tests[test].file != file)
            }
        }
    }

    /// The test and the tests that it is tied to, in their order.
    pub fn tied_tests(&self, test: TestIndex) -> Vec<TestIndex> {
        match self.tests[test].tie {
            Some(tie) => self.ties[tie].clone(),
            None => vec![test],
        }
    }

    /// Whether the runner itself would run `next` after `test`. A worker must keep to that order,
    /// because a hook may have put a destructive test last.
    pub fn is_in_order(&self, test: TestIndex, next: TestIndex) -> bool {
        self.tests[test].position <= self.tests[next].position
    }

    /// Tests that differ in suite or need can never run in the same worker.
    pub fn have_same_suite_and_need(&self, first: TestIndex, second: TestIndex) -> bool {
        self.suite_of(first) == self.suite_of(second)
            && self.tests[first].need == self.tests[second].need
    }

    /// The groups whose set-up the test depends on: its file, its class and its servers.
    pub fn groups_of(&self, test: TestIndex) -> impl Iterator<Item = GroupIndex> + '_ {
        let test = &self.tests[test];
        let server_groups = test
            .servers
            .iter()
            .map(|&server| self.servers[server].group);
        std::iter::once(self.files[test.file].group)
            .chain(test.class)
            .chain(server_groups)
    }
}
