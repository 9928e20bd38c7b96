//! Faults: the problems of a run that are not the result of any one test.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::span::Span;

/// A problem for which no test is to blame, such as a server that never starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub code: FaultCode,
    pub severity: Severity,
    pub message: String,
    /// The piece of a log that explains the fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Span>,
}

impl Fault {
    pub fn new(code: FaultCode, severity: Severity, message: impl Into<String>) -> Self {
        Self {
            code,
            severity,
            message: message.into(),
            output: None,
        }
    }

    pub fn error(code: FaultCode, message: impl Into<String>) -> Self {
        Self::new(code, Severity::Error, message)
    }

    pub fn warning(code: FaultCode, message: impl Into<String>) -> Self {
        Self::new(code, Severity::Warning, message)
    }

    /// Whether the fault makes the run red.
    pub fn is_red(&self) -> bool {
        self.severity != Severity::Warning
    }
}

/// How a fault affects the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The fault is listed, but the run stays green.
    Warning,
    /// The run is red.
    Error,
    /// The machine is to blame, so the run is worth retrying on another one.
    Machine,
}

/// The kind of a fault. Journals and reports store these names in kebab-case, so none may change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultCode {
    /// A step before the first test failed, such as a `setup` command.
    Setup,
    /// A signal arrived before the first test.
    Cancelled,
    /// The machine lacks something, such as GPUs or disk space.
    Machine,
    /// A server's profiler did not record.
    Profiler,
    /// A server never became ready.
    ServerStart,
    /// A server died after it had become ready.
    ServerDied,
    /// A worker died before its first test.
    WorkerStart,
    /// A worker crashed or hung after its last test.
    UncleanExit,
    /// A file failed to import, so the tests were divided without that file's.
    ImportError,
    /// A suite has no test to run.
    NothingCollected,
    /// The plan does not fit the tests that a part's machine collects.
    PlanMismatch,
    /// A fixture that several tests share failed in teardown.
    Teardown,
    /// A plugin or hook told the runner to stop.
    SessionStopped,
    /// A hook or plugin failed the session as a whole.
    Session,
    /// Coverage is below the project's floor.
    Coverage,
    /// The process that concludes a suite's session failed.
    Controller,
    /// `--store-durations` could not store the durations.
    Durations,
    /// The store did not take the run's results.
    Store,
    /// One machine was much slower than the others.
    SlowMachine,
    /// `repro` could not repeat all that the part did.
    NotRepeated,
    /// A part has no usable journal.
    MissingPart,
    /// A part was given twice.
    RepeatedPart,
    /// A journal belongs to another plan.
    ForeignPart,
    /// `merge` was given a part that the command line had narrowed.
    PartialPart,
    /// A journal lacks its last line.
    UnfinishedPart,
    /// A line of a journal cannot be read.
    DamagedJournal,
    /// The parts ran different code.
    MixedCommits,
    /// Files of the checkout were written during the run.
    CheckoutChanged,
    /// A test ran in two parts.
    RepeatedTest,
    /// `global_timeout` stopped the run.
    GlobalTimeout,
    /// Every test skipped.
    AllSkipped,
    /// A benchmark got worse, under a rule that only warns.
    Regression,
    /// A benchmark was too noisy to judge.
    Inconclusive,
    /// A benchmark has nothing to be compared with.
    NoBaseline,
    /// A pipeline's job ended before its tests did.
    LostJob,
    /// A faulty GPU was not used, and enough others remained.
    GpuLeftOut,
    /// A folder given to `merge` is absent or holds no part.
    NoResults,
    /// A code from a file that another release wrote.
    #[serde(untagged)]
    Other(String),
}

/// The stored name, such as `server-start`.
impl fmt::Display for FaultCode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_and_unknown_codes_keep_their_names() {
        for (name, code) in [
            ("gpu-left-out", FaultCode::GpuLeftOut),
            ("from-later", FaultCode::Other("from-later".into())),
        ] {
            assert_eq!(code.to_string(), name);
            assert_eq!(serde_json::to_value(&code).unwrap(), name);
            let parsed: FaultCode = serde_json::from_value(name.into()).unwrap();
            assert_eq!(parsed, code);
        }
    }
}
