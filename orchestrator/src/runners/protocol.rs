//! What ci-run and a worker say to each other: one JSON object a line, on a socket of their own.
//!
//! Ids, files and paths are the runner's own, without the suite's prefix. A worker flushes its output before each
//! reply and then waits for an order, so everything in its output pipe by then belongs to what it just did.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ending::{Ending, Property};
use super::profiler::Recording;
use crate::project::config::Bench;

/// The variable that holds the path of the socket. An address gets through wrappers that pass no descriptor on.
pub const ADDRESS_VARIABLE: &str = "CI_RUN_CONTROL";

/// A Python worker that gets this real-time signal prints the stacks of all its threads.
pub const STACK_SIGNAL: i32 = 44;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub enum Order {
    /// Always first. A lister or a worker answers with `Collected`.
    Start(Box<Start>),
    /// Follows `Collected` in a worker. Answered by `Ready`.
    Select(Select),
    /// Answered by `Done`. `next` is the test that this worker runs after it, if any.
    Run { test: String, next: Option<String> },
    /// For a controller, once all workers have ended. Answered by `Concluded`.
    Conclude(Conclude),
    /// Exit, with status 0 unless something goes wrong on the way out.
    Finish,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Start {
    pub role: Role,
    /// Where to look for tests; none means the runner's default.
    pub paths: Vec<String>,
    /// Import only these files and folders; `None` is all that the runner finds.
    pub files: Option<Vec<String>>,
    /// Files and folders to leave alone, as where importing them killed an earlier try.
    pub exclude: Vec<String>,
    /// `Collected` says which tests each of these keeps.
    pub filters: Vec<Filter>,
    /// The suite's `args`, for workers that start the runner themselves.
    pub args: Vec<String>,
    /// Goes in front of each test's command, in workers that start a process for each test.
    pub wrapper: Vec<String>,
    /// A folder for this suite that lasts for the run and that its collection and all its workers share.
    pub shared: PathBuf,
    /// Absolute: for the files of this process alone, which makes the folder if it needs it.
    pub folder: PathBuf,
    /// Absolute, and without links.
    pub project_root: PathBuf,
    /// How many parts the plan has.
    pub part_count: usize,
    /// The same in all processes of a run.
    pub run_id: String,
    /// The worker has the caller's terminal.
    pub interactive: bool,
    pub bench: Option<Box<BenchSettings>>,
    /// The texts to mask in files that the process writes itself.
    pub secrets: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Role {
    /// Collects, and runs nothing.
    #[default]
    Lister,
    Worker {
        part: usize,
        /// The socket of the suite's controller, if its runner has one.
        controller: Option<PathBuf>,
        own_network: bool,
    },
    /// Stands for the whole session: it runs no test, and does what is done once.
    Controller(Duties),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Duties {
    /// How many parts run under this controller; none if they have run already.
    pub live_parts: usize,
    /// It writes the project's own reports, such as its `--junitxml` and its coverage.
    pub writes_reports: bool,
    /// It empties the folders that the project's options say to empty. No other results are in them yet.
    pub clears_folders: bool,
}

/// Places are indexes into `Collected::tests`.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Select {
    /// The places of the tests that this run does not want.
    pub unwanted: Vec<usize>,
    /// Tests whose id differs at each import, each with the name that the plan has for it.
    pub renamed: Vec<(usize, String)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Conclude {
    /// The folders of the workers that recorded their reports, oldest first.
    pub folders: Vec<PathBuf>,
    /// The red tests, each with why.
    pub red: BTreeMap<String, String>,
    /// The tests whose failure a waiver allows.
    pub excused: Vec<String>,
    /// These are the results of the whole selection, so totals such as coverage can be judged.
    pub is_whole: bool,
    /// No worker knew all of the suite's tests, so nothing may be taken for unused.
    pub lacks_results: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BenchSettings {
    /// Its `profiler` is set only in a run that profiles.
    pub commands: Bench,
    pub project_root: PathBuf,
    /// The values of the placeholders that all suites have, such as `{part}`.
    pub placeholders: BTreeMap<String, String>,
}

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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    /// Said before each import, so that a hang or a crash can be blamed on it; `None` once it is over.
    Importing {
        node: Option<String>,
    },
    /// This file or folder ("" is the whole suite) yields no tests. A failure's details were just printed.
    Unusable {
        node: String,
        skipped: bool,
        reason: String,
    },
    /// The suite cannot work as configured, such as with an unknown option or a missing tool. The worker then exits.
    Misconfigured {
        reason: String,
    },
    Collected(Collected),
    Ready(Ready),
    /// The test that was ordered cannot begin yet. Its timeout stands still until `Began`.
    Waiting {
        /// The words after "waiting for".
        reason: String,
    },
    /// Follows `Waiting`. The test's timeout counts from here.
    Began,
    Done(Done),
    /// Said before `Done`, by a worker that profiles a server of its own.
    Profiled(Recording),
    /// What is wrong with the session, apart from its red tests.
    Concluded {
        problems: Vec<Problem>,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Collected {
    /// In collected order.
    pub tests: Vec<String>,
    /// For each of `Start::filters`: indexes into `tests`, or why the expression is wrong.
    pub kept: Vec<Result<Vec<usize>, String>>,
    /// Tests that exist, but that the suite's own options leave out.
    pub deselected: Vec<String>,
    /// Seconds that each file took to import.
    pub imports: BTreeMap<String, f64>,
    /// Groups of indexes into `tests` that must share a process. They may overlap.
    pub ties: Vec<Vec<usize>>,
    /// Indexes into `tests` of those that do not count where the runner fails a run for having no test.
    #[serde(default)]
    pub ignored: Vec<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ready {
    /// It leaves its reports in its folder, for a controller.
    pub recording: bool,
    /// What in the project judges all results together, such as "coverage floor".
    pub gates: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    pub code: ProblemCode,
    pub message: String,
    pub is_warning: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemCode {
    /// A hook or plugin failed the session.
    Session,
    /// Coverage is below the project's floor.
    Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    pub ending: Ending,
    /// One line; details belong in the output.
    pub reason: Option<String>,
    pub duration_s: f64,
    /// Seconds of the duration that served the test's whole class, its file, or the whole worker.
    #[serde(default)]
    pub shared_s: Shared,
    /// The worker is unfit for another test, for instance because this one left processes running.
    #[serde(default)]
    pub spent: bool,
    /// The user quit the debugger, and with it the run.
    #[serde(default)]
    pub quit: bool,
    /// What the test recorded for JUnit, about itself and about its suite.
    #[serde(default)]
    pub properties: Vec<Property>,
    #[serde(default)]
    pub suite_properties: Vec<Property>,
    /// Fixtures that several tests share and that failed in teardown meanwhile.
    #[serde(default)]
    pub shared_failures: Vec<String>,
    /// Why a hook has asked the runner to end its session as failed.
    #[serde(default)]
    pub stop_reason: Option<String>,
    /// The test failed because a server that the worker owns has died.
    #[serde(default)]
    pub server_died: bool,
}

impl Reply {
    /// All its free text, which may quote anything that a test had at hand. Names of tests and files are left out.
    pub fn messages_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Unusable { reason, .. }
            | Self::Misconfigured { reason }
            | Self::Waiting { reason } => vec![reason],
            Self::Concluded { problems } => problems
                .iter_mut()
                .map(|problem| &mut problem.message)
                .collect(),
            Self::Done(done) => {
                let properties = done.properties.iter_mut().chain(&mut done.suite_properties);
                let reasons = done
                    .reason
                    .iter_mut()
                    .chain(&mut done.stop_reason)
                    .chain(&mut done.shared_failures);
                reasons
                    .chain(properties.map(|(_name, value)| value))
                    .collect()
            }
            Self::Importing { .. }
            | Self::Collected(_)
            | Self::Ready(_)
            | Self::Began
            | Self::Profiled(_) => Vec::new(),
        }
    }
}

impl Done {
    pub fn new(ending: Ending, reason: Option<String>, duration_s: f64) -> Self {
        Self {
            ending,
            reason,
            duration_s,
            shared_s: Shared::default(),
            spent: false,
            quit: false,
            properties: Vec::new(),
            suite_properties: Vec::new(),
            shared_failures: Vec::new(),
            stop_reason: None,
            server_died: false,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Shared {
    pub class: f64,
    pub file: f64,
    pub worker: f64,
}
