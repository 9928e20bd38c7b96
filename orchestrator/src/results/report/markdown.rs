//! Reports as GitHub's Markdown. Users' text stands only in code spans and code blocks, where it makes no
//! mention, link, emoji or HTML.

use super::finding::Finding;
use super::text::{counted, printable, shortened};
use crate::results::pipeline::Pipeline;
use crate::results::verdict::{Report, Verdict, is_bystander};

pub use super::finding::Stage;

const SPAN_BYTES: usize = 500;
const BLOCK_BYTES: usize = 6000;
/// Findings past this many are shown without their output.
const WITH_OUTPUT: usize = 20;
const LISTED: usize = 200;
const LONGEST_ROW: usize = 30;
/// Room for the line that says what was left out.
const CLOSING_BYTES: usize = 100;

/// A pipeline's verdict, and what it does not prove.
pub fn heading(pipeline: &Pipeline) -> String {
    let mut text = format!(
        "Pipeline {}: {}",
        code(&pipeline.id),
        pipeline.verdict.map_or("planned", word)
    );
    if pipeline.partial {
        text += ", partial";
    }
    if !pipeline.left_out.is_empty() {
        text += &format!(". It leaves out {}", code(&pipeline.left_out.join(", ")));
    }
    text + "\n\n"
}

/// The heading, a table of the stages and then their findings, in at most `limit` bytes.
pub fn render(heading: &str, stages: &[Stage], limit: usize) -> String {
    let head = format!("{heading}| Stage | Verdict | Tests |\n|---|---|---|\n");
    let mut reports: Vec<_> = stages.iter().map(|stage| stage.report).collect();
    reports.sort_by_key(|report| report.verdict == Verdict::Passed);
    let table = within(
        limit / 2,
        head,
        reports.iter().map(|report| table_row(report)),
        reports.len(),
        "stage",
    );
    let findings = findings(stages, limit.saturating_sub(table.len()));
    table + &findings
}

/// What went wrong, with its output, in at most `limit` bytes.
pub fn findings(stages: &[Stage], limit: usize) -> String {
    let all = Finding::all(stages);
    let items = all
        .iter()
        .take(LISTED)
        .enumerate()
        .map(|(index, &(stage, found))| {
            let mut item = format!("\n**{}** {}", found.kind(), code(&found.name()));
            if stages.len() > 1 {
                item += &format!(" in {}", code(&stage.report.stage));
            }
            if !found.reason().is_empty() {
                item += &format!(": {}", code(found.reason()));
            }
            item.push('\n');
            let output = if index < WITH_OUTPUT {
                found.output(stage.logs)
            } else {
                String::new()
            };
            if !output.trim().is_empty() {
                item += &format!(
                    "\n<details><summary>Output</summary>\n\n{}\n</details>\n",
                    block(&output)
                );
            }
            item
        });
    within(limit, String::new(), items, all.len(), "finding")
}

/// Only whole items, since a cut could leave a code block open.
fn within(
    limit: usize,
    mut text: String,
    items: impl Iterator<Item = String>,
    count: usize,
    noun: &str,
) -> String {
    let mut left = count;
    for item in items {
        if text.len() + item.len() + CLOSING_BYTES > limit {
            break;
        }
        text += &item;
        left -= 1;
    }
    if left > 0 {
        text += &format!(
            "\nLeft out: {}. The run's reports hold all.\n",
            counted(left, noun)
        );
    }
    if text.len() > limit {
        String::new()
    } else {
        text
    }
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Passed => "passed",
        Verdict::Failed => "**failed**",
        Verdict::MachineFault => "**machine fault**",
        Verdict::Cancelled => "**cancelled**",
    }
}

fn table_row(report: &Report) -> String {
    let is_stopped =
        report.verdict == Verdict::Failed && is_bystander(report.stopped, &report.totals);
    let mut verdict = if is_stopped {
        "stopped"
    } else {
        word(report.verdict)
    }
    .to_owned();
    if report.partial {
        verdict += ", partial";
    }
    if let Some(why) = &report.degraded_reason {
        verdict += &format!(", degraded: {}", cell(why));
    }
    let totals: Vec<_> = report
        .totals
        .iter()
        .map(|(outcome, count)| format!("{count} {}", outcome.name()))
        .collect();
    format!(
        "| {} | {verdict} | {} |\n",
        cell(&report.stage),
        totals.join(", ")
    )
}

/// A code span of one line. Something must stand before it on its line, or it could open a block.
pub fn code(text: &str) -> String {
    let text = shortened(printable(text).trim(), SPAN_BYTES).replace('\n', " ");
    let (text, fence) = fenced(&text, 1);
    format!("{fence} {text} {fence}")
}

/// A code span for a table. Parsers disagree on `\\|`, so a bar becomes a look-alike that ends no cell.
pub fn cell(text: &str) -> String {
    code(&text.replace('|', "\u{2223}"))
}

/// A code block, for the start of a line.
pub fn block(text: &str) -> String {
    let text = shortened(printable(text).trim_matches('\n'), BLOCK_BYTES);
    let (text, fence) = fenced(&text, 3);
    format!("{fence}text\n{text}\n{fence}\n")
}

/// The text, and more backticks than it has in a row. Long rows are broken up: GitHub's parser takes no long fence.
fn fenced(text: &str, least: usize) -> (String, String) {
    let row = "`".repeat(LONGEST_ROW);
    let text = text.replace(&row, &format!("{row} "));
    let longest = text
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0);
    (text, "`".repeat(least.max(longest + 1)))
}
