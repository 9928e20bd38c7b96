//! `report.html`. This code decides what the page says, and the script in `page/` only draws it.

mod advice;
mod causes;
mod stage;
#[cfg(test)]
mod tests;
mod timeline;
mod usage;

use std::io::{self, Write};

use serde::Serialize;

use super::text::counted;
use crate::results::pipeline::Pipeline;
use crate::results::verdict::Verdict;

pub use stage::{Sources, Stage};

/// The bytes of output and logs that one page quotes.
const QUOTED_BYTES: usize = 8 << 20;

const TEMPLATE: &str = include_str!("page/template.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPT: [&str; 6] = [
    include_str!("page/dom.js"),
    include_str!("page/failures.js"),
    include_str!("page/timeline.js"),
    include_str!("page/benchmarks.js"),
    include_str!("page/tests.js"),
    include_str!("page/main.js"),
];

#[derive(Serialize)]
pub struct Page<'a> {
    version: u32,
    title: String,
    verdict: Verdict,
    commit: Option<&'a str>,
    /// Then each stage's files are in a folder of its name.
    is_pipeline: bool,
    /// What a reader must know before trusting the verdict.
    notes: Vec<String>,
    stages: &'a [Stage],
    groups: Vec<causes::Group>,
    usage: usage::Usage,
    advice: Option<advice::Advice>,
}

impl<'a> Page<'a> {
    pub fn of_run(stage: &'a Stage) -> Self {
        let stages = std::slice::from_ref(stage);
        Self::new(
            stage.name.clone(),
            stage.verdict,
            stage.commit.as_deref(),
            stages,
        )
    }

    pub fn of_pipeline(pipeline: &'a Pipeline, stages: &'a [Stage]) -> Self {
        let title = format!("Pipeline of {}", counted(stages.len(), "stage"));
        let mut page = Self::new(
            title,
            pipeline.verdict.unwrap_or_default(),
            pipeline.commit.as_deref(),
            stages,
        );
        page.is_pipeline = true;
        if !pipeline.left_out.is_empty() {
            page.notes.push(format!(
                "Required stages that did not run: {}",
                pipeline.left_out.join(", ")
            ));
        }
        page
    }

    fn new(title: String, verdict: Verdict, commit: Option<&'a str>, stages: &'a [Stage]) -> Self {
        let (usage, costs) = usage::measure(
            &stages
                .iter()
                .map(|stage| &stage.lanes[..])
                .collect::<Vec<_>>(),
        );
        let advice = advice::best(&costs, usage.used_s + usage.wasted_s);
        let notes: indexmap::IndexSet<_> = stages
            .iter()
            .flat_map(|stage| &stage.notes)
            .cloned()
            .collect();
        let (notes, groups) = (notes.into_iter().collect(), causes::groups(stages));
        Self {
            version: 1,
            title,
            verdict,
            commit,
            is_pipeline: false,
            notes,
            stages,
            groups,
            usage,
            advice,
        }
    }

    pub fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        for (index, piece) in TEMPLATE.split("@@").enumerate() {
            match (index % 2, piece) {
                (1, "style") => file.write_all(STYLE.as_bytes())?,
                // With no `<` in it, no text can end the element that holds it.
                (1, "data") => file.write_all(
                    serde_json::to_string(self)?
                        .replace('<', "\\u003c")
                        .as_bytes(),
                )?,
                (1, "script") => file.write_all(SCRIPT.concat().as_bytes())?,
                _ => file.write_all(piece.as_bytes())?,
            }
        }
        Ok(())
    }
}
