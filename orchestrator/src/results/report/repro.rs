//! Suggests `ci-run repro` commands for the parts of a red run.

use crate::results::verdict::SharedRunAddress;
use std::collections::BTreeSet;

use crate::host::text::shell_quote;
use crate::results::verdict::{Report, Verdict};

/// The command that repeats the part named `part`. `folder` is the run's folder, as the user would
/// type it.
pub fn repro_command(report: &Report, folder: &str, part: &str) -> String {
    let results = match &report.shared_run {
        Some(address) => flags_for_shared_run(address, &report.stage),
        None => shell_quote(folder),
    };
    let part_number = part.trim_start_matches("part");
    format!("ci-run repro {results} --part {part_number}")
}

/// The folders of a shared run's jobs are gone with their machines, so a desk needs the store.
fn flags_for_shared_run(address: &SharedRunAddress, stage: &str) -> String {
    let mut words = vec!["--store", &address.store];
    if let Some(pull_request) = &address.pull_request {
        words.extend(["--pull-request", pull_request]);
    }
    words.extend(["--run-id", &address.run_id, "--stage", stage]);
    let quoted: Vec<_> = words.into_iter().map(shell_quote).collect();
    quoted.join(" ")
}

/// The names of the parts in which something went wrong, and which left a journal to repeat.
/// If the run failed and no part is to blame, all parts with a journal are returned.
pub fn parts_to_repeat(report: &Report) -> Vec<&str> {
    if report.shared_run.is_some() && report.tests.is_empty() {
        return Vec::new();
    }
    let red_parts = red_parts(report);
    let repeat_all = red_parts.is_empty() && report.verdict == Verdict::Failed;
    report
        .parts
        .iter()
        .filter(|part| part.real_s.is_some())
        .map(|part| part.name.as_str())
        .filter(|name| repeat_all || red_parts.contains(name))
        .collect()
}

/// The names of the parts that have a red test or a red fault.
fn red_parts(report: &Report) -> BTreeSet<&str> {
    let mut parts = BTreeSet::new();
    for test in report.tests.iter().filter(|test| test.outcome.is_red()) {
        // A test that could not be started has no part, but its attempt says where it was tried.
        let last_tried_in = test.details.last().map(|attempt| attempt.part.as_str());
        if let Some(part) = test.part.as_deref().or(last_tried_in) {
            parts.insert(part);
        }
    }
    for listed in &report.faults {
        if listed.fault.is_red()
            && let Some(part) = &listed.part
        {
            parts.insert(part.as_str());
        }
    }
    parts
}
