//! Plans each stage as a run would, to find the splits that get the matching tests.

use std::collections::{BTreeMap, BTreeSet};

use super::answer::{Absence, Answer, Hit};
use super::matching::{is_match, match_kind, similar_ids};
use crate::plan::check::input::StageWithEntries;
use crate::plan::format::Plan;
use crate::plan::select::catalog::Catalog;
use crate::plan::select::explain::Suggestions;
use crate::plan::select::narrow::Narrowing;
use crate::plan::select::selection::{NeededFile, Selection};
use crate::plan::stage::{Parts, Planner};
use crate::project::config::Config;
use crate::project::durations::Durations;
use crate::project::lists::waivers::Waivers;
use crate::runners::test_id::TestId;

/// If matching tests exist but no stage runs them, the answer names this many.
const MAX_UNLISTED_IDS: usize = 5;

/// Accumulates the results of searching the stages for one text.
pub struct Search<'s> {
    text: &'s str,
    waivers: &'s Waivers,
    hits: Vec<Hit>,
    /// The ids of all collected tests, whether they match or not.
    collected_ids: BTreeSet<TestId>,
    problems_by_stage: BTreeMap<String, Vec<String>>,
}

impl<'s> Search<'s> {
    pub fn new(text: &'s str, waivers: &'s Waivers) -> Self {
        Self {
            text,
            waivers,
            hits: Vec::new(),
            collected_ids: BTreeSet::new(),
            problems_by_stage: BTreeMap::new(),
        }
    }

    /// Records something that keeps a stage from running, or from being searched completely.
    pub fn add_problem(&mut self, stage: &StageWithEntries, problem: String) {
        let problems = self.problems_by_stage.entry(stage.name().to_owned());
        problems.or_default().push(problem);
    }

    /// Records the tests that exist, whether or not a stage selects them.
    pub fn add_collected(&mut self, catalog: &Catalog) {
        let ids = catalog.tests.iter().map(|test| test.id.clone());
        self.collected_ids.extend(ids);
    }

    /// Records the stage's matching tests, each with the split that gets it.
    pub fn search_stage(
        &mut self,
        catalog: &Catalog,
        stage: &StageWithEntries,
        durations: &Durations,
    ) {
        let selection = self.select(catalog, stage);
        let mut ids = selection.tests.iter().map(|test| test.id);
        if !ids.any(|id| is_match(self.text, id)) {
            return;
        }
        for split in &catalog.config.all_splits() {
            if split.base != stage.definition.base {
                continue;
            }
            let planner = Planner {
                stage: split,
                catalog,
                selection: &selection,
                waivers: self.waivers,
                durations,
                narrowing: &Narrowing::default(),
                reusable: &BTreeMap::new(),
                affected: None,
            };
            match planner.plan(Parts::Exactly(1)) {
                Ok(plan) => self.add_hits(&split.name, &plan),
                Err(errors) => {
                    for error in errors {
                        self.add_problem(stage, error.to_string());
                    }
                }
            }
        }
    }

    /// Selects the stage's tests. Wrong entries are recorded as problems, and so are the files that
    /// could not be collected and may hold a match.
    fn select<'c>(&mut self, catalog: &'c Catalog, stage: &'c StageWithEntries) -> Selection<'c> {
        let selection =
            Selection::best_effort(catalog, stage.entries.as_deref(), |entry, problem| {
                let error = catalog.explain(entry, &problem, Suggestions::Omit);
                self.add_problem(stage, error.to_string());
            });
        for incomplete_entry in &selection.incomplete_entries {
            for file in &incomplete_entry.uncollected {
                if self.may_hide_a_match(file) {
                    let reason = &file.uncollected.reason;
                    let message = format!("{} yields no tests here: {reason}", file.name);
                    self.add_problem(stage, message);
                }
            }
        }
        selection
    }

    fn may_hide_a_match(&self, file: &NeededFile) -> bool {
        file.could_contain(self.text) || is_match(self.text, &TestId::guess(&file.name))
    }

    fn add_hits(&mut self, split_name: &str, plan: &Plan) {
        let running = plan.tests.keys().map(|id| (id, None));
        let waived = plan.waived.iter().map(|waiver| (&waiver.id, Some(waiver)));
        for (id, waiver) in running.chain(waived) {
            let id = plan.test_id(id);
            if is_match(self.text, &id) {
                self.hits.push(Hit {
                    id,
                    stage: split_name.to_owned(),
                    waived: waiver.is_some(),
                    reason: waiver.and_then(|waiver| waiver.reason.clone()),
                });
            }
        }
    }

    pub fn finish(mut self, config: &Config) -> Answer {
        self.keep_best_kind_of_match();
        self.hits.sort_by(|a, b| a.id.cmp(&b.id));
        let running_stages = config
            .all_splits()
            .into_iter()
            .map(|split| split.name)
            .filter(|split_name| self.runs_a_match(split_name))
            .collect();
        let absence = self.hits.is_empty().then(|| self.explain_absence());
        Answer {
            text: self.text.to_owned(),
            hits: self.hits,
            running_stages,
            absence,
            problems_by_stage: self.problems_by_stage,
        }
    }

    /// The best kind is taken over all collected tests, including those that no stage selects.
    fn keep_best_kind_of_match(&mut self) {
        let best_kind = self
            .collected_ids
            .iter()
            .filter_map(|id| match_kind(self.text, id))
            .min();
        if best_kind.is_some() {
            self.hits
                .retain(|hit| match_kind(self.text, &hit.id) <= best_kind);
        }
    }

    fn runs_a_match(&self, split_name: &str) -> bool {
        self.hits
            .iter()
            .any(|hit| !hit.waived && hit.stage == split_name)
    }

    fn explain_absence(&self) -> Absence {
        let unlisted_ids: Vec<_> = self
            .collected_ids
            .iter()
            .filter(|id| is_match(self.text, id))
            .take(MAX_UNLISTED_IDS)
            .cloned()
            .collect();
        if !unlisted_ids.is_empty() {
            return Absence::InNoStage(unlisted_ids);
        }
        let all_ids: Vec<_> = self.collected_ids.iter().collect();
        let similar_ids = similar_ids(self.text, &all_ids);
        Absence::NoSuchTest(similar_ids.into_iter().cloned().collect())
    }
}
