//! Comparisons for the console.

use super::text::one_line;
use crate::results::perf::compare::{Comparison, Verdict};

/// A line for each metric under its case, and then the totals.
pub fn table(comparisons: &[&Comparison]) -> String {
    let mut text = String::new();
    for case in comparisons.chunk_by(|a, b| a.case == b.case) {
        text += &format!("case {}\n", one_line(&case[0].case));
        text.extend(case.iter().map(|one| {
            format!(
                "  {:12}  {}\n",
                word(one.verdict),
                one_line(&one.to_string())
            )
        }));
    }
    text + &totals(comparisons)
}

pub fn totals(comparisons: &[&Comparison]) -> String {
    let mut verdicts: Vec<_> = comparisons.iter().map(|one| one.verdict).collect();
    verdicts.sort();
    let counts: Vec<_> = verdicts
        .chunk_by(|a, b| a == b)
        .map(|same| format!("{} {}", same.len(), word(same[0])))
        .collect();
    format!(
        "metrics: {}\n",
        if counts.is_empty() {
            "none".into()
        } else {
            counts.join(", ")
        }
    )
}

fn word(verdict: Verdict) -> String {
    format!("{verdict:?}").to_lowercase()
}
