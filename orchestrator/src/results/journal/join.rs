//! Joins the journals of the jobs that ran one part in turn, so that the part has a single journal.

use std::collections::HashMap;

use jiff::Timestamp;

use super::fault::{Fault, FaultCode};
use super::in_memory::Journal;
use super::record::{Begin, Line, Record};
use crate::plan::format::rounded;

impl Journal {
    /// Appends the journal of the next job that ran this part.
    ///
    /// `path_prefix` is the relative path from this journal's folder to the later job's files.
    pub fn append_job(&mut self, job_number: usize, later: Journal, path_prefix: &str) {
        // The clocks of two nodes may differ, but the later job cannot start before our last line.
        let start_gap = seconds_between_starts(&self.begin, &later.begin).unwrap_or(0.0);
        let time_offset = start_gap.max(self.last_line_at());
        let commit_fault = self.wrong_commit_in(&later);

        self.remove_finish();
        self.lines.push(Line {
            at: time_offset,
            record: Record::Job {
                number: job_number,
                host: later.begin.host.clone(),
            },
        });
        for mut line in later.lines {
            line.at = rounded(line.at + time_offset);
            prefix_paths(&mut line.record, path_prefix);
            self.lines.push(line);
        }

        if let Some(fault) = commit_fault {
            self.add(Record::Fault(fault));
            self.add(Record::CheckoutChanged { new_commit: None });
            if self.is_finished() {
                // The `Finish` record must stay the last line.
                self.finish(self.stop());
            }
        }
        self.begin = joined_begin(std::mem::take(&mut self.begin), later.begin);
    }

    /// Gives each attempt a higher generation than its test has in the `earlier` journals. A test can
    /// move between parts, and the clocks of their machines cannot tell the order.
    pub fn order_attempts_after(&mut self, earlier: &[Journal]) {
        let mut next_generations = HashMap::new();
        for record in earlier.iter().flat_map(Journal::records) {
            let (test, generation) = match record {
                Record::Start { test } => (test, 0),
                Record::End(attempt) => (&attempt.test, attempt.generation),
                _ => continue,
            };
            let next = next_generations.entry(test).or_insert(0);
            *next = (generation + 1).max(*next);
        }
        for attempt in self.attempts_mut() {
            attempt.generation = next_generations.get(&attempt.test).copied().unwrap_or(0);
        }
    }

    /// The fault to report if the later job has results, and saw a commit other than ours.
    fn wrong_commit_in(&self, later: &Journal) -> Option<Fault> {
        let planned = self.begin.commit.as_ref()?;
        if !later.has_results() {
            return None;
        }
        let commits_moved_to = later.records().filter_map(|record| match record {
            Record::CheckoutChanged { new_commit } => new_commit.as_ref(),
            _ => None,
        });
        let mut commits_seen = later.begin.commit.iter().chain(commits_moved_to);
        let other = commits_seen.find(|commit| *commit != planned)?;
        let message = format!(
            "the pipeline is for commit {planned}, but the checkout moved to {other} while it ran"
        );
        Some(Fault::error(FaultCode::MixedCommits, message))
    }
}

fn seconds_between_starts(earlier: &Begin, later: &Begin) -> Option<f64> {
    let earlier_start: Timestamp = earlier.started.parse().ok()?;
    let later_start: Timestamp = later.started.parse().ok()?;
    Some(later_start.duration_since(earlier_start).as_secs_f64())
}

/// The first line of the joined journal.
fn joined_begin(earlier: Begin, later: Begin) -> Begin {
    Begin {
        run_id: earlier.run_id,
        started: earlier.started,
        degraded: later.degraded.or(earlier.degraded),
        // A job shares the pipeline's checkout, so it ran the pipeline's commit even if its node
        // has no git to confirm that.
        commit: earlier.commit.or(later.commit),
        dirty: earlier.dirty || later.dirty,
        ..later
    }
}

/// Puts `prefix` before the paths of the logs and folders that the record refers to.
fn prefix_paths(record: &mut Record, prefix: &str) {
    let add_prefix = |path: &mut String| path.insert_str(0, prefix);
    match record {
        Record::End(attempt) => {
            if let Some(output) = &mut attempt.output {
                add_prefix(&mut output.file);
            }
            for server_log in attempt.server_logs.values_mut() {
                add_prefix(&mut server_log.file);
            }
        }
        Record::Fault(fault) => {
            if let Some(output) = &mut fault.output {
                add_prefix(&mut output.file);
            }
        }
        Record::ImportFailed { output, .. } => add_prefix(&mut output.file),
        Record::ServerStarting { log, .. } => add_prefix(log),
        Record::Profiled(profile) => {
            for file in &mut profile.files {
                add_prefix(file);
            }
        }
        Record::Recording { folder, .. } => add_prefix(folder),
        _ => {}
    }
}
