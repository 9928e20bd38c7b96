//! The messages between ci-run and the processes of a suite.
//!
//! Each process has a socket of its own, which carries one JSON object per line. ci-run sends
//! [`Order`]s, and the process sends [`Reply`]s. A worker's conversation goes like this, where the
//! replies in brackets are optional and may repeat:
//!
//! ```text
//! ci-run          worker
//! Start      ->
//!            <-   [Importing] [NotCollected]
//!            <-   Collected                      or Misconfigured, and then it exits
//! Select     ->
//!            <-   Ready
//! Run        ->                                  once for each test
//!            <-   [Waiting, Began] [Profiled]
//!            <-   Done
//! Finish     ->                                  the worker exits
//! ```
//!
//! A *lister*, which only collects, stops at `Collected`.
//! A controller receives `Start`, and after all
//! workers have exited, `EndSession`, which it answers with `SessionEnded`.
//!
//! Ids, files and paths are the runner's own, without the suite's prefix. A worker flushes its
//! output before each reply and then waits for an order, so everything in its output pipe by then
//! belongs to what it just did.
//!
//! The Python worker uses the JSON names, which differ from the Rust names where `serde(rename)`
//! says so.

use super::ranks::{OnTimeout, RankSettings};
use crate::host::process::info::Process;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::ending::{Ending, Property};
use super::junit_case::JunitCase;
use super::profiler::Recording;
use crate::project::config::Bench;

/// The environment variable that holds the path of the socket. Unlike a file descriptor, a path
/// gets through any wrapper.
pub const ADDRESS_VARIABLE: &str = "CI_RUN_CONTROL";

/// The environment variable that holds the folder for the files that tests leave behind.
pub const ARTIFACTS_VARIABLE: &str = "CI_RUN_ARTIFACTS";

/// The environment variable that holds the range of ports that tests may use.
pub const PORTS_VARIABLE: &str = "CI_RUN_PORTS";

/// The environment variable that holds the index of the node on which a rank or a server runs.
pub const NODE_VARIABLE: &str = "CI_RUN_NODE";
/// A Python worker that gets this real-time signal prints the stacks of all its threads.
pub const STACK_SIGNAL: i32 = 44;

/// A message from ci-run to a process of a suite.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub enum Order {
    /// Always the first order. A lister or a worker answers with `Collected`.
    Start(Box<Start>),
    /// Tells a worker which of its collected tests the run wants. Answered by `Ready`.
    Select(Select),
    /// Answered by `Done`. `next` is the test that this worker runs afterwards, if any.
    Run { test: String, next: Option<String> },
    /// Gives a controller the results, once all workers have exited, so that it can run the
    /// session's final hooks and write its reports. Answered by `SessionEnded`.
    #[serde(rename = "conclude")]
    EndSession(SessionResults),
    /// Makes a relay show what its hung ranks are doing, end them and exit. Only a relay gets this,
    /// because ci-run cannot reach the processes on other nodes itself.
    Diagnose {
        reason: String,
        on_timeout: OnTimeout,
    },
    /// Tells the process to exit, with code 0 unless something goes wrong on the way out.
    Finish,
}

/// Everything that a process must know before it collects.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Start {
    pub role: Role,
    /// Where to look for tests. If this is empty, the runner looks where it does by default.
    pub paths: Vec<String>,
    /// The only files and folders to import. `None` allows all that the runner finds.
    pub files: Option<Vec<String>>,
    /// Files and folders not to import, such as those whose import killed an earlier process.
    pub exclude: Vec<String>,
    /// The filter expressions to evaluate. `Collected` reports which tests match each.
    pub filters: Vec<Filter>,
    /// The suite's `args`, for workers that start the runner themselves.
    pub args: Vec<String>,
    /// The suite's `wrapper`, for workers that start a process for each test. It goes in front of
    /// each test's command.
    pub wrapper: Vec<String>,
    /// A folder that the suite's lister and all its workers share. It lasts for the run.
    #[serde(rename = "shared")]
    pub shared_folder: PathBuf,
    /// The absolute path of a folder for this process alone, which creates it if it needs it.
    pub folder: PathBuf,
    /// An absolute path without symbolic links.
    pub project_root: PathBuf,
    /// How many parts the plan has.
    pub part_count: usize,
    /// An id that is the same in all processes of a run.
    pub run_id: String,
    /// Whether the worker has the user's terminal.
    pub interactive: bool,
    /// Set only for a bench suite.
    pub bench: Option<Box<BenchSettings>>,
    /// The commands of a command suite, by name.
    pub commands: IndexMap<String, CommandSettings>,
    /// The secrets to mask in files that the process writes itself.
    pub secrets: Vec<String>,
    /// Set only for a relay, which stands for all ranks of a worker.
    pub ranks: Option<Box<RankSettings>>,
    /// Set only for a worker that is one of a relay's ranks.
    pub rank: Option<usize>,
}

