//! The lines of `partN/journal.jsonl`. Later releases must read them: add fields with defaults, change none.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::span::Span;
use crate::plan::planned::Amendment;
use crate::project::config::profiler::ProfilerFlag;
use crate::results::perf::sampling::Benchmark;
use crate::runners::ending::{Ending, Property};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// Seconds since the run began.
    pub at: f64,
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Record {
    /// Always the first line.
    Begin(Box<Begin>),
    /// In a pipeline: the lines from here on are those of this job.
    Job {
        number: usize,
        host: String,
    },
    /// The plan was made earlier, and has been checked against what this machine collects.
    Amended(Box<Amendment>),
    /// The part cannot go on until it gets this.
    Waiting {
        reason: String,
    },
    /// From here on the part holds these devices, and no others.
    Gpus {
        devices: Vec<String>,
    },
    ServerStarting {
        server: String,
        log: String,
    },
    ServerReady {
        server: String,
        took_s: f64,
    },
    ServerGone {
        server: String,
    },
    /// A new process: the tests that start until the next such line share it.
    WorkerStarting {
        suite: String,
    },
    /// The worker imported these files, each with the seconds that only its own tests cost a part.
    Imported {
        files: BTreeMap<String, f64>,
    },
    /// The worker leaves its runner's own reports in this folder, for the suite's controller.
    Recording {
        suite: String,
        folder: String,
        /// What in the project judges all results together, such as "coverage floor".
        gates: Vec<String>,
    },
    WorkerGone,
    /// The suite's controller has heard the results of this run, which were those of the whole stage or not.
    Concluded {
        suite: String,
        whole: bool,
    },
    /// What a test recorded about its whole suite, for JUnit.
    SuiteProperties {
        properties: Vec<Property>,
    },
    /// This part took over tests that the other had not started.
    Took {
        from: String,
        count: usize,
    },
    /// An attempt begins. One with no `End` was cut short by the death of ci-run itself.
    Start {
        test: String,
    },
    /// An attempt ends; or, with no `Start` before it, the test could not be started.
    End(Box<Attempt>),
    /// The output that explains one of the plan's `unimportable` entries.
    ImportFailed {
        entry: String,
        output: Span,
    },
    /// Processes that were still running when their worker or server had ended; they have been ended too.
    Leaked {
        by: String,
        processes: Vec<String>,
    },
    Profiled(Profile),
    /// Files were written after the run began, so its results are not those of its commit.
    CheckoutChanged {
        new_commit: Option<String>,
    },
    Fault(Fault),
    /// The last line of a part that ci-run saw to its end.
    Finish {
        stopped: Option<Stop>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Begin {
    pub version: u32,
    /// Shared by the parts that one command ran side by side.
    pub run_id: String,
    pub plan_id: String,
    pub selection_id: String,
    pub stage: String,
    pub part: String,
    /// RFC 3339: the moment that `at` counts from.
    pub started: String,
    pub host: String,
    pub commit: Option<String>,
    /// Tracked files differed from the commit, or there were untracked source files.
    pub dirty: bool,
    /// A hash of how tracked files differed, if any did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
    /// Narrowed by the command line, or a repetition of an earlier run: no proof that the plan ran.
    pub partial: bool,
    /// Why this was no run on the stage's real GPUs.
    pub degraded: Option<String>,
    /// The stage has `all_skipped: fail`, or has that by default since it runs on real GPUs.
    pub fail_if_all_skipped: bool,
    pub settings: Settings,
}

/// What the command line and the caller added to the project file. It holds none of the caller's secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// `PYTHONHASHSEED`.
    pub seed: String,
    pub timeout_s: Option<f64>,
    pub retries: Option<u32>,
    /// Each test runs this many times, with no retries, and is red if any of them is.
    pub repeat: Option<u32>,
    pub simulate_gpus: Option<String>,
    /// Set under `--profiler`, which slows what it watches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profiler: Option<ProfilerFlag>,
    /// The words after `--`. In a journal, `{secret:NAME}` stands for the value of that variable.
    pub runner_args: Vec<String>,
    /// The project file's `env` at the time, for `repro`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub env: Option<DeclaredEnv>,
}

/// As written, with placeholders unfilled. Nothing in it comes from the caller's environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeclaredEnv {
    pub stage: IndexMap<String, String>,
    pub suites: BTreeMap<String, IndexMap<String, String>>,
    pub servers: BTreeMap<String, IndexMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub test: String,
    pub ending: Ending,
    /// One line that says why, for any ending but a pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// With its set-up and teardown.
    pub duration_s: f64,
    /// The share of the duration that served a whole group: a file, a class, or "" for the whole worker.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub setup: BTreeMap<String, f64>,
    /// All that it printed, with the traceback and, after a timeout, stacks and processes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Span>,
    /// For a red ending: what each of its servers logged meanwhile.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub server_logs: BTreeMap<String, Span>,
    /// It failed because one of its servers died.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub server_died: bool,
    /// It failed, and the test has a retry left. If the run stops first, the job that goes on owes that retry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub will_retry: bool,
    /// A benchmark that needs more samples before it is judged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub provisional: bool,
    /// On the attempt that gave a benchmark its last sample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub benchmark: Option<Box<Benchmark>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
}

/// What a server's profiler recorded of one attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub test: String,
    pub server: String,
    /// From the part's folder.
    pub files: Vec<String>,
}

/// Why a run stopped before its plan was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    FailFast,
    GlobalTimeout,
    MachineFault,
    /// The user quit the debugger.
    Quit,
    /// Its job in a pipeline was ended, as by Slurm's time limit, or could not begin.
    Outside,
    Signal(i32),
}

impl Stop {
    pub fn reason(self) -> String {
        match self {
            Self::FailFast => "--fail-fast stopped the run".into(),
            Self::GlobalTimeout => "global_timeout stopped the run".into(),
            Self::MachineFault => "a machine fault stopped the run".into(),
            Self::Quit => "quitting the debugger stopped the run".into(),
            Self::Outside => "its job ended first".into(),
            Self::Signal(number) => format!("signal {number} stopped the run"),
        }
    }
}

impl Attempt {
    pub fn new(test: impl Into<String>, ending: Ending, reason: Option<String>) -> Self {
        let (setup, server_logs) = Default::default();
        Self {
            test: test.into(),
            ending,
            reason,
            duration_s: 0.0,
            setup,
            output: None,
            server_died: false,
            will_retry: false,
            provisional: false,
            benchmark: None,
            properties: Vec::new(),
            server_logs,
        }
    }
}
