//! Finds tests that a worker has and that the collection did not, as when a test's `needs` show it more GPUs.

use std::collections::{BTreeMap, HashSet};

use super::prepared::{Prepared, count_by_function};
use crate::error::Result;
use crate::plan::select::catalog::{Catalog, Collection};
use crate::plan::select::selection::Selection;
use crate::plan::select::wanted::{Wanted, wanted};
use crate::project::config::Config;
use crate::project::lists::entry::{Action, Entry};
use crate::project::lists::waivers::StageWaivers;
use crate::run::session::state::Session;
use crate::runners::protocol::{Collected, Filter};
use crate::runners::registry::runner_of;

pub struct Strays<'s> {
    config: &'s Config,
    entries: Option<Vec<Entry>>,
    waivers: StageWaivers,
    wanted: BTreeMap<String, Wanted>,
    prepared: &'s Prepared,
    reported: HashSet<String>,
}

impl<'s> Strays<'s> {
    pub fn new(session: &'s Session, prepared: &'s Prepared) -> Result<Self> {
        let (config, entries) = (
            &session.project.config,
            session.project.entries(&session.stage)?,
        );
        Ok(Self {
            wanted: wanted(config, entries.as_deref(), |suite, path| {
                session.locate(suite, path)
            }),
            waivers: session.project.waivers()?.for_stage(&session.stage),
            prepared,
            reported: HashSet::new(),
            config,
            entries,
        })
    }

    /// What a worker of this suite must evaluate for [`Self::among`].
    pub fn filters(&self, suite: &str) -> Vec<Filter> {
        self.wanted
            .get(suite)
            .into_iter()
            .flat_map(|wanted| wanted.filters.iter().cloned())
            .collect()
    }

    /// Of those that are this worker's kind to run. Each stray is returned once in a run.
    pub fn among(
        &mut self,
        suite: &str,
        collected: Collected,
        is_its_kind: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let Some(outline) = self.prepared.collected.get(suite) else {
            return Vec::new();
        };
        // Counts and not ids are compared, since ids may differ at each import.
        let runner = runner_of(&self.config.suites[suite]);
        let mut grown = count_by_function(runner, &collected.tests);
        grown.retain(|function, count| *count > outline.counts.get(function).copied().unwrap_or(0));
        if grown.is_empty() {
            return Vec::new();
        }
        let filters = if collected.kept.is_empty() {
            Vec::new()
        } else {
            self.filters(suite)
        };
        let collections = BTreeMap::from([(
            suite.to_owned(),
            Collection {
                runner: self.config.suites[suite].runner,
                filters,
                collected,
                ..Collection::default()
            },
        )]);
        let catalog = Catalog::new(self.config, &collections);
        let plan = &self.prepared.plan;

        let settled = plan.waived.iter().chain(&plan.reused).map(|one| &one.id);
        let known: HashSet<_> = plan
            .tests
            .keys()
            .chain(&plan.elsewhere)
            .chain(settled)
            .map(String::as_str)
            .collect();

        let mut strays = Selection::leniently(&catalog, self.entries.as_deref(), |_, _| {}).tests;
        strays.retain(|test| grown.contains_key(runner.function(test.id.name())));
        strays.retain(|test| !known.contains(test.id.as_str()) && is_its_kind(test.id));
        strays.retain(|test| !matches!(test.waiver(&self.waivers), Some((Action::Skip, _))));
        strays
            .iter()
            .map(|test| test.id.to_string())
            .filter(|id| self.reported.insert(id.clone()))
            .collect()
    }
}
