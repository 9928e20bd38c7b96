//! Words the replies about runs and untested passes, and pairs each reply with its statuses.
//!
//! The bot never reads this wording back. The pieces that it does read come from `reply_format.rs`,
//! and a reply's opening must stay at the very start of its text.
//!
//! Text from a commenter or from the pull request goes only into code spans and code blocks, so
//! that it cannot mention anybody, link anywhere or add markup in the bot's name.

use super::message::Message;
use super::reply_format::{self, PARTIAL_RUN_PHRASE, ShownState};
use super::run_result::PipelineResults;
use super::statuses;
use super::task::{ApprovedRun, Conclusion, RunResult, Task};
use crate::host::text::counted;
use crate::results::pipeline::{NOT_NEEDED_BECAUSE, Pipeline};
use crate::results::report::markdown::{self, ReportWithLogs, code_block, code_span};
use crate::results::report::parts_to_repeat;
use crate::results::verdict::Report;

/// The room for test results in a reply. GitHub allows 65,536 characters in a comment.
const MAX_RESULTS_BYTES: usize = 37_000;
const MAX_TRIAGE_BYTES: usize = 8_000;
/// A reply lists at most this many stage names, and this many `repro` commands.
const MAX_LISTED: usize = 10;

/// A commit that `skip` or `reuse-pipeline` passes without testing it.
pub struct UntestedPass<'p> {
    pub commit: &'p str,
    pub required_status: &'p str,
    /// What the commenter did: `skipped` or `accepted`.
    pub verb: &'p str,
    /// Why the commit needs no test, as plain text.
    pub reason: &'p str,
    /// A sentence of Markdown about the last run that finished.
    pub last_tested: &'p str,
}

/// Returns the message that sets the task's reply to this Markdown.
pub fn with_body(task: &Task, body: String) -> Message {
    Message::Reply {
        task_id: task.id,
        body,
    }
}

pub fn run_queued(task: &Task, run: &ApprovedRun) -> Vec<Message> {
    vec![
        under_way(task, run, ShownState::Queued, 0),
        statuses::run_queued(task, run),
    ]
}

pub fn run_started(task: &Task, run: &ApprovedRun) -> Message {
    under_way(task, run, ShownState::Running, 0)
}

/// Returns the reply that shows how many of the pipeline's stages have ended so far.
pub fn run_progress(task: &Task, run: &ApprovedRun, pipeline: &Pipeline) -> Message {
    let ended_stages = pipeline
        .details
        .values()
        .filter(|details| details.verdict.is_some())
        .count();
    under_way(task, run, ShownState::Running, ended_stages)
}

/// Returns the final reply and statuses of a run. `note` is Markdown that says why the run was
/// aborted, or shows what the pipeline printed if it left no results.
pub fn run_ended(
    task: &Task,
    run: &ApprovedRun,
    result: &RunResult,
    results: Option<&PipelineResults>,
    note: &str,
) -> Vec<Message> {
    let mut body = heading(task, run, ShownState::Ended(result.conclusion));
    body += "\n";
    if result.conclusion == Conclusion::MachineFault {
        body += "The machine was at fault, not this change.\n\n";
    }
    body += &partial_run_notice(run);
    body += &not_needed_notice(run);
    body += note;
    body += "\n";
    if let Some(results) = results {
        body += &describe_results(results);
    }
    if result.conclusion != Conclusion::Success {
        body += &how_to_run_again(task, run, result);
    }

    let mut messages = vec![with_body(task, body)];
    messages.extend(statuses::run_ended(task, run, result, results));
    messages
}

/// Returns the reply and status that fail a merge group. `reason` is plain text.
pub fn merge_group_cannot_run(
    task: &Task,
    commit: &str,
    required_status: &str,
    reason: &str,
) -> Vec<Message> {
    let opening = reply_format::merge_group_opening(ShownState::Ended(Conclusion::Failure));
    let body = format!(
        "{opening}: {} cannot run.\n\n{}",
        code_span(commit),
        code_block(reason)
    );
    vec![
        with_body(task, body),
        statuses::merge_group_cannot_run(commit, required_status),
    ]
}

/// Returns the reply and statuses that pass a commit. All of them record who asked, and why.
pub fn passed_untested(task: &Task, pass: &UntestedPass) -> Vec<Message> {
    let UntestedPass {
        commit,
        required_status,
        verb,
        reason,
        last_tested,
    } = pass;
    let author = &task.request.author;
    let body = format!(
        "{}, {verb} by {}: {}\n\n{last_tested}\n",
        reply_format::untested_opening(commit),
        code_span(author),
        code_span(reason)
    );
    let description = format!("Not tested; {verb} by {author}: {reason}");
    let statuses = statuses::passed_untested(commit, required_status, &description);

    let mut messages = vec![with_body(task, body)];
    messages.extend(statuses);
    messages
}

