//! What ci-run and a worker say to each other: one JSON object a line, on a socket of their own.
//!
//! Ids, files and paths are the runner's own, without the suite's prefix. A worker flushes its output before each
//! reply and then waits for an order, so everything in its output pipe by then belongs to what it just did.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::input::config::Bench;
use crate::journal::record::Ending;
use crate::profile::Recording;

/// The worker's end of the socket.
pub const CONTROL_FD: i32 = 3;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub enum Order {
    /// Always first. Answered by `Collected`.
    Start(Start),
    /// Import these files too. Answered by `Collected`, with at least their tests.
    Load { files: Vec<String> },
    /// Answered by `Done`. `next` is the test that this worker runs after it, if any.
    Run { test: String, next: Option<String> },
    /// Exit, with status 0 unless something goes wrong on the way out.
    Finish,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Start {
    /// Where to look for tests; none means the runner's default.
    pub paths: Vec<String>,
    /// Import only these files; `None` in a collection, which imports all and runs nothing.
    pub files: Option<Vec<String>>,
    /// A pytest worker imports the other files too, since a test may rely on that as it can under plain pytest.
    pub import_all: bool,
    /// Files and folders to leave alone, since importing them killed an earlier try.
    pub exclude: Vec<String>,
    /// `Collected` says which tests each of these keeps.
    pub filters: Vec<Filter>,
    /// The suite's `args`, for workers that start the runner themselves.
    pub args: Vec<String>,
    /// Goes in front of each test's command, in workers that start a process for each test.
    pub wrapper: Vec<String>,
    /// A folder for this suite that lasts for the run and that its collection and all its workers share.
    pub shared: PathBuf,
    /// The worker has the caller's terminal.
    pub interactive: bool,
    pub bench: Option<Box<BenchSettings>>,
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

#[derive(Debug, Serialize, Deserialize)]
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
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Collected {
    /// In collected order.
    pub tests: Vec<String>,
    /// For each of `Start::filters`: indexes into `tests`, or why the expression is wrong.
    pub kept: Vec<Result<Vec<usize>, String>>,
    /// Tests that exist, but that the suite's own options leave out.
    pub deselected: Vec<String>,
    /// Seconds that each file took to import.
    pub imports: BTreeMap<String, f64>,
}

#[derive(Debug, Serialize, Deserialize)]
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
}

impl Done {
    pub fn new(ending: Ending, reason: Option<String>, duration_s: f64) -> Self {
        Self { ending, reason, duration_s, shared_s: Shared::default(), spent: false, quit: false }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Shared {
    pub class: f64,
    pub file: f64,
    pub worker: f64,
}
