//! The messages that ci-run sends to a process of a suite.

use super::ranks::{OnTimeout, RankSettings};
use crate::project::config::Bench;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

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
