//! The overview of a plan that `ci-run plan` and `ci-run split` print.

use crate::host::text::{counted, human_duration, one_line};
use crate::plan::format::{Partition, Plan};

/// The plan's parts, and how many tests or files are in none of them.
pub fn of_plan(plan: &Plan) -> String {
    let guessed_count = plan.tests.values().filter(|test| test.guessed).count();
    let mut text = format!("{}: plan {}\n", one_line(&plan.stage), plan.partition.id);
    if let Some(source) = &plan.durations {
        text += &format!("durations: snapshot {}\n", one_line(&source.snapshot));
    }
    text += &of_partition(&plan.partition, guessed_count);

    let outside_parts = [
        (plan.waived.len(), "waived"),
        (plan.reused.len(), "reused"),
        (plan.unimportable.len(), "failed to import"),
        (plan.skipped.len(), "skipped at import"),
        (plan.in_other_splits.len(), "in other splits"),
    ];
    let counts: Vec<_> = outside_parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, reason)| format!("{count} {reason}"))
        .collect();
    if !counts.is_empty() {
        text += &format!("in no part: {}\n", counts.join(", "));
    }
    text
}

/// A line for each part, and the lower bound on the longest part's time. `guessed_count` is the
/// number of tests that have no recorded duration.
pub fn of_partition(partition: &Partition, guessed_count: usize) -> String {
    let mut text = String::new();
    for part in &partition.parts {
        let estimate = human_duration(part.estimate_s);
        let tests = counted(part.tests.len(), "test");
        text += &format!("{:<8}{estimate:>9}  {tests}\n", part.name);
    }

    text += &format!("lower bound: {}", human_duration(partition.lower_bound_s));
    if let Some(id) = &partition.bound_by {
        text += &format!(", set by {}", one_line(id));
    }
    text.push('\n');

    if guessed_count > 0 {
        let tests = counted(guessed_count, "test");
        text += &format!("estimated with no record: {tests}\n");
    }
    text
}
