//! Decides which commit statuses the bot sets.
//!
//! The required status, `ci-run` by default, lets a pull request merge. The progress status,
//! `ci-run/run`, follows every run. They are separate because a run may turn out not to count, and
//! must then leave the required status as it was.

use super::message::{CommitStatus, Message, StatusState};
use super::reply_format::ShownState;
use super::run_result::PipelineResults;
use super::task::{ApprovedRun, Conclusion, RunResult, Task};
use crate::host::text::printable;

/// GitHub's limit for the description of a status.
const MAX_DESCRIPTION_CHARS: usize = 140;

pub fn run_queued(task: &Task, run: &ApprovedRun) -> Message {
    status(
        &run.commit,
        &progress_status(&run.required_status),
        StatusState::Pending,
        &format!("Run {} is under way", task.id),
    )
}

pub fn run_ended(
    task: &Task,
    run: &ApprovedRun,
    result: &RunResult,
    results: Option<&PipelineResults>,
) -> Vec<Message> {
    let state = match result.conclusion {
        Conclusion::Success => StatusState::Success,
        Conclusion::Failure => StatusState::Failure,
        Conclusion::MachineFault | Conclusion::Aborted => StatusState::Error,
    };
    let is_decisive = decides_required_status(run, result, results);

    let mut description = format!("Run {}: {}", task.id, ShownState::Ended(result.conclusion));
    if !is_decisive && !result.is_full && result.conclusion != Conclusion::Aborted {
        description += ", partly tested";
    }

    let progress = progress_status(&run.required_status);
    let required = &run.required_status;
    let mut statuses = vec![status(&run.commit, &progress, state, &description)];
    if is_decisive {
        statuses.push(status(&run.commit, required, state, &description));
    } else if task.is_from_merge_queue() {
        // Without the required status, the group would block the merge queue until its timeout.
        let state = StatusState::Error;
        statuses.push(status(&run.commit, required, state, &description));
    }
    statuses
}

/// Whether the run says enough about the commit to set the required status.
fn decides_required_status(
    run: &ApprovedRun,
    result: &RunResult,
    results: Option<&PipelineResults>,
) -> bool {
    match result.conclusion {
        // A pass of only some tests, or on simulated GPUs, must not let the pull request merge.
        Conclusion::Success => result.is_full,
        // A failure counts even if it left no results, as when set-up fails. Otherwise an earlier
        // pass of the same commit would still stand.
        Conclusion::Failure => {
            let is_unreliable = results.is_some_and(|results| {
                results.pipeline.has_degraded_verdict() || results.pipeline.dirty
            });
            !run.partial && !is_unreliable
        }
        Conclusion::MachineFault | Conclusion::Aborted => false,
    }
}

pub fn merge_group_cannot_run(commit: &str, required_status: &str) -> Message {
    let description = "The merge group cannot run";
    status(commit, required_status, StatusState::Error, description)
}

pub fn passed_untested(commit: &str, required_status: &str, description: &str) -> Vec<Message> {
    let progress = progress_status(required_status);
    vec![
        status(commit, &progress, StatusState::Success, description),
        status(commit, required_status, StatusState::Success, description),
    ]
}

/// Returns the name of the status that follows every run.
fn progress_status(required_status: &str) -> String {
    format!("{required_status}/run")
}

fn status(commit: &str, context: &str, state: StatusState, description: &str) -> Message {
    // A description is one line, and GitHub refuses characters that take four bytes in UTF-8.
    let is_unsupported = |character: char| character == '\n' || character.len_utf8() > 3;
    let description = printable(description).replace(is_unsupported, " ");
    Message::Status(CommitStatus {
        commit: commit.to_owned(),
        context: context.to_owned(),
        state,
        description: description.chars().take(MAX_DESCRIPTION_CHARS).collect(),
    })
}
