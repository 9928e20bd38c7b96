//! The line that counts a run's outcomes, which scripts parse.

use std::collections::BTreeMap;

use crate::results::verdict::Outcome;

/// Renders a line such as `1 passed, 4 failed, 0 skipped, 1 flaky (among the failed: 2 not_run)`.
///
/// For the sake of scripts, the line is never coloured and always starts with the same three
/// counts. "failed" counts every red outcome.
pub fn totals(counts: &BTreeMap<Outcome, usize>) -> String {
    let mut passed = 0;
    let mut red = 0;
    let mut skipped = 0;
    let mut other_green = String::new();
    let mut other_red = Vec::new();
    for (&outcome, &count) in counts {
        match outcome {
            Outcome::Passed => passed = count,
            Outcome::Skipped => skipped = count,
            Outcome::Failed => red += count,
            _ if outcome.is_red() => {
                red += count;
                other_red.push(format!("{count} {}", outcome.name()));
            }
            _ => other_green += &format!(", {count} {}", outcome.name()),
        }
    }

    let mut line = format!("{passed} passed, {red} failed, {skipped} skipped{other_green}");
    if !other_red.is_empty() {
        line += &format!(" (among the failed: {})", other_red.join(", "));
    }
    line
}
