//! The tables of stages that are shown before a pipeline starts and at its end.

use std::path::Path;

use super::colour::Colouring;
use super::summary::savings;
use super::summary::triage_hint;
use super::totals::totals;
use super::{red_tests, triage};
use crate::host::text::shell_quote;
use crate::host::text::{counted, human_duration, one_line};
use crate::results::pipeline::{NOT_NEEDED_BECAUSE, Pipeline, PipelineStage};
use crate::results::verdict::AffectedSummary;
use crate::results::verdict::Report;
use crate::results::verdict::Verdict;

/// If a pipeline leaves out more required stages than this, they are counted instead of named.
const MAX_NAMED_STAGES: usize = 6;

/// Shows why each stage was chosen, and what it is estimated to cost.
pub fn overview(pipeline: &Pipeline) -> String {
    let heading = " tests  reused  estimated  GPU minutes  why";
    let mut text = stage_table(pipeline, heading, overview_columns);
    let stages = counted(pipeline.stages.len(), "stage");
    text += &format!("{stages}, {:.1} GPU minutes\n", pipeline.gpu_minutes);
    text += &not_needed_note(pipeline);
    text += &partial_note(pipeline);
    text
}

fn overview_columns(stage: &PipelineStage) -> String {
    let estimate = human_duration(stage.estimate_s);
    let mut reason = one_line(&stage.why);
    if stage.allow_failure {
        reason += "; allowed to fail";
    }
    format!(
        "{:>6}  {:>6}  {estimate:>9}  {:>11.1}  {reason}",
        stage.tests, stage.reused, stage.gpu_minutes
    )
}

/// Shows each stage's verdict and totals, and then the verdict of the pipeline in `folder`.
/// `red_reports` are those of the stages that have not passed.
pub fn summary(
    pipeline: &Pipeline,
    red_reports: &[Report],
    folder: &Path,
    colouring: Colouring,
) -> String {
    let table = stage_table(pipeline, "verdict        tests", summary_columns);
    let mut text = format!("\n{table}\n");
    let (allowed, blocking): (Vec<_>, Vec<_>) = red_reports
        .iter()
        .filter(|report| !report.is_shown_as_stopped())
        .partition(|report| pipeline.allows_failure_of(&report.stage));
    text += &red_tests::render(&blocking, true, colouring);
    let of_allowed = red_tests::render(&allowed, true, colouring);
    if !of_allowed.is_empty() {
        text += &format!("allowed to fail: {of_allowed}");
    }
    if let Some(labels) = &pipeline.triage {
        text += &triage::render(labels);
    }
    text += &not_needed_note(pipeline);
    text += &partial_note(pipeline);
    let of_stages = pipeline.details.values().flat_map(|stage| &stage.affected);
    text += &savings(AffectedSummary::total(of_stages).as_ref());
    if pipeline.degraded {
        text += "degraded: some stages ran on missing or simulated GPUs\n";
    }
    text += &format!("reports: {}\n", one_line(&folder.to_string_lossy()));
    if red_reports.iter().any(Report::has_failed_test) {
        let folder = shell_quote(&folder.to_string_lossy());
        text += &format!("to run the red tests: ci-run pipeline --failed {folder}\n");
        if pipeline.commit.is_some() && pipeline.triage.is_none() {
            text += &triage_hint(&folder);
        }
    }
    let verdict = verdict_label(pipeline.verdict);
    text += &format!("pipeline {}: {verdict}\n", pipeline.id);
    text
}

fn summary_columns(stage: &PipelineStage) -> String {
    let has_passed = stage.verdict == Some(Verdict::Passed);
    let verdict = if !has_passed && stage.is_stopped_for_failure_elsewhere() {
        "stopped"
    } else {
        verdict_label(stage.verdict)
    };
    let mut columns = format!("{verdict:13}  {}", totals(&stage.totals));
    if stage.is_allowed_failure() {
        columns += " (allowed to fail)";
    }
    columns
}

/// A missing verdict counts as a failure.
fn verdict_label(verdict: Option<Verdict>) -> &'static str {
    match verdict {
        Some(Verdict::Passed) => "PASSED",
        Some(Verdict::MachineFault) => "MACHINE FAULT",
        Some(Verdict::Cancelled) => "CANCELLED",
        Some(Verdict::Failed) | None => "FAILED",
    }
}

/// A table whose first column is the stage's name. `heading` and `columns` supply the rest of each
/// line. A pipeline without stages gets no table.
fn stage_table(
    pipeline: &Pipeline,
    heading: &str,
    columns: fn(&PipelineStage) -> String,
) -> String {
    let Some(longest_name) = pipeline.stages.iter().map(String::len).max() else {
        return String::new();
    };
    let width = longest_name.max("stage".len());
    let mut table = format!("{:width$}  {heading}\n", "stage");
    for name in &pipeline.stages {
        table += &format!("{name:width$}  {}\n", columns(&pipeline.details[name]));
    }
    table
}

/// A line with the stages that the change does not concern, or nothing if there are none.
fn not_needed_note(pipeline: &Pipeline) -> String {
    if pipeline.not_needed.is_empty() {
        return String::new();
    }
    let names = pipeline.not_needed.join(", ");
    format!("not needed, {NOT_NEEDED_BECAUSE}: {names}\n")
}

/// A line that says why the pipeline is partial, or nothing if it is not.
fn partial_note(pipeline: &Pipeline) -> String {
    if !pipeline.partial {
        return String::new();
    }
    if pipeline.left_out.is_empty() {
        return "partial: it runs only some tests of its stages\n".to_owned();
    }
    let stages = if pipeline.left_out.len() > MAX_NAMED_STAGES {
        counted(pipeline.left_out.len(), "required stage")
    } else {
        pipeline.left_out.join(", ")
    };
    format!("partial: it leaves out {stages}\n")
}
