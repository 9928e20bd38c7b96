//! The history, for the console.

use std::collections::BTreeMap;

use serde::Serialize;

use super::text::{counted, one_line, time};
use crate::results::history::{Past, insight};

/// A test's outcomes and times by commit, and where it began to fail.
pub fn tests(tests: &BTreeMap<String, Vec<Past>>, limit: usize) -> String {
    let mut text = String::new();
    for (id, results) in tests.iter().take(limit) {
        text += &format!("test {}\n", one_line(id));
        let commits = insight::by_commit(results);
        for group in &commits[commits.len().saturating_sub(limit)..] {
            let mut totals = BTreeMap::new();
            group
                .iter()
                .for_each(|result| *totals.entry(result.outcome.clone()).or_default() += 1);
            let mean =
                group.iter().map(|result| result.duration_s).sum::<f64>() / group.len() as f64;
            text += &format!(
                "  {}  {:>7}  {}\n",
                place(group[0]),
                time(mean),
                outcomes(&totals)
            );
        }
        for onset in insight::onsets(results) {
            let before = onset
                .last_pass
                .map_or("it has not passed there".into(), |pass| {
                    format!("it last passed at {}", commit(pass))
                });
            let first = onset.first_failure;
            text += &format!(
                "  failing in {} since {}; {before}\n",
                one_line(&first.stage),
                commit(first)
            );
        }
    }
    if tests.len() > limit {
        text += &format!("and {} more; raise --limit\n", tests.len() - limit);
    }
    text
}

pub fn waiver(id: &str, flakes: usize, runs: usize) -> String {
    format!(
        "{} UNSTABLE (flaky in {flakes} of {})\n",
        one_line(id),
        counted(runs, "run")
    )
}

pub fn timed(id: &str, seconds: f64, runs: usize) -> String {
    format!(
        "{:>8}  {:>9}  {}\n",
        time(seconds),
        counted(runs, "run"),
        one_line(id)
    )
}

/// The outcomes of all tests, for each commit and stage.
#[derive(Default)]
pub struct Commits(BTreeMap<(Option<String>, bool, String, bool), Totals>);

#[derive(Serialize)]
pub struct Totals {
    #[serde(skip)]
    first: Past,
    started: String,
    commit: Option<String>,
    stage: String,
    totals: BTreeMap<String, usize>,
}

impl Commits {
    pub fn add(&mut self, result: Past) {
        let Past {
            started,
            commit,
            stage,
            ..
        } = result.clone();
        let key = (commit.clone(), result.dirty, stage.clone(), result.degraded);
        let row = self.0.entry(key).or_insert(Totals {
            first: result.clone(),
            started,
            commit,
            stage,
            totals: BTreeMap::new(),
        });
        *row.totals.entry(result.outcome).or_default() += 1;
    }

    pub fn latest(&self, limit: usize) -> Vec<&Totals> {
        let mut rows: Vec<_> = self.0.values().collect();
        rows.sort_by_key(|row| &row.started);
        rows.split_off(rows.len().saturating_sub(limit))
    }

    pub fn text(&self, limit: usize) -> String {
        self.latest(limit)
            .into_iter()
            .map(|row| format!("{}  {}\n", place(&row.first), outcomes(&row.totals)))
            .collect()
    }
}

fn place(result: &Past) -> String {
    let moment = result
        .started
        .chars()
        .take("2000-01-01T00:00".len())
        .collect::<String>()
        .replace('T', " ");
    one_line(&format!(
        "{moment}  {:11}  {}{}",
        commit(result),
        result.stage,
        if result.degraded { " (degraded)" } else { "" }
    ))
}

fn commit(result: &Past) -> String {
    let short = result
        .commit
        .as_ref()
        .map_or("no commit".to_owned(), |commit| {
            one_line(commit).chars().take(10).collect()
        });
    if result.dirty { short + "+" } else { short }
}

fn outcomes(totals: &BTreeMap<String, usize>) -> String {
    Vec::from_iter(
        totals
            .iter()
            .map(|(outcome, count)| format!("{count} {outcome}")),
    )
    .join(", ")
}
