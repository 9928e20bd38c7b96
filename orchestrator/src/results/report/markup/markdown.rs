//! Renders reports as GitHub's Markdown. Users' text appears only in code spans and code blocks.

use super::code::table_cell;
use super::finding::Subject;
use super::finding::{Finding, findings};
use crate::host::text::counted;
use crate::results::pipeline::{NOT_NEEDED_BECAUSE, Pipeline};
use crate::results::triage::{Triage, evidence_of, short_commit};
use crate::results::verdict::AffectedSummary;
use crate::results::verdict::Verdict;

pub use super::code::{code_block, code_span};
pub use super::finding::ReportWithLogs;

const MAX_FINDINGS: usize = 200;
const MAX_TESTS_OF_A_CAUSE: usize = 10;
/// Only this many findings are shown with their output.
const MAX_WITH_OUTPUT: usize = 20;
/// The room that is reserved for the line that says what was left out.
const LEFT_OUT_NOTE_BYTES: usize = 100;

/// A paragraph with the pipeline's verdict, and with what the pipeline does not prove.
pub fn heading(pipeline: &Pipeline) -> String {
    let verdict = pipeline.verdict.map_or("planned", verdict_label);
    let mut text = format!("Pipeline {}: {verdict}", code_span(&pipeline.id));
    if pipeline.partial {
        text += ", partial";
    }
    if !pipeline.left_out.is_empty() {
        text += &format!(
            ". It leaves out {}",
            code_span(&pipeline.left_out.join(", "))
        );
    }
    if !pipeline.not_needed.is_empty() {
        let names = code_span(&pipeline.not_needed.join(", "));
        text += &format!(". Not needed, {NOT_NEEDED_BECAUSE}: {names}");
    }
    text + "\n\n"
}

/// The labels of the red tests with their evidence, in at most `max_bytes`.
pub fn triage(triage: &Triage, max_bytes: usize) -> String {
    let base = code_span(&short_commit(&triage.base));
    let heading = format!("Triage against {base}: {}.\n\n", triage.describe());
    let groups = triage.groups();
    let items = groups.iter().map(|group| {
        let first = group[0];
        let shown = group.iter().take(MAX_TESTS_OF_A_CAUSE);
        let ids: Vec<_> = shown.map(|test| code_span(&test.id)).collect();
        let mut item = format!("- **{}** {}", first.label.name(), ids.join(", "));
        if group.len() > ids.len() {
            item += &format!(" and {} more", group.len() - ids.len());
        }
        item += &format!(": {}", code_span(&evidence_of(group)));
        if let Some(evidence) = &first.commit_evidence {
            item += &format!(", commit: {}", code_span(evidence));
        }
        item + "\n"
    });
    join_within(max_bytes, heading, items, groups.len(), "label") + "\n"
}

/// Renders the heading, a table of the stages and then their findings, in at most `max_bytes`.
pub fn render(heading: &str, stages: &[ReportWithLogs], max_bytes: usize) -> String {
    let heading = format!("{heading}{}", savings(stages));
    let table = stage_table(&heading, stages, max_bytes / 2);
    let list = finding_list(stages, max_bytes.saturating_sub(table.len()));
    table + &list
}

/// A paragraph on what `--affected` saved, with the first escapes that an audit found.
fn savings(stages: &[ReportWithLogs]) -> String {
    let of_stages = stages.iter().flat_map(|stage| &stage.report.affected);
    let Some(total) = AffectedSummary::total(of_stages) else {
        return String::new();
    };
    let mut text = format!("{}.\n\n", total.describe());
    for id in total.escapes.iter().take(MAX_WITH_OUTPUT) {
        text += &format!(
            "**Escape**: {} is red, and would have been reused.\n\n",
            code_span(id)
        );
    }
    text
}

/// The heading, and a row for each stage. Stages that passed come last, so they are cut first.
fn stage_table(heading: &str, stages: &[ReportWithLogs], max_bytes: usize) -> String {
    if stages.is_empty() {
        return join_within(
            max_bytes,
            heading.to_owned(),
            std::iter::empty(),
            0,
            "stage",
        );
    }
    let mut stages = stages.to_vec();
    stages.sort_by_key(|stage| {
        (
            stage.report.verdict == Verdict::Passed,
            stage.report.is_shown_as_stopped(),
            stage.allow_failure,
        )
    });

    let header = format!("{heading}| Stage | Verdict | Tests |\n|---|---|---|\n");
    let rows = stages.iter().map(table_row);
    join_within(max_bytes, header, rows, stages.len(), "stage")
}

