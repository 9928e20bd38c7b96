//! The messages that a process of a suite sends to ci-run.

use crate::host::process::info::Process;
use crate::runners::ending::{Ending, Property};
use crate::runners::frame::Frame;
use crate::runners::junit_case::JunitCase;
use crate::runners::profiler::Recording;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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
    /// The whole message of a failure, if `reason` is only its start.
    #[serde(default)]
    pub message: Option<String>,
    /// The stack of a failure, outermost call first. Without it, the output is searched for one.
    #[serde(default)]
    pub frames: Vec<Frame>,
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
            message: None,
            frames: Vec::new(),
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
            .chain(&mut self.message)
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
