//! Picks the one change that would save the most time.

use serde::Serialize;

use super::lane::Activity;
use super::usage::{Cost, CostItem, Costs};
use crate::results::report::html::indexes::StageIndex;

/// A change is suggested only if it could save more than this share of the total time.
const MIN_SAVED_SHARE: f64 = 0.01;

const EVEN_OUT_PARTS: &str = "Even out the parts, so that no GPU ends early: \
                              run with --store-durations, or split the longest test.";
const STOP_SOONER: &str = "Make servers and workers stop sooner: \
                           parts wait for them between tests and at the end.";

#[derive(Debug, PartialEq, Serialize)]
pub struct Advice {
    pub stage: StageIndex,
    /// A sentence that tells the reader what to change.
    pub change: String,
    /// An upper bound on the time that the change would save.
    pub saves_s: f64,
}

pub fn best(costs: &Costs, total_s: f64) -> Option<Advice> {
    costs
        .iter()
        .filter_map(|(item, cost)| advice_for(item, cost))
        .filter(|advice| advice.saves_s > total_s * MIN_SAVED_SHARE)
        .max_by(|a, b| a.saves_s.total_cmp(&b.saves_s))
}

fn advice_for(item: &CostItem, cost: &Cost) -> Option<Advice> {
    let subject = item.subject;
    let times = cost.occurrences;
    let change = match item.activity {
        Activity::Server => format!(
            "Start server {subject} once, not {times} times: use fewer parts, or fewer restarts."
        ),
        Activity::Setup => {
            format!("Set up {subject} once, not {times} times: use fewer parts, or less isolation.")
        }
        Activity::Retry => format!("Fix or waive {subject}, so that it needs no retries."),
        Activity::TimedOut => {
            format!("Fix or waive {subject}, or shorten the timeout that it ran into.")
        }
        Activity::Idle if item.is_unheld => EVEN_OUT_PARTS.to_owned(),
        Activity::Idle => STOP_SOONER.to_owned(),
        Activity::Test | Activity::Failed | Activity::Waiting => return None,
    };
    let saves_s = match item.activity {
        // A stage needs each server and each set-up once, so only the repeats can be saved.
        Activity::Server | Activity::Setup => {
            cost.seconds * times.saturating_sub(1) as f64 / times.max(1) as f64
        }
        _ => cost.seconds,
    };
    Some(Advice {
        stage: item.stage,
        change,
        saves_s,
    })
}
