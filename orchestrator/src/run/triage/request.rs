//! What the caller asks of `triage`.

use std::path::Path;
use std::time::Duration;

use crate::host::gpu::Simulated;

/// The value of `--budget` and of `--triage-budget` if they are not given.
pub const DEFAULT_BUDGET: &str = "30m";

pub struct TriageRequest<'r> {
    /// The folder of a run, a merge or a pipeline. It is never written to.
    pub folder: &'r Path,
    /// The hash of the commit to compare with.
    pub base: String,
    pub budget: Duration,
    pub finds_commits: bool,
    /// `None` keeps the run's setting.
    pub simulate_gpus: Option<&'r Simulated>,
}
