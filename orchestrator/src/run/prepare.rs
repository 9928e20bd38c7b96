//! From a stage to its plan: read the project's files, collect, and hand both to the planner.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::session::Session;
use crate::error::{Error, Result};
use crate::input::durations::Durations;
use crate::input::entry::Entry;
use crate::input::source::none;
use crate::input::waivers::Waivers;
use crate::plan::format::Plan;
use crate::plan::stage::{Parts, Planner};
use crate::select::catalog::{Catalog, Collection};
use crate::select::gone::gone;
use crate::select::narrow::Narrowing;
use crate::select::selection::Selection;
use crate::select::wanted::wanted;

pub struct Prepared {
    pub plan: Plan,
    /// What each of the plan's unimportable entries printed. It differs between machines, so the plan cannot hold it.
    pub import_errors: BTreeMap<String, String>,
    /// The plan was made earlier, so tests may have come and gone since.
    pub from_file: bool,
}

/// What all splits of a stage are planned from.
pub struct Found {
    entries: Option<Vec<Entry>>,
    waivers: Waivers,
    durations: Arc<Durations>,
    collections: BTreeMap<String, Collection>,
}

impl Session<'_> {
    pub fn prepare(&self, narrowing: &Narrowing, parts: Parts) -> Result<Prepared> {
        let found = self.find_tests(narrowing)?;
        let mut prepared = self.plan(&found, narrowing, &BTreeMap::new(), parts)?;
        prepared.plan.gone = self.gone(&found);
        Ok(prepared)
    }

    pub fn find_tests(&self, narrowing: &Narrowing) -> Result<Found> {
        let (project, stage) = (self.project, &self.stage);
        let mut errors = Vec::new();
        let entries = gathering(project.entries(stage), &mut errors)?;
        let waivers = gathering(project.waivers(), &mut errors)?;
        let durations = gathering(project.durations(stage), &mut errors)?.or_estimates(entries.as_deref());
        none(errors)?;

        let mut wanted = wanted(&project.config, entries.as_deref(), |suite, path| self.locate(suite, path));
        for (suite, wanted) in &mut wanted {
            wanted.filters.extend(narrowing.filters_for(project.config.suites[suite].runner).cloned());
        }
        Ok(Found { collections: self.collect(wanted)?, entries, waivers, durations })
    }

    /// The recorded ids that no longer exist.
    pub fn gone(&self, found: &Found) -> Vec<String> {
        let exists = |suite: &_, path: &str| self.root_of(suite).join(path).exists();
        gone(&Catalog::new(&self.project.config, &found.collections), &self.stage, found.durations.tests.keys(), exists)
    }

    /// `reusable` are the tests that need not run again, each with why.
    pub fn plan(
        &self,
        Found { entries, waivers, durations, collections }: &Found,
        narrowing: &Narrowing,
        reusable: &BTreeMap<String, String>,
        parts: Parts,
    ) -> Result<Prepared> {
        let (stage, catalog) = (&self.stage, &Catalog::new(&self.project.config, collections));
        let selection = &Selection::new(catalog, entries.as_deref())?;
        let plan = Planner { stage, catalog, selection, waivers, durations, narrowing, reusable }.plan(parts)?;

        let failed =
            selection.blocked.iter().filter(|blocked| plan.unimportable.iter().any(|one| one.id == blocked.id));
        let import_errors = failed.map(|blocked| {
            let outputs = blocked.by.iter().filter(|(_, one)| !one.skipped).map(|(_, one)| one.output.as_str());
            (blocked.id.clone(), outputs.collect())
        });
        Ok(Prepared { import_errors: import_errors.collect(), plan, from_file: false })
    }

    /// Takes a plan that was made earlier, if the project still has its suites, and sets those up.
    pub fn adopt(&self, plan: Plan) -> Result<Prepared> {
        let prepared = self.adopt_without_setup(plan)?;
        self.set_up(|suite| prepared.plan.suites.contains_key(suite))?;
        Ok(prepared)
    }

    pub fn adopt_without_setup(&self, plan: Plan) -> Result<Prepared> {
        self.check_suites(&plan)?;
        Ok(Prepared { plan, import_errors: BTreeMap::new(), from_file: true })
    }

    pub fn check_suites(&self, plan: &Plan) -> Result<()> {
        let suites = &self.project.config.suites;
        if let Some(test) = plan.tests.values().find(|test| !suites.contains_key(&test.suite)) {
            let message =
                format!("the plan has tests of suite {}, which the project file lacks: plan again", test.suite);
            return Err(Error::input(message));
        }
        Ok(())
    }
}

/// Puts wrong input aside, so that all files' errors are shown at once.
fn gathering<T: Default>(read: Result<T>, errors: &mut Vec<crate::error::Diagnostic>) -> Result<T> {
    match read {
        Err(Error::Input(found)) => errors.extend(found),
        other => return other,
    }
    Ok(T::default())
}