fn table_row(stage: &ReportWithLogs) -> String {
    let report = stage.report;
    let mut verdict = if report.is_shown_as_stopped() {
        "stopped".to_owned()
    } else {
        verdict_label(report.verdict).to_owned()
    };
    if stage.allow_failure && report.verdict != Verdict::Passed {
        verdict += ", allowed to fail";
    }
    if report.partial {
        verdict += ", partial";
    }
    if let Some(reason) = &report.degraded_reason {
        verdict += &format!(", degraded: {}", table_cell(reason));
    }
    let totals: Vec<_> = report
        .totals
        .iter()
        .map(|(outcome, count)| format!("{count} {}", outcome.name()))
        .collect();
    let mut tests = totals.join(", ");
    if let Some(cases) = report.case_totals() {
        tests += &format!(" (cases in commands: {cases})");
    }
    let stage = table_cell(&report.stage);
    format!("| {stage} | {verdict} | {tests} |\n")
}

fn verdict_label(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Passed => "passed",
        Verdict::Failed => "**failed**",
        Verdict::MachineFault => "**machine fault**",
        Verdict::Cancelled => "**cancelled**",
    }
}

/// A paragraph for each finding, the first ones with their output.
fn finding_list(stages: &[ReportWithLogs], max_bytes: usize) -> String {
    let findings = findings(stages);
    // The iterator is lazy, so no more logs are read once the room is used up.
    let listed = findings.iter().take(MAX_FINDINGS).enumerate();
    let items = listed.map(|(index, finding)| {
        let mut item = finding_line(finding, stages.len());
        item += &other_tests(finding, stages.len());
        if index < MAX_WITH_OUTPUT {
            item += &collapsed_output(&finding.read_output());
        }
        item
    });
    join_within(max_bytes, String::new(), items, findings.len(), "finding")
}

/// The line names the finding's stage only if there are several stages.
fn finding_line(finding: &Finding, stage_count: usize) -> String {
    let mut line = format!("\n**{}** {}", finding.kind(), code_span(&finding.name()));
    if stage_count > 1 {
        line += &format!(" in {}", code_span(finding.stage_name()));
    }
    if !finding.reason().is_empty() {
        line += &format!(": {}", code_span(finding.reason()));
    }
    if let Subject::Test(test) = finding.subject
        && let Some(place) = test.place()
    {
        line += &format!(" at {}", code_span(&place.at.to_string()));
    }
    line + "\n"
}

/// A list of the further tests that have the finding's cause.
fn other_tests(finding: &Finding, stage_count: usize) -> String {
    let others = &finding.others;
    if others.is_empty() {
        return String::new();
    }
    let mut text = format!(
        "\nThe same cause in {}:\n\n",
        counted(others.len(), "more test")
    );
    for (stage, test) in others.iter().take(MAX_TESTS_OF_A_CAUSE) {
        text += &format!("- {}", code_span(&test.id));
        if stage_count > 1 {
            text += &format!(" in {}", code_span(stage));
        }
        text.push('\n');
    }
    if others.len() > MAX_TESTS_OF_A_CAUSE {
        text += &format!("- and {} more\n", others.len() - MAX_TESTS_OF_A_CAUSE);
    }
    text
}

fn collapsed_output(output: &str) -> String {
    if output.trim().is_empty() {
        return String::new();
    }
    format!(
        "\n<details><summary>Output</summary>\n\n{}\n</details>\n",
        code_block(output)
    )
}

/// Appends items to `text` while they fit in `max_bytes`, and then says how many of `total` were
/// left out. Returns nothing if even that is too long.
///
/// An item is never cut, because that could leave a code block open.
fn join_within(
    max_bytes: usize,
    mut text: String,
    items: impl Iterator<Item = String>,
    total: usize,
    noun: &str,
) -> String {
    let mut left_out = total;
    for item in items {
        if text.len() + item.len() + LEFT_OUT_NOTE_BYTES > max_bytes {
            break;
        }
        text += &item;
        left_out -= 1;
    }
    if left_out > 0 {
        let count = counted(left_out, noun);
        text += &format!("\nLeft out: {count}. The run's reports hold all.\n");
    }
    if text.len() > max_bytes {
        return String::new();
    }
    text
}