/// What a process of a suite is started for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Role {
    /// Collects tests, and runs none.
    #[default]
    Lister,
    /// Collects tests, and then runs those that it is ordered to.
    Worker {
        part: usize,
        /// The socket of the suite's controller, if its runner has one.
        controller: Option<PathBuf>,
        /// Whether the worker runs in a network namespace of its own.
        own_network: bool,
    },
    /// Runs no test, but does what must happen only once in a session, as xdist's controller does.
    Controller(ControllerSettings),
}

/// Tells a controller which of the once-per-session jobs are its to do.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ControllerSettings {
    /// How many parts will run under this controller. It is 0 if they have run already.
    pub live_parts: usize,
    /// Whether to write the project's own reports, such as its `--junitxml` and its coverage.
    pub writes_reports: bool,
    /// Whether to empty the folders that the project's options say to empty. This is set only if
    /// they cannot hold any results of this run yet.
    pub clears_folders: bool,
}

/// How the tests that a worker has collected map to the plan. The numbers are indexes into
/// `Collected::tests`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Select {
    /// The tests that this run does not want.
    pub unwanted: Vec<usize>,
    /// The tests whose id differs at each import, each with the name that the plan has for it.
    pub renamed: Vec<(usize, String)>,
}

/// The results of a suite's tests, as its controller needs them to end the session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SessionResults {
    /// The folders in which workers have saved their reports, oldest first.
    pub folders: Vec<PathBuf>,
    /// For each red test, the reason why it is red.
    pub red: BTreeMap<String, String>,
    /// The tests whose failure a waiver allows.
    #[serde(rename = "excused")]
    pub waived: Vec<String>,
    /// Whether these are the results of the whole selection. Only then can totals such as coverage
    /// be judged.
    #[serde(rename = "is_whole")]
    pub is_whole_selection: bool,
    /// Whether some of the suite's tests were never collected or run. Plugins must then not take
    /// anything, such as a snapshot, for unused.
    pub lacks_results: bool,
}

/// The settings that only the worker of a bench suite needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BenchSettings {
    /// The suite's `bench` section. Its `profiler` is set only in a run that profiles.
    pub commands: Bench,
    pub project_root: PathBuf,
    /// The values of the placeholders that all suites have, such as `{part}`.
    pub placeholders: BTreeMap<String, String>,
}

/// One of a suite's `commands`, with its placeholders filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandSettings {
    pub run: Vec<String>,
    /// The variables to add to the worker's own. If a name comes twice, the later value wins.
    pub env: Vec<(OsString, OsString)>,
    /// An absolute path.
    pub working_dir: PathBuf,
    /// The path or pattern of the command's JUnit files, from `working_dir`.
    pub junit: Option<String>,
}

/// An expression that selects tests, and that only a runner can evaluate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", content = "expression", rename_all = "snake_case")]
pub enum Filter {
    /// pytest's `-k`.
    Keyword(String),
    /// pytest's `-m`.
    Marker(String),
    /// nextest's `-E`.
    Filterset(String),
}

/// A message from a process of a suite to ci-run.
///
/// A `node` is the path of a file or folder that is being collected, as in pytest's collection
/// tree. The empty path stands for the whole suite.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    /// Sent before each import, so that a hang or a crash can be blamed on that file. `None` means
    /// that the import is over.
    Importing { node: Option<String> },
    /// A file or folder yields no tests, because it failed to load or skipped itself. The details
    /// of a failure have just been printed.
    #[serde(rename = "unusable")]
    NotCollected {
        node: String,
        skipped: bool,
        reason: String,
    },
    /// The suite cannot work as configured, for instance because of an unknown option or a missing
    /// tool. The process exits after this reply.
    Misconfigured { reason: String },
    /// Answers `Start`.
    Collected(Collected),
    /// Answers `Select`.
    Ready(Ready),
    /// The test that was ordered cannot begin yet. Its timeout is paused until `Began`.
    Waiting {
        /// Completes the phrase "waiting for ...".
        reason: String,
    },
    /// Follows `Waiting`. The test's timeout counts from here.
    Began,
    /// A rank's test has failed, and its teardown is still to come. That may wait for other ranks.
    Failing { reason: Option<String> },
    /// A relay is about to exit, because one of its ranks has ended outside any test.
    GivingUp { reason: String },
    /// A relay has killed these processes, which a rank, or else the wrapper, had left running.
    Leaked {
        rank: Option<usize>,
        processes: Vec<Process>,
    },
    /// Answers `Run`.
    Done(Done),
    /// Sent before `Done` by a worker that has profiled a server of its own.
    Profiled(Recording),
    /// Answers `EndSession`, with everything that is wrong apart from the red tests.
    #[serde(rename = "concluded")]
    SessionEnded { problems: Vec<Problem> },
}

