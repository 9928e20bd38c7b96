//! The lines of `partN/journal.jsonl`.
//!
//! Later releases must be able to read this format. Add fields with defaults, and change none.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::span::Span;
use crate::plan::planned::Amendment;
use crate::project::config::profiler::ProfilerFlag;
use crate::results::perf::rules::benchmark::Benchmark;
use crate::runners::ending::{Ending, Property};
use crate::runners::frame::Frame;
use crate::runners::junit_case::JunitCase;

pub const VERSION: u32 = 1;

/// One line of a journal: an event and its time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// Seconds since the run began.
    pub at: f64,
    #[serde(flatten)]
    pub record: Record,
}

impl Line {
    /// The line with which every journal starts.
    pub fn first(begin: Begin) -> Self {
        Self {
            at: 0.0,
            record: Record::Begin(Box::new(begin)),
        }
    }
}

/// An event in the life of a part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Record {
    /// The first line of every journal.
    Begin(Box<Begin>),
    /// The lines that follow come from this job of a pipeline.
    Job {
        number: usize,
        host: String,
    },
    /// The plan was made earlier, and has been checked against what this machine collects.
    Amended(Box<Amendment>),
    /// The part is blocked until it gets something, such as GPUs.
    Waiting {
        reason: String,
    },
    /// From here on the part holds these devices, and no others.
    Gpus {
        devices: Vec<String>,
    },
    ServerStarting {
        server: String,
        /// The server's log, relative to the part's folder.
        log: String,
    },
    ServerReady {
        server: String,
        took_s: f64,
    },
    ServerGone {
        server: String,
    },
    /// A new worker process starts. It runs every test up to the next such line.
    WorkerStarting {
        suite: String,
    },
    /// The worker imported these files.
    Imported {
        /// For each file, the seconds that a part spends only if it runs tests of that file.
        files: BTreeMap<String, f64>,
    },
    /// The worker leaves its runner's own reports in this folder, for the suite's controller.
    Recording {
        suite: String,
        folder: String,
        /// The project's checks that need all results together, such as "coverage floor".
        gates: Vec<String>,
    },
    WorkerGone,
    /// The suite's controller has received the results of this run.
    Concluded {
        suite: String,
        /// Whether those were the results of the whole stage.
        whole: bool,
    },
    /// A test recorded these JUnit properties for its whole suite.
    SuiteProperties {
        properties: Vec<Property>,
    },
    /// This part took over tests that the part `from` had not started.
    #[serde(rename = "took")]
    TookOver {
        from: String,
        count: usize,
    },
    /// An attempt begins. If no `End` follows, ci-run itself was killed during the attempt.
    Start {
        test: String,
    },
    /// An attempt ends. If no `Start` came before, the test could not be started.
    End(Box<Attempt>),
    /// The output that explains one of the plan's `unimportable` entries.
    ImportFailed {
        entry: String,
        output: Span,
    },
    /// These processes outlived their worker or server, and ci-run killed them.
    Leaked {
        /// The worker or server that started them.
        by: String,
        processes: Vec<String>,
    },
    Profiled(Profile),
    /// Files were written after the run began, so its results are not those of its commit.
    CheckoutChanged {
        new_commit: Option<String>,
    },
    /// With a store: the passes of the job that wrote this line may be reused under this key.
    ReuseKey(Box<ReuseKey>),
    Fault(Fault),
    /// The last line of the journal, unless ci-run was killed or is still running.
    Finish {
        /// Why the part stopped early, if it did.
        stopped: Option<Stop>,
    },
}

/// The header of a journal: which part of which plan ran, where, and under what conditions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Begin {
    pub version: u32,
    /// The parts that one command ran side by side share this id.
    pub run_id: String,
    pub plan_id: String,
    pub selection_id: String,
    pub stage: String,
    pub part: String,
    /// The time from which [`Line::at`] counts, in RFC 3339 format.
    pub started: String,
    pub host: String,
    pub commit: Option<String>,
    /// Tracked files differed from the commit, or there were untracked source files.
    pub dirty: bool,
    /// A hash of how tracked files differed, if any did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
    /// The command line narrowed the run, or the run repeats an earlier one. Either way, it does
    /// not prove that the plan ran.
    pub partial: bool,
    /// Why the run did not have the stage's real GPUs, if it did not.
    pub degraded: Option<String>,
    /// The stage has `all_skipped: fail`, or has that by default since it runs on real GPUs.
    pub fail_if_all_skipped: bool,
    pub settings: Settings,
    /// A few digits of a hash of each environment variable that is no secret, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
}

