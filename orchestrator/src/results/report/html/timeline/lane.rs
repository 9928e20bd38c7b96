//! A lane of the timeline: what one part did at each moment, and which GPUs it held.

use index_vec::IndexVec;
use serde::Serialize;

use crate::results::report::html::indexes::LaneIndex;

/// The lanes of one stage.
pub type Lanes = IndexVec<LaneIndex, Lane>;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Lane {
    pub part: String,
    /// The Unix time from which all other times in the lane count, in seconds.
    pub started: f64,
    /// The pieces are in order of time, and have no gaps between them.
    pub pieces: Vec<Piece>,
    #[serde(skip)]
    pub holds: Vec<GpuHold>,
}

impl Lane {
    /// The time up to which the lane has pieces.
    pub fn length(&self) -> f64 {
        self.pieces.last().map_or(0.0, |piece| piece.to)
    }
}

/// What a part spends time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// An attempt that is none of `Failed`, `CutOff`, `Retry` and `TimedOut`.
    Test,
    /// An attempt that failed or crashed, and was no retry.
    Failed,
    /// An attempt that the end of the run, or of its job, has cut off.
    CutOff,
    /// Starting a server.
    Server,
    /// Preparing the run, starting a worker, or setting up fixtures.
    Setup,
    /// A retry, with everything that was stopped and started for it.
    Retry,
    /// Replacing the worker or the servers that a test has broken.
    Restart,
    /// An attempt that timed out, and was no retry.
    TimedOut,
    /// Waiting for something, such as GPUs.
    Waiting,
    /// Any other time, such as that in which servers and workers stop.
    Idle,
}

impl Activity {
    /// Whether this is what the run is for: a test's first attempt, unless it timed out or
    /// was cut off.
    pub fn is_testing(self) -> bool {
        matches!(self, Self::Test | Self::Failed)
    }
}

/// A stretch of time that a part spent on one activity.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Piece {
    #[serde(rename = "kind")]
    pub activity: Activity,
    pub from: f64,
    pub to: f64,
    /// The test, the server, what was set up, or what was waited for.
    #[serde(rename = "what")]
    pub subject: String,
    /// Short tests in a row are merged into one piece. This is their number, and `subject` is the
    /// first of them.
    pub count: usize,
    /// Whether this is the run's set-up and collection, which all of its parts wait for.
    #[serde(skip)]
    pub is_run_setup: bool,
}

/// A stretch of time in which a part held one GPU.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuHold {
    pub host: String,
    pub device: String,
    pub from: f64,
    pub to: f64,
}