impl Reply {
    /// All free text in the reply, which may quote anything that a test had at hand, including
    /// secrets. The names of tests and files are left out.
    pub fn messages_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::NotCollected { reason, .. }
            | Self::Misconfigured { reason }
            | Self::GivingUp { reason }
            | Self::Waiting { reason } => vec![reason],
            Self::Failing { reason } => reason.iter_mut().collect(),
            Self::SessionEnded { problems } => problems
                .iter_mut()
                .map(|problem| &mut problem.message)
                .collect(),
            Self::Done(done) => done.messages_mut(),
            Self::Importing { .. }
            | Self::Collected(_)
            | Self::Ready(_)
            | Self::Began
            | Self::Leaked { .. }
            | Self::Profiled(_) => Vec::new(),
        }
    }
}

/// The indexes of the collected tests that match a filter, in rising order, or the reason why the
/// filter's expression is invalid.
pub type FilterMatches = Result<Vec<usize>, String>;

/// The tests that a process has found. Other fields refer to a test by its index in `tests`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Collected {
    /// The tests' names, in the order in which they were collected.
    pub tests: Vec<String>,
    /// One result for each of `Start::filters`.
    #[serde(rename = "kept")]
    pub filter_matches: Vec<FilterMatches>,
    /// Tests that exist, but that the suite's own options leave out.
    pub deselected: Vec<String>,
    /// How many seconds each file took to import.
    #[serde(rename = "imports")]
    pub import_seconds: BTreeMap<String, f64>,
    /// Groups of tests that must run in one process. The groups may overlap.
    pub ties: Vec<Vec<usize>>,
    /// Tests that are left out when deciding whether a run has no test at all, such as Rust's
    /// `#[ignore]` tests.
    #[serde(default)]
    pub ignored: Vec<usize>,
}

/// What a worker reports about itself when it is ready for its first test.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ready {
    /// Whether the worker saves its reports in its folder, for a controller to read.
    pub recording: bool,
    /// The project's checks that judge all results together, such as "coverage floor".
    #[serde(rename = "gates")]
    pub session_checks: Vec<String>,
}

/// Something that is wrong with a session as a whole, and not with one test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    pub code: ProblemCode,
    pub message: String,
    pub is_warning: bool,
}

/// The kind of a [`Problem`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemCode {
    /// A hook or plugin failed the session.
    Session,
    /// Coverage is below the project's floor.
    Coverage,
}

/// The result of one attempt at a test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    pub ending: Ending,
    /// Why the test ended as it did, in one line. Details belong in the output.
    pub reason: Option<String>,
    pub duration_s: f64,
    /// How much of `duration_s` went into fixtures that other tests share.
    #[serde(default)]
    pub shared_s: SharedFixtureSeconds,
    /// Whether this worker must not run another test, for instance because this test left
    /// processes running.
    #[serde(default, rename = "spent")]
    pub needs_new_worker: bool,
    /// Whether the user quit the debugger, which stops the run.
    #[serde(default)]
    pub quit: bool,
    /// The JUnit properties that the test recorded about itself.
    #[serde(default)]
    pub properties: Vec<Property>,
    /// The JUnit properties that the test recorded about its suite.
    #[serde(default)]
    pub suite_properties: Vec<Property>,
    /// The cases in the JUnit files that the test wrote.
    #[serde(default)]
    pub cases: Vec<JunitCase>,
    /// The failures of fixtures that several tests share, and that were torn down after this test.
    #[serde(default)]
    pub shared_failures: Vec<String>,
    /// Why a hook has asked the runner to stop its session and fail it.
    #[serde(default)]
    pub stop_reason: Option<String>,
    /// Whether the test failed because a server that the worker owns has died.
    #[serde(default)]
    pub server_died: bool,
}

impl Done {
    pub fn new(ending: Ending, reason: Option<String>, duration_s: f64) -> Self {
        Self {
            ending,
            reason,
            duration_s,
            shared_s: SharedFixtureSeconds::default(),
            needs_new_worker: false,
            quit: false,
            properties: Vec::new(),
            suite_properties: Vec::new(),
            cases: Vec::new(),
            shared_failures: Vec::new(),
            stop_reason: None,
            server_died: false,
        }
    }

    /// The result of a test that could not be started.
    pub fn not_run(reason: String) -> Self {
        Self::new(Ending::NotRun, Some(reason), 0.0)
    }

    fn messages_mut(&mut self) -> Vec<&mut String> {
        let properties = self.properties.iter_mut().chain(&mut self.suite_properties);
        let property_values = properties.map(|(_name, value)| value);
        self.reason
            .iter_mut()
            .chain(&mut self.stop_reason)
            .chain(&mut self.shared_failures)
            .chain(property_values)
            .chain(self.cases.iter_mut().flat_map(JunitCase::texts_mut))
            .collect()
    }
}

/// The seconds that a test spent on shared fixtures, by the group of tests that shares them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedFixtureSeconds {
    pub class: f64,
    pub file: f64,
    pub worker: f64,
}