/// The settings that the command line and the caller added to those of the project file.
///
/// The caller's secrets are never stored here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The value of `PYTHONHASHSEED`.
    pub seed: String,
    pub timeout_s: Option<f64>,
    pub retries: Option<u32>,
    /// Each test runs this many times, with no retries, and is red if any of its runs is.
    pub repeat: Option<u32>,
    pub simulate_gpus: Option<String>,
    /// The value of `--profiler`. Profiling slows tests down, so their times are not typical.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profiler: Option<ProfilerFlag>,
    /// The arguments after `--`. In a journal, `{secret:NAME}` stands for the value of the
    /// environment variable `NAME`.
    pub runner_args: Vec<String>,
    /// The project file's `env` at the time, for `repro`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub env: Option<DeclaredEnv>,
}

/// The `env` settings of the project file as written, with their placeholders unfilled.
///
/// No value here comes from the caller's environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeclaredEnv {
    pub stage: IndexMap<String, String>,
    pub suites: BTreeMap<String, IndexMap<String, String>>,
    pub servers: BTreeMap<String, IndexMap<String, String>>,
    /// By the command's test id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub commands: BTreeMap<String, IndexMap<String, String>>,
}

/// The result of one execution of a test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub test: String,
    pub ending: Ending,
    /// A one-line explanation of any ending other than a pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What a failure says beyond `reason`: its whole message, or else the end of its output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Box<Place>>,
    /// The duration, including set-up and teardown.
    pub duration_s: f64,
    /// The seconds of the duration that went to set-up for a whole group of tests, by group. A
    /// group is a file, a class, or "" for the whole worker.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub setup: BTreeMap<String, f64>,
    /// Everything that the test printed, with its traceback. After a timeout, this also holds
    /// stack dumps and a list of processes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Span>,
    /// If the ending is red, what each of the test's servers logged during the attempt.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub server_logs: BTreeMap<String, Span>,
    /// The attempt failed because one of the test's servers died.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub server_died: bool,
    /// The attempt failed, and the test has a retry left. If the run stops before the retry, the
    /// job that continues the part must run it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub will_retry: bool,
    /// The test is a benchmark that needs more samples before it can be judged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub provisional: bool,
    /// A benchmark's result. Only the attempt that gave the last sample has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub benchmark: Option<Box<Benchmark>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
    /// The cases in the JUnit files that a command wrote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cases: Vec<JunitCase>,
    /// The files that the attempt wrote among the artifacts, as paths from that folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<String>,
    /// In a shared run, how many jobs had claimed the test before this attempt's job did. This
    /// orders the attempts of machines whose clocks differ.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub generation: u32,
}

/// Where in the project's own code a test failed, hung or crashed. Paths start at the project root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The innermost frame.
    pub at: Frame,
    /// The outermost frame, if that is another one. It is usually the test's own line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub called_from: Option<Frame>,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// What a machine's passes depend on, apart from the commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReuseKey {
    /// The name under which a pipeline looks for the passes.
    pub split: String,
    /// A hash of the settings, the toolchain and the inputs outside git.
    pub configuration: String,
    /// The store's objects with failures that existed before the first test. Any other failure
    /// cancels a pass.
    pub earlier_failures: BTreeSet<String>,
}

/// What a server's profiler recorded of one attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub test: String,
    pub server: String,
    /// The paths of the traces, relative to the part's folder.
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
    /// The pipeline's job was terminated, for example by Slurm's time limit, or could not start.
    #[serde(rename = "outside")]
    JobEnded,
    Signal(i32),
}

impl Stop {
    /// The reason that reports give for the tests which did not run.
    pub fn reason(self) -> String {
        match self {
            Self::FailFast => "--fail-fast stopped the run".into(),
            Self::GlobalTimeout => "global_timeout stopped the run".into(),
            Self::MachineFault => "a machine fault stopped the run".into(),
            Self::Quit => "quitting the debugger stopped the run".into(),
            Self::JobEnded => "its job ended first".into(),
            Self::Signal(number) => format!("signal {number} stopped the run"),
        }
    }
}

impl Attempt {
    pub fn new(test: impl Into<String>, ending: Ending, reason: Option<String>) -> Self {
        Self {
            test: test.into(),
            ending,
            reason,
            message: None,
            place: None,
            duration_s: 0.0,
            setup: BTreeMap::new(),
            output: None,
            server_logs: BTreeMap::new(),
            server_died: false,
            will_retry: false,
            provisional: false,
            benchmark: None,
            properties: Vec::new(),
            cases: Vec::new(),
            artifacts: Vec::new(),
            generation: 0,
        }
    }

    /// The duration without the set-up that the test shares with others.
    pub fn own_duration_s(&self) -> f64 {
        let shared_setup_s: f64 = self.setup.values().sum();
        (self.duration_s - shared_setup_s).max(0.0)
    }
}
