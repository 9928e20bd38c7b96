//! Picks the one change that would save the most time.

use std::collections::BTreeMap;

use serde::Serialize;

use super::costs::{Cost, CostItem, Costs};
use super::lane::Activity;
use crate::results::report::html::indexes::StageIndex;

/// A change is suggested only if it could save more than this share of the total time.
const MIN_SAVED_SHARE: f64 = 0.01;
const MIN_SAVED_S: f64 = 1.0;

const EVEN_OUT_PARTS: &str = "Even out the parts, so that no GPU ends early: \
    run with --store-durations, or with more parts.";
const STOP_SOONER: &str = "Make servers and workers stop sooner: \
    parts wait for them between tests and at the end.";

#[derive(Debug, PartialEq, Serialize)]
pub struct Advice {
    pub stage: StageIndex,
    /// A sentence that tells the reader what to change.
    pub change: String,
    /// An upper bound on the time that the change would save.
    pub saves_s: f64,
    /// How much of that is the time of GPUs that stood free meanwhile.
    pub free_s: f64,
}

pub fn best(costs: &Costs, total_s: f64) -> Option<Advice> {
    // One fix ends a test's timeouts, retries and restarts alike, and the waiting that they cause.
    let mut by_test: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut candidates = Vec::new();
    for (item, cost) in costs {
        if matches!(
            item.activity,
            Activity::TimedOut | Activity::Retry | Activity::Restart
        ) {
            by_test
                .entry((item.stage, item.subject))
                .or_default()
                .push((item, cost));
        } else {
            candidates.extend(advice_for(item, cost));
        }
    }
    candidates.extend(by_test.values().map(|costs| advice_for_red_test(costs)));
    candidates
        .into_iter()
        .filter(|advice| advice.saves_s > MIN_SAVED_S.max(total_s * MIN_SAVED_SHARE))
        .max_by(|a, b| a.saves_s.total_cmp(&b.saves_s))
}

/// `costs` are those of one test in one stage.
fn advice_for_red_test(costs: &[(&CostItem, &Cost)]) -> Advice {
    let CostItem { stage, subject, .. } = *costs[0].0;
    let has = |activity| costs.iter().any(|(item, _)| item.activity == activity);
    let change = if has(Activity::TimedOut) {
        format!("Fix or waive {subject}, or shorten the timeout that it ran into.")
    } else if has(Activity::Retry) {
        format!("Fix or waive {subject}, so that it needs no retries.")
    } else {
        format!("Fix or waive {subject}, after which a worker or a server had to start again.")
    };
    let of_free_gpus = costs.iter().filter(|(item, _)| item.is_of_free_gpus);
    Advice {
        stage,
        change,
        saves_s: costs.iter().map(|(_, cost)| cost.seconds).sum(),
        free_s: of_free_gpus.map(|(_, cost)| cost.seconds).sum(),
    }
}

fn advice_for(item: &CostItem, cost: &Cost) -> Option<Advice> {
    let subject = item.subject;
    let times = cost.occurrences;
    let change = match (item.activity, item.is_of_free_gpus) {
        (Activity::Test, true) if subject.is_empty() => EVEN_OUT_PARTS.to_owned(),
        (Activity::Test, true) => {
            format!("Shorten or split {subject}, for which the other GPUs wait.")
        }
        (Activity::Server, _) => format!(
            "Start server {subject} once, not {times} times: use fewer parts, or fewer restarts."
        ),
        (Activity::Setup, _) => {
            format!("Set up {subject} once, not {times} times: use fewer parts, or less isolation.")
        }
        (Activity::Idle, false) => STOP_SOONER.to_owned(),
        _ => return None,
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
        free_s: if item.is_of_free_gpus { saves_s } else { 0.0 },
    })
}
