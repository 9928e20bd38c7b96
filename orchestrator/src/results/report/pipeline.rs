//! What the console says of a pipeline, before it and at its end.

use std::path::Path;

use super::summary::totals;
use super::text::{counted, one_line, time};
use crate::results::journal::record::Stop;
use crate::results::pipeline::{Pipeline, StageRow};
use crate::results::verdict::{Verdict, is_bystander};

/// Why each stage is in, and what it should cost.
pub fn overview(pipeline: &Pipeline) -> String {
    let row = |row: &StageRow| {
        let (estimate, why) = (time(row.estimate_s), one_line(&row.why));
        format!(
            "{:>6}  {:>6}  {estimate:>9}  {:>11.1}  {why}",
            row.tests, row.reused, row.gpu_minutes
        )
    };
    let table = table(pipeline, " tests  reused  estimated  GPU minutes  why", row);
    let (stages, minutes) = (
        counted(pipeline.stages.len(), "stage"),
        pipeline.gpu_minutes,
    );
    format!(
        "{table}{stages}, {minutes:.1} GPU minutes\n{}",
        partial(pipeline)
    )
}

pub fn summary(pipeline: &Pipeline, folder: &Path) -> String {
    let row = |row: &StageRow| {
        format!(
            "{:13}  {}",
            word(row.verdict, row.stopped, row),
            totals(&row.totals)
        )
    };
    let mut text = format!(
        "\n{}\n{}",
        table(pipeline, "verdict        tests", row),
        partial(pipeline)
    );
    if pipeline.degraded {
        text += "degraded: some stages ran on missing or simulated GPUs\n";
    }
    let verdict = word(pipeline.verdict, None, &StageRow::default());
    text + &format!(
        "reports: {}\npipeline {}: {verdict}\n",
        one_line(&folder.to_string_lossy()),
        pipeline.id
    )
}

fn word(verdict: Option<Verdict>, stopped: Option<Stop>, row: &StageRow) -> &'static str {
    match verdict {
        Some(Verdict::Passed) => "PASSED",
        _ if is_bystander(stopped, &row.totals) => "stopped",
        Some(Verdict::MachineFault) => "MACHINE FAULT",
        Some(Verdict::Cancelled) => "CANCELLED",
        Some(Verdict::Failed) | None => "FAILED",
    }
}

fn table(pipeline: &Pipeline, heading: &str, row: impl Fn(&StageRow) -> String) -> String {
    let Some(width) = pipeline.stages.iter().map(|name| name.len().max(5)).max() else {
        return String::new();
    };
    let rows = pipeline
        .stages
        .iter()
        .map(|name| format!("{name:width$}  {}\n", row(&pipeline.details[name])));
    format!(
        "{:width$}  {heading}\n{}",
        "stage",
        rows.collect::<String>()
    )
}

fn partial(pipeline: &Pipeline) -> String {
    match &pipeline.left_out[..] {
        _ if !pipeline.partial => String::new(),
        [] => "partial: it runs only some tests of its stages\n".to_owned(),
        [first @ .., _] if first.len() > 5 => {
            format!(
                "partial: it leaves out {}\n",
                counted(first.len() + 1, "required stage")
            )
        }
        few => format!("partial: it leaves out {}\n", few.join(", ")),
    }
}
