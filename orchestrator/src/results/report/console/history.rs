//! The output of `ci-run history`.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::host::text::{counted, human_duration, one_line};
use crate::results::history::PastResult;
use crate::results::history::analysis::{self, Onset};
use crate::results::history::hosts::SuspectHost;
use crate::results::history::newly_red::NewlyRed;

const SHORT_COMMIT_CHARS: usize = 10;
/// An RFC 3339 timestamp is shown up to its minutes.
const TIMESTAMP_CHARS: usize = "2000-01-01T00:00".len();

/// The number of results with each outcome, by the outcome's name.
type OutcomeCounts = BTreeMap<String, usize>;

/// Shows each test's outcomes and durations by commit, and where it began to fail. `limit` applies
/// both to the number of tests and to the number of commits of each.
pub fn by_test(results_by_test: &BTreeMap<String, Vec<PastResult>>, limit: usize) -> String {
    let mut text = String::new();
    for (id, results) in results_by_test.iter().take(limit) {
        text += &format!("test {}\n", one_line(id));
        let commits = analysis::by_commit(results);
        let first_shown = commits.len().saturating_sub(limit);
        for same_commit in &commits[first_shown..] {
            text += &commit_line(same_commit);
        }
        for onset in analysis::failure_onsets(results) {
            text += &onset_line(&onset);
        }
    }
    if results_by_test.len() > limit {
        let left_out = results_by_test.len() - limit;
        text += &format!("and {left_out} more; raise --limit\n");
    }
    text
}

/// Sums up the results of one test at one commit in one stage.
fn commit_line(results: &[&PastResult]) -> String {
    let mut counts = OutcomeCounts::new();
    for result in results {
        *counts.entry(result.outcome.clone()).or_default() += 1;
    }
    let total_s: f64 = results.iter().map(|result| result.duration_s).sum();
    let mean = human_duration(total_s / results.len() as f64);
    let run = run_columns(results[0]);
    format!("  {run}  {mean:>7}  {}\n", outcome_list(&counts))
}

fn onset_line(onset: &Onset) -> String {
    let stage = one_line(&onset.first_failure.stage);
    let since = short_commit(onset.first_failure);
    let last_pass = match onset.last_pass {
        Some(pass) => format!("it last passed at {}", short_commit(pass)),
        None => "it has not passed there".to_owned(),
    };
    format!("  failing in {stage} since {since}; {last_pass}\n")
}

/// A line of `--flaky`, which can be appended to the file of waivers as it is.
pub fn flaky_test_line(id: &str, flaky_runs: usize, all_runs: usize, is_waived: bool) -> String {
    let runs = counted(all_runs, "run");
    let comment = if is_waived { "# waived already: " } else { "" };
    format!(
        "{comment}{} UNSTABLE (flaky in {flaky_runs} of {runs})\n",
        one_line(id)
    )
}

/// Lists at most `limit` tests of each stage.
pub fn newly_red(stages: &[NewlyRed], limit: usize) -> String {
    let mut text = String::new();
    for NewlyRed { stage, tests } in stages {
        text += &format!("newly red in the last run of {}:\n", one_line(stage));
        for id in tests.iter().take(limit) {
            text += &format!("  - {}\n", one_line(id));
        }
        if tests.len() > limit {
            text += &format!("  and {} more; raise --limit\n", tests.len() - limit);
        }
    }
    text
}

/// A line for each machine, which starts with `prefix`.
pub fn hosts(suspects: &[SuspectHost], prefix: &str) -> String {
    let line = |suspect: &SuspectHost| {
        format!(
            "{prefix}failures cluster on {}: {} in {}, against {} in {} elsewhere\n",
            one_line(&suspect.host),
            suspect.failures,
            counted(suspect.results, "result"),
            suspect.failures_elsewhere,
            suspect.results_elsewhere
        )
    };
    suspects.iter().map(line).collect()
}

/// A line of `--slowest`.
pub fn slow_test_line(id: &str, seconds: f64, run_count: usize) -> String {
    let duration = human_duration(seconds);
    let runs = counted(run_count, "run");
    format!("{duration:>8}  {runs:>9}  {}\n", one_line(id))
}

/// Counts the outcomes of all tests, for each commit and stage.
#[derive(Default)]
pub struct Commits {
    rows: BTreeMap<CommitKey, CommitRow>,
}

/// Results are counted together only if all of these fields are equal.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CommitKey {
    commit: Option<String>,
    dirty: bool,
    stage: String,
    degraded: bool,
}

/// The outcomes of one stage at one commit. `ci-run history --json` prints this.
#[derive(Serialize)]
pub struct CommitRow {
    /// The first result that was added. The next three fields are copied from it.
    #[serde(skip)]
    first_result: PastResult,
    started: String,
    commit: Option<String>,
    stage: String,
    totals: OutcomeCounts,
}

impl Commits {
    pub fn add(&mut self, result: &PastResult) {
        let key = CommitKey {
            commit: result.commit.clone(),
            dirty: result.dirty,
            stage: result.stage.clone(),
            degraded: result.degraded,
        };
        let row = self.rows.entry(key).or_insert_with(|| CommitRow {
            first_result: result.clone(),
            started: result.started.clone(),
            commit: result.commit.clone(),
            stage: result.stage.clone(),
            totals: OutcomeCounts::new(),
        });
        *row.totals.entry(result.outcome.clone()).or_default() += 1;
    }

    /// The newest `limit` rows, oldest first.
    pub fn latest(&self, limit: usize) -> Vec<&CommitRow> {
        let mut rows: Vec<_> = self.rows.values().collect();
        rows.sort_by_key(|row| &row.started);
        rows.split_off(rows.len().saturating_sub(limit))
    }

    /// A line for each of the newest `limit` rows.
    pub fn text(&self, limit: usize) -> String {
        let mut text = String::new();
        for row in self.latest(limit) {
            let run = run_columns(&row.first_result);
            text += &format!("{run}  {}\n", outcome_list(&row.totals));
        }
        text
    }
}

/// The time, commit and stage of the run that a result belongs to.
fn run_columns(result: &PastResult) -> String {
    let timestamp: String = result.started.chars().take(TIMESTAMP_CHARS).collect();
    let started = timestamp.replace('T', " ");
    let commit = short_commit(result);
    let stage = &result.stage;
    let degraded = if result.degraded { " (degraded)" } else { "" };
    one_line(&format!("{started}  {commit:11}  {stage}{degraded}"))
}

/// The start of the commit's hash, with a `+` if the checkout differed from that commit.
fn short_commit(result: &PastResult) -> String {
    let mut text: String = match &result.commit {
        Some(commit) => one_line(commit).chars().take(SHORT_COMMIT_CHARS).collect(),
        None => "no commit".to_owned(),
    };
    if result.dirty {
        text.push('+');
    }
    text
}

fn outcome_list(counts: &OutcomeCounts) -> String {
    let items: Vec<_> = counts
        .iter()
        .map(|(outcome, count)| format!("{count} {outcome}"))
        .collect();
    items.join(", ")
}
