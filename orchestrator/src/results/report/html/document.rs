//! Assembles the page's data from its stages, and fills in the template.

use std::io::{self, Write};

use index_vec::IndexVec;
use indexmap::IndexSet;
use serde::Serialize;

use super::causes::{self, Group};
use super::stage::StageData;
use super::timeline::advice::{self, Advice};
use super::timeline::usage::{self, Usage};
use crate::host::text::counted;
use crate::results::pipeline::{NOT_NEEDED_BECAUSE, Pipeline};
use crate::results::triage::Triage;
use crate::results::verdict::Verdict;

/// The template has the placeholders `@@style@@`, `@@data@@` and `@@script@@`.
const TEMPLATE: &str = include_str!("page/template.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPTS: [&str; 8] = [
    include_str!("page/view.js"),
    include_str!("page/dom.js"),
    include_str!("page/files.js"),
    include_str!("page/failures.js"),
    include_str!("page/timeline.js"),
    include_str!("page/benchmarks.js"),
    include_str!("page/tests.js"),
    include_str!("page/main.js"),
];

/// All the data of one page, which shows either one run or a whole pipeline.
#[derive(Serialize)]
pub struct Page<'a> {
    version: u32,
    title: String,
    verdict: Verdict,
    commit: Option<&'a str>,
    /// In a pipeline, each stage's files are in a folder with the stage's name.
    is_pipeline: bool,
    /// Caveats that a reader must know before trusting the verdict.
    notes: Vec<String>,
    stages: &'a [StageData],
    /// The red and flaky tests, grouped by their likely cause.
    groups: Vec<Group>,
    usage: Usage,
    advice: Option<Advice>,
    triage: Option<&'a Triage>,
}

impl<'a> Page<'a> {
    pub fn of_run(stage: &'a StageData) -> Self {
        let title = stage.name.clone();
        let stages = std::slice::from_ref(stage);
        Self::new(title, stage.verdict, stage.commit.as_deref(), stages)
    }

    pub fn of_pipeline(pipeline: &'a Pipeline, stages: &'a [StageData]) -> Self {
        let title = format!("Pipeline of {}", counted(stages.len(), "stage"));
        let verdict = pipeline.verdict.unwrap_or_default();
        let mut page = Self::new(title, verdict, pipeline.commit.as_deref(), stages);
        page.is_pipeline = true;
        page.triage = pipeline.triage.as_ref();
        if !pipeline.left_out.is_empty() {
            let names = pipeline.left_out.join(", ");
            let note = format!("Required stages that did not run: {names}");
            page.notes.push(note);
        }
        let allowed_failures = pipeline.allowed_failures();
        if !allowed_failures.is_empty() {
            let names = allowed_failures.join(", ");
            let note = format!("Stages that are red, and are allowed to fail: {names}");
            page.notes.insert(0, note);
        }
        if !pipeline.not_needed.is_empty() {
            let names = pipeline.not_needed.join(", ");
            let note = format!("Stages that were not needed, {NOT_NEEDED_BECAUSE}: {names}");
            page.notes.push(note);
        }
        page
    }

    fn new(
        title: String,
        verdict: Verdict,
        commit: Option<&'a str>,
        stages: &'a [StageData],
    ) -> Self {
        let lanes_by_stage: IndexVec<_, _> = stages.iter().map(|stage| &stage.lanes).collect();
        let (usage, costs) = usage::measure(&lanes_by_stage);
        let advice = advice::best(&costs, usage.used_s + usage.wasted_s);
        let unique_notes: IndexSet<_> = stages.iter().flat_map(|stage| &stage.notes).collect();
        Self {
            version: 1,
            title,
            verdict,
            commit,
            is_pipeline: false,
            notes: unique_notes.into_iter().cloned().collect(),
            stages,
            groups: causes::groups(stages),
            usage,
            advice,
            triage: None,
        }
    }

    pub fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        for piece in TEMPLATE.split("@@") {
            match piece {
                "style" => file.write_all(STYLE.as_bytes())?,
                "data" => file.write_all(self.embeddable_json()?.as_bytes())?,
                "script" => file.write_all(SCRIPTS.concat().as_bytes())?,
                markup => file.write_all(markup.as_bytes())?,
            }
        }
        Ok(())
    }

    /// The JSON has no literal `<`, so no text in it can close the `<script>` element around it.
    fn embeddable_json(&self) -> serde_json::Result<String> {
        let json = serde_json::to_string(self)?;
        Ok(json.replace('<', "\\u003c"))
    }
}