fn under_way(task: &Task, run: &ApprovedRun, state: ShownState, ended_stages: usize) -> Message {
    let mut stage_count = counted(run.stages.len(), "stage");
    if ended_stages > 0 {
        stage_count += &format!(", of which {ended_stages} have ended");
    }
    let body = format!(
        "{}\n{stage_count}: {}\n{}",
        heading(task, run, state),
        list_stages(&run.stages),
        partial_run_notice(run)
    );
    with_body(task, body)
}

/// Returns the first line of a run's reply.
fn heading(task: &Task, run: &ApprovedRun, state: ShownState) -> String {
    if task.is_from_merge_queue() {
        let opening = reply_format::merge_group_opening(state);
        return format!("{opening}: run {} of {}\n", task.id, code_span(&run.commit));
    }
    let opening = reply_format::run_opening(state, task.id, &run.commit);
    format!(
        "{opening}, asked for by {}\n",
        code_span(&task.request.author)
    )
}

/// Returns a paragraph on what a partial run leaves out, and nothing for any other run.
fn partial_run_notice(run: &ApprovedRun) -> String {
    if !run.partial {
        return String::new();
    }
    let left_out = if run.left_out.is_empty() {
        "some tests".to_owned()
    } else {
        list_stages(&run.left_out)
    };
    format!(
        "\n{PARTIAL_RUN_PHRASE}: it leaves out {left_out}, \
         and does not set the required status.\n\n"
    )
}

/// Returns a paragraph on the stages that the change does not concern, if there are any.
fn not_needed_notice(run: &ApprovedRun) -> String {
    if run.not_needed.is_empty() {
        return String::new();
    }
    let stages = list_stages(&run.not_needed);
    format!("Not needed, {NOT_NEEDED_BECAUSE}: {stages}.\n\n")
}

fn list_stages(stages: &[String]) -> String {
    let mut items: Vec<_> = stages
        .iter()
        .take(MAX_LISTED)
        .map(|stage| code_span(stage))
        .collect();
    if stages.len() > MAX_LISTED {
        items.push(format!("{} more", stages.len() - MAX_LISTED));
    }
    items.join(", ")
}

fn describe_results(results: &PipelineResults) -> String {
    let PipelineResults {
        pipeline,
        reports,
        folder,
    } = results;
    let mut text = String::new();
    if pipeline.has_degraded_verdict() {
        text += "It ran on missing or simulated GPUs, so it cannot pass the required status.\n\n";
    }
    if pipeline.dirty {
        text += "It ran uncommitted files, so it cannot pass the required status.\n\n";
    }
    if let Some(triage) = &pipeline.triage {
        text += &markdown::triage(triage, MAX_TRIAGE_BYTES);
    }
    text += &render_reports(pipeline, reports);
    text += &format!(
        "\nPipeline {}, in {}.\n",
        code_span(&pipeline.id),
        code_span(folder)
    );

    let commands = repro_commands(reports, folder);
    if !commands.is_empty() {
        text += "\nTo repeat it at a desk:\n\n";
        text += &code_block(&commands.join("\n"));
    }
    text
}

fn render_reports(pipeline: &Pipeline, reports: &[Report]) -> String {
    if reports.is_empty() {
        return "No test ran.\n".to_owned();
    }
    // The reply quotes no logs. The pull request's code could replace a log with a link to one of
    // the bot's private files, which the bot would then publish.
    let stages: Vec<_> = reports
        .iter()
        .map(|report| ReportWithLogs {
            report,
            logs: &|_, _| String::new(),
            allow_failure: pipeline.allows_failure_of(&report.stage),
        })
        .collect();
    markdown::render("", &stages, MAX_RESULTS_BYTES)
}

/// Returns the `ci-run repro` commands for the first few parts that went wrong.
fn repro_commands(reports: &[Report], pipeline_folder: &str) -> Vec<String> {
    let mut commands = Vec::new();
    for report in reports {
        if !report.has_failed_test() && report.faults.is_empty() {
            continue;
        }
        let stage_folder = format!("{pipeline_folder}/{}", report.stage);
        for part in parts_to_repeat(report) {
            // The names come from the pull request, and people paste these lines into a shell.
            let quoted = shlex::try_join(["ci-run", "repro", &stage_folder, "--part", part]);
            if let Ok(command) = quoted {
                commands.push(command);
            }
        }
    }
    commands.truncate(MAX_LISTED);
    commands
}

fn how_to_run_again(task: &Task, run: &ApprovedRun, result: &RunResult) -> String {
    if task.is_from_merge_queue() {
        return "\nIt runs again when the pull request is queued again.\n".to_owned();
    }
    let commit_flag = if run.from_fork {
        format!(" --commit {}", run.commit)
    } else {
        String::new()
    };
    let run_all = code_span(&format!("/bot run{commit_flag}"));
    let mut text = format!("\nTo run again, comment {run_all}, which reuses this commit's passes");
    if !result.red_stages.is_empty() {
        let run_failed = code_span(&format!("/bot run --failed{commit_flag}"));
        text += &format!(", or {run_failed} for the red tests alone");
        if run.triage_base.is_none() {
            text += &format!(
                ". Add {} to learn if this change is the cause",
                code_span("--triage")
            );
        }
    }
    text + ".\n"
}
