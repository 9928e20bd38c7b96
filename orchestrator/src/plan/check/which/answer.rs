//! Holds the result of `which`, and renders it as text or JSON.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};

use crate::host::text::{one_line, reason_suffix};
use crate::runners::test_id::TestId;

/// GitHub's limit on the length of a comment.
const MAX_COMMENT_CHARS: usize = 65_536;

/// The stages that have the tests that match a text.
pub struct Answer {
    /// The text that was searched for.
    pub(super) text: String,
    /// The hits are sorted by id.
    pub(super) hits: Vec<Hit>,
    /// The splits in which at least one hit is not waived, in the project file's order.
    pub(super) running_stages: Vec<String>,
    /// This is set if there are no hits.
    pub(super) absence: Option<Absence>,
    /// A stage is in this map only if it has at least one problem.
    pub(super) problems_by_stage: BTreeMap<String, Vec<String>>,
}

/// One matching test in one split of a stage.
#[derive(Serialize)]
pub struct Hit {
    pub id: TestId,
    pub stage: String,
    pub waived: bool,
    /// The reason that the waiver gives.
    pub reason: Option<String>,
}

/// The reason why a search has no hits.
pub enum Absence {
    /// These tests match, but no stage selects them.
    InNoStage(Vec<TestId>),
    /// No collected test matches. These are the most similar ids.
    NoSuchTest(Vec<TestId>),
}

impl Absence {
    fn ids(&self) -> &[TestId] {
        match self {
            Self::InNoStage(ids) | Self::NoSuchTest(ids) => ids,
        }
    }

    fn label(&self) -> &'static str {
        match self {
            Self::InNoStage(_) => "in no stage",
            Self::NoSuchTest(_) => "nearest",
        }
    }
}

impl Answer {
    pub fn has_hits(&self) -> bool {
        !self.hits.is_empty()
    }

    /// Returns the lines for stderr: a warning for each stage with problems, and the explanation
    /// if there are no hits.
    pub fn notes(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (stage, problems) in &self.problems_by_stage {
            let summary = problems[0].lines().next().unwrap_or_default();
            let warning = format!("warning: stage {stage}: {summary} (`ci-run check` says more)");
            lines.push(one_line(&warning));
        }
        if let Some(absence) = &self.absence {
            let headline = format!("no stage runs a test that matches `{}`", self.text);
            lines.push(one_line(&headline));
            for id in absence.ids() {
                lines.push(format!("  {}: {}", absence.label(), one_line(id)));
            }
        }
        lines
    }

    pub fn to_json(&self) -> Value {
        let nearest = self.absence.as_ref().map(Absence::ids).unwrap_or_default();
        json!({
            "version": 1,
            "stages": self.running_stages,
            "comment": self.bot_comment(),
            "tests": self.hits,
            "nearest": nearest,
            "troubles": self.problems_by_stage,
        })
    }

    /// Lists each test with its stages, followed by the bot comment that starts them.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for hits_of_test in self.hits.chunk_by(|a, b| a.id == b.id) {
            text += &format!("test {}\n", one_line(&hits_of_test[0].id));
            for hit in hits_of_test {
                text += &format!("  {}{}\n", hit.stage, waiver_note(hit));
            }
        }
        let comment = self.bot_comment();
        let last_line = comment.as_deref().unwrap_or("waived in every stage");
        format!("{text}\n{last_line}\n")
    }

    fn bot_comment(&self) -> Option<String> {
        if self.running_stages.is_empty() {
            return None;
        }
        Some(comment_that_runs(&self.running_stages))
    }
}

/// The bot comment that runs these splits. If their names do not fit in a comment, it names their
/// whole stages, and if even those do not fit, all stages.
pub fn comment_that_runs(splits: &[String]) -> String {
    let stages: IndexSet<&str> = splits
        .iter()
        .filter_map(|split| Some(split.rsplit_once('-')?.0))
        .collect();
    let stages: Vec<&str> = stages.into_iter().collect();
    let comment_for = |list: &str| format!("/bot run --stage-list \"{list}\"");
    [splits.join(", "), stages.join(", ")]
        .iter()
        .map(|list| comment_for(list))
        .find(|comment| comment.len() <= MAX_COMMENT_CHARS)
        .unwrap_or_else(|| comment_for("*"))
}

fn waiver_note(hit: &Hit) -> String {
    if !hit.waived {
        return String::new();
    }
    format!(" (waived{})", reason_suffix(hit.reason.as_deref()))
}
