//! Adds a finished run, merge or pipeline stage to the history.

use std::time::Duration;

use super::store::{BUSY_TIMEOUT, History};
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::project::Project;
use crate::results::folder;
use crate::results::verdict::{Report, Verdict};

/// A cancelled run has only seconds left before it is killed.
const BUSY_TIMEOUT_WHEN_CANCELLED: Duration = Duration::from_millis(300);

/// Adds the report's results to the history, and prunes the folders of old runs.
///
/// A problem with the history gives a warning on stderr, and does not affect the run.
pub fn add_to_history(project: &Project, report: &Report) {
    // A read-only checkout has no state folder, which is not worth a warning on every run.
    let Ok(state_folder) = project.state_dir() else {
        return;
    };
    let is_cancelled = report.verdict == Verdict::Cancelled;
    let busy_timeout = if is_cancelled {
        BUSY_TIMEOUT_WHEN_CANCELLED
    } else {
        BUSY_TIMEOUT
    };
    let history = History::open(&state_folder, busy_timeout);
    if let Err(error) = history.and_then(|mut history| history.add(report)) {
        eprint_line(&format!(
            "warning: this run is not in the history: {}",
            one_line(&error.message())
        ));
    }
    if !is_cancelled {
        folder::prune(&state_folder);
    }
}
