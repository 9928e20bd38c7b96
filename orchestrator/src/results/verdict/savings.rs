//! What `--affected` saved in a run, and which red tests an audit shows that it would have missed.

use std::collections::HashSet;

use super::format::{AffectedSummary, ReportedTest};
use super::scope::Scope;
use crate::host::text::{counted, human_duration};
use crate::plan::affected::decision::Mode;
use crate::plan::format::Plan;

pub fn summarise(plan: &Plan, tests: &[ReportedTest], scope: Scope) -> Option<AffectedSummary> {
    let savings = plan.affected.as_ref()?;
    let would_reuse: HashSet<&str> = savings.would_reuse.iter().map(String::as_str).collect();
    let escapes = tests
        .iter()
        .filter(|test| test.outcome.is_failure() && would_reuse.contains(test.id.as_str()));
    let mut summary = AffectedSummary {
        mode: savings.mode,
        escapes: escapes.map(|test| test.id.to_string()).collect(),
        ..AffectedSummary::default()
    };
    // The reused tests belong to no part.
    if !scope.is_single_part() {
        summary.tests = savings.tests;
        summary.saved_s = savings.seconds;
        summary.saved_gpu_s = savings.gpu_seconds;
    }
    Some(summary)
}

impl AffectedSummary {
    /// The sum over several stages, or `None` if none ran with `--affected`.
    pub fn total<'s>(summaries: impl IntoIterator<Item = &'s Self>) -> Option<Self> {
        summaries.into_iter().cloned().reduce(|mut total, other| {
            total.tests += other.tests;
            total.saved_s += other.saved_s;
            total.saved_gpu_s += other.saved_gpu_s;
            total.escapes.extend(other.escapes);
            total
        })
    }

    /// One sentence, which holds no text of the user's.
    pub fn describe(&self) -> String {
        let tests = counted(self.tests, "test");
        let mut saved = format!("{} of test time", human_duration(self.saved_s));
        if self.saved_gpu_s > 0.0 {
            saved += &format!(" and {:.1} GPU minutes", self.saved_gpu_s / 60.0);
        }
        match self.mode {
            Mode::Reuse => format!("--affected reused {tests}, which saved {saved}"),
            Mode::Audit => {
                let escapes = counted(self.escapes.len(), "escape");
                format!("--affected would have reused {tests}, and saved {saved}, with {escapes}")
            }
        }
    }
}
