//! A test's own time limit, and the warnings for a plan whose estimates exceed its limits.

use std::time::Duration;

use super::format::Plan;
use super::partition::Parts;
use crate::host::text::{counted, human_duration, one_line};
use crate::project::config::Suite;
use crate::project::lists::entry::Entry;

/// This many tests get a warning each, and the others are counted.
const MAX_WARNINGS: usize = 10;

/// The longest `TIMEOUT` among the entries that select a test, or else its command's `timeout`.
/// `name` lacks the suite's prefix.
pub fn own_timeout(suite: &Suite, name: &str, entries: &[&Entry]) -> Option<Duration> {
    let of_entries = entries.iter().filter_map(|entry| entry.timeout).max();
    of_entries.or_else(|| Some(suite.command(name)?.timeout?.0))
}

/// Describes a test whose estimate exceeds its timeout, and returns `None` for any other.
pub fn describe_overrun(id: &str, estimate_s: f64, timeout: Duration) -> Option<String> {
    if estimate_s <= timeout.as_secs_f64() {
        return None;
    }
    Some(format!(
        "`{}` is estimated to take {}, but times out after {}",
        one_line(id),
        human_duration(estimate_s),
        humantime::format_duration(timeout)
    ))
}

/// Warnings for the tests of these parts that are likely to time out. A guess proves nothing.
pub fn timeout_warnings(plan: &Plan, parts: &[usize], default_timeout: Duration) -> Vec<String> {
    let mut warnings = Vec::new();
    for id in parts
        .iter()
        .flat_map(|&part| &plan.partition.parts[part].tests)
    {
        let test = &plan.tests[id];
        let timeout = test.own_timeout().unwrap_or(default_timeout);
        if !test.guessed
            && let Some(warning) = describe_overrun(id, test.estimate_s, timeout)
        {
            warnings.push(warning);
        }
    }
    if warnings.len() > MAX_WARNINGS {
        let others = counted(warnings.len() - MAX_WARNINGS, "more test");
        warnings.truncate(MAX_WARNINGS);
        warnings.push(format!(
            "so it is with {others}, which `ci-run check` lists"
        ));
    }
    warnings
}

/// The warning for a plan that could not meet its stage's `target`.
pub fn target_warning(plan: &Plan, parts: Parts) -> Option<String> {
    let Parts::PreferablyWithin(target) = parts else {
        return None;
    };
    let estimates = plan.partition.parts.iter().map(|part| part.estimate_s);
    let longest_s = estimates.fold(0.0, f64::max);
    if longest_s <= target.as_secs_f64() {
        return None;
    }
    let culprit = plan.partition.bound_by.as_deref();
    Some(format!(
        "no number of parts meets the `target` of {}: {} takes {}",
        humantime::format_duration(target),
        one_line(culprit.unwrap_or("the longest part")),
        human_duration(longest_s)
    ))
}
