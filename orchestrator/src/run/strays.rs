//! Finds tests that the stage selects but that a plan made earlier lacks, as workers import their files.

use std::collections::{BTreeMap, HashSet};

use super::session::Session;
use crate::error::Result;
use crate::input::config::Config;
use crate::input::entry::{Action, Entry};
use crate::input::waivers::StageWaivers;
use crate::plan::format::Plan;
use crate::runner::protocol::{Collected, Filter};
use crate::select::catalog::{Catalog, Collection};
use crate::select::selection::Selection;
use crate::select::wanted::{Wanted, wanted};

pub struct Strays<'s> {
    config: &'s Config,
    entries: Option<Vec<Entry>>,
    waivers: StageWaivers,
    wanted: BTreeMap<String, Wanted>,
    known: HashSet<&'s str>,
    reported: HashSet<String>,
}

impl<'s> Strays<'s> {
    pub fn new(session: &'s Session, plan: &'s Plan) -> Result<Self> {
        let (config, entries) = (&session.project.config, session.project.entries(&session.stage)?);
        let settled = plan.waived.iter().chain(&plan.reused).map(|one| &one.id);
        Ok(Self {
            wanted: wanted(config, entries.as_deref(), |suite, path| session.locate(suite, path)),
            waivers: session.project.waivers()?.for_stage(&session.stage),
            known: plan.tests.keys().chain(&plan.elsewhere).chain(settled).map(String::as_str).collect(),
            reported: HashSet::new(),
            config,
            entries,
        })
    }

    /// What a worker of this suite must evaluate for [`Self::among`].
    pub fn filters(&self, suite: &str) -> Vec<Filter> {
        self.wanted.get(suite).into_iter().flat_map(|wanted| wanted.filters.iter().cloned()).collect()
    }

    /// Each stray is returned once in a run.
    pub fn among(&mut self, suite: &str, collected: Collected) -> Vec<String> {
        let collection = Collection { filters: self.filters(suite), collected, ..Collection::default() };
        let collections = BTreeMap::from([(suite.to_owned(), collection)]);
        let catalog = Catalog::new(self.config, &collections);
        if catalog.tests.iter().all(|test| self.known.contains(test.id.as_str())) {
            return Vec::new();
        }
        let selected = Selection::leniently(&catalog, self.entries.as_deref(), |_, _| {}).tests;
        let unknown = selected.iter().filter(|test| !self.known.contains(test.id));
        let due = unknown.filter(|test| !matches!(test.waiver(&self.waivers), Some((Action::Skip, _))));
        due.map(|test| test.id.to_owned()).filter(|id| self.reported.insert(id.clone())).collect()
    }
}
