//! The one change that would save most.

use serde::Serialize;

use super::timeline::Kind;
use super::usage::{Cost, Costs, Item, UNHELD};

/// A smaller share of the whole is not worth a change.
const WORTH: f64 = 0.01;

#[derive(Debug, PartialEq, Serialize)]
pub struct Advice {
    /// The stage's place.
    pub stage: usize,
    pub change: String,
    /// At most.
    pub saves_s: f64,
}

pub fn best(costs: &Costs, whole_s: f64) -> Option<Advice> {
    let all = costs.iter().filter_map(|(&item, &cost)| advice(item, cost));
    all.filter(|one| one.saves_s > whole_s * WORTH)
        .max_by(|a, b| a.saves_s.total_cmp(&b.saves_s))
}

fn advice((stage, kind, what): Item, Cost { seconds, times }: Cost) -> Option<Advice> {
    // What a stage needs, it needs once.
    let repeats = seconds * times.saturating_sub(1) as f64 / times.max(1) as f64;
    let (saves_s, change) = match kind {
        Kind::Server => {
            (repeats, format!("Start server {what} once, not {times} times: use fewer parts, or fewer restarts."))
        }
        Kind::Setup => (repeats, format!("Set up {what} once, not {times} times: use fewer parts, or less isolation.")),
        Kind::Retry => (seconds, format!("Fix or waive {what}, so that it needs no retries.")),
        Kind::TimedOut => (seconds, format!("Fix or waive {what}, or shorten the timeout that it ran into.")),
        Kind::Idle if what == UNHELD => (
            seconds,
            "Even out the parts, so that no GPU ends early: run with --store-durations, or split the longest test."
                .into(),
        ),
        Kind::Idle => {
            (seconds, "Make servers and workers stop sooner: parts wait for them between tests and at the end.".into())
        }
        Kind::Test | Kind::Failed | Kind::Waiting => return None,
    };
    Some(Advice {
        stage,
        change,
        saves_s,
    })
}
