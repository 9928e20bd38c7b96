//! Adds a finished run, merge or pipeline stage to the history.

use std::time::Duration;

use super::store::History;
use crate::host::streams::say;
use crate::project::Project;
use crate::results::folder;
use crate::results::report::one_line;
use crate::results::verdict::{Report, Verdict};

pub const PATIENCE: Duration = Duration::from_secs(10);
/// A cancel has only seconds left.
const PATIENCE_WHEN_CANCELLED: Duration = Duration::from_millis(300);

/// Trouble with the history is said, and changes nothing else.
pub fn remember(project: &Project, report: &Report) {
    let patience = if report.verdict == Verdict::Cancelled {
        PATIENCE_WHEN_CANCELLED
    } else {
        PATIENCE
    };
    // A read-only checkout has no state, and needs no warning at each run.
    let Ok(state) = project.state_dir() else {
        return;
    };
    if let Err(error) = History::open(&state, patience).and_then(|mut history| history.add(report))
    {
        say(&format!(
            "warning: this run is not in the history: {}",
            one_line(&error.message())
        ));
    }
    if report.verdict != Verdict::Cancelled {
        folder::prune(&state);
    }
}
