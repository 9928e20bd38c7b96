//! Warns on the console of what a plan's estimates foretell.

use super::stage_session::Session;
use crate::host::streams::eprint_line;
use crate::plan::format::Plan;
use crate::plan::stage::Parts;
use crate::plan::timeouts::{target_warning, timeout_warnings};

impl Session<'_> {
    /// Warns of a missed `target`, and of the tests in all parts that are likely to time out.
    pub fn warn_of_new_plan(&self, plan: &Plan, parts: Parts) {
        if let Some(warning) = target_warning(plan, parts) {
            self.warn(&warning);
        }
        let all_parts: Vec<usize> = (0..plan.partition.parts.len()).collect();
        self.warn_of_timeouts(plan, &all_parts);
    }

    pub fn warn_of_timeouts(&self, plan: &Plan, parts: &[usize]) {
        for warning in timeout_warnings(plan, parts, self.timeout()) {
            self.warn(&warning);
        }
    }

    fn warn(&self, message: &str) {
        eprint_line(&format!("warning: stage {}: {message}", self.stage.name));
    }
}
