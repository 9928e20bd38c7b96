//! What the scheduler is given: tests, what each requires, and the rules of the run.

use std::time::Duration;

use crate::plan::format::Leniency;
use crate::plan::needs::Need;
use crate::results::journal::fault::Severity;
use crate::runners::test_id::TestId;

/// Indexes into the vectors of [`Work`].
pub type TestIx = usize;
pub type FileIx = usize;
pub type SuiteIx = usize;
pub type ServerIx = usize;
pub type NeedIx = usize;
pub type GroupIx = usize;
pub type PartIx = usize;
pub type TieIx = usize;

#[derive(Debug, Default)]
pub struct Work {
    pub tests: Vec<Test>,
    pub files: Vec<File>,
    pub suites: Vec<Suite>,
    pub servers: Vec<Server>,
    pub needs: Vec<Need>,
    /// The tests that must share a process, each group in its order.
    pub ties: Vec<Vec<TestIx>>,
    /// Seconds that a part pays to enter each group.
    pub setup: Vec<f64>,
    pub parts: Vec<Part>,
    pub policy: Policy,
}

#[derive(Debug)]
pub struct Test {
    pub id: TestId,
    pub file: FileIx,
    pub class: Option<GroupIx>,
    pub tie: Option<TieIx>,
    /// Its place in the runner's order, where tests share a process.
    pub position: Option<u32>,
    pub need: NeedIx,
    pub servers: Vec<ServerIx>,
    pub estimate_s: f64,
    pub guessed: bool,
    pub timeout: Option<Duration>,
    /// It gets a process and servers of its own, with any tests that it is tied to.
    pub isolated: bool,
    pub waiver: Option<Leniency>,
    /// Its servers' profilers are started before it, and stopped after it.
    pub profiled: bool,
}

#[derive(Debug)]
pub struct File {
    /// As its runner names it.
    pub name: String,
    pub suite: SuiteIx,
    pub group: GroupIx,
}

#[derive(Debug)]
pub struct Suite {
    pub name: String,
    pub unclean_exit: Severity,
    /// A worker knows only the files that it was started for.
    pub imports_own_files: bool,
}

#[derive(Debug)]
pub struct Server {
    pub name: String,
    pub ready_timeout: Duration,
    pub group: GroupIx,
}

#[derive(Debug)]
pub struct Part {
    pub name: String,
    pub jobs: Vec<Job>,
}

/// One attempt at a test, waiting in a part's queue.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub test: TestIx,
    /// How many attempts at this test have failed.
    pub failures: u32,
    /// How many samples this benchmark has given. Jobs of different rounds share no process.
    pub round: u32,
    pub not_before: Duration,
    /// Start a new worker here, which imports only these files, if any are given. So a past run is repeated.
    pub new_worker: Option<Vec<FileIx>>,
    /// Servers that must not carry their state over into that worker.
    pub fresh_servers: Vec<ServerIx>,
    /// Stay in the worker of the job before, even where a server starts or is done with between the two.
    pub joined: bool,
}

#[derive(Debug, Default)]
pub struct Policy {
    /// How many parts run at once.
    pub jobs: usize,
    /// How many GPUs the parts have between them.
    pub gpus: u32,
    /// The most GPUs that one part can have.
    pub largest_lease: u32,
    /// The driver can say whether the GPU memory of a worker or server that has ended is back.
    pub awaits_memory: bool,
    pub steal: bool,
    pub fail_fast: bool,
    pub retries: u32,
    pub retry_delay: Duration,
    pub slow: Option<Duration>,
    pub import_timeout: Option<Duration>,
    /// How long a worker may take to end, and a test to notice that its server is gone.
    pub patience: Option<Duration>,
    pub global_deadline: Option<Duration>,
}

impl Job {
    pub fn new(test: TestIx) -> Self {
        Self {
            test,
            failures: 0,
            round: 0,
            not_before: Duration::ZERO,
            new_worker: None,
            fresh_servers: Vec::new(),
            joined: false,
        }
    }
}

impl Work {
    pub fn suite_of(&self, test: TestIx) -> SuiteIx {
        self.files[self.tests[test].file].suite
    }

    /// Retries and isolated tests share their process with no other test, but for those that they are tied to.
    pub fn runs_alone(&self, job: &Job) -> bool {
        job.failures > 0 || self.tests[job.test].isolated
    }

    pub fn are_tied(&self, a: TestIx, b: TestIx) -> bool {
        self.tests[a].tie.is_some() && self.tests[a].tie == self.tests[b].tie
    }

    /// The test and those that it is tied to, in their order.
    pub fn tied_tests(&self, test: TestIx) -> Vec<TestIx> {
        self.tests[test]
            .tie
            .map_or_else(|| vec![test], |tie| self.ties[tie].clone())
    }

    /// Whether the runner itself would run `next` after `test`. A hook may have put a destructive test last.
    pub fn is_in_order(&self, test: TestIx, next: TestIx) -> bool {
        self.tests[test].position <= self.tests[next].position
    }

    /// Whether one process can run both, servers aside.
    pub fn alike(&self, a: TestIx, b: TestIx) -> bool {
        self.suite_of(a) == self.suite_of(b) && self.tests[a].need == self.tests[b].need
    }

    pub fn groups_of(&self, test: TestIx) -> impl Iterator<Item = GroupIx> + '_ {
        let test = &self.tests[test];
        let servers = test
            .servers
            .iter()
            .map(|&server| self.servers[server].group);
        [self.files[test.file].group]
            .into_iter()
            .chain(test.class)
            .chain(servers)
    }
}
