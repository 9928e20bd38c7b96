//! From a stage to its plan: read the project's files, collect, and hand both to the planner.

use std::collections::BTreeMap;

use super::session::Session;
use crate::error::{Error, Result};
use crate::input::source::none;
use crate::plan::format::Plan;
use crate::plan::stage::{Parts, Planner};
use crate::select::catalog::Catalog;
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

impl Session<'_> {
    pub fn prepare(&self, narrowing: &Narrowing, parts: Parts) -> Result<Prepared> {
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
        let collections = self.collect(wanted)?;
        let catalog = &Catalog::new(&project.config, &collections);
        let selection = &Selection::new(catalog, entries.as_deref())?;
        let mut plan =
            Planner { stage, catalog, selection, waivers: &waivers, durations: &durations, narrowing }.plan(parts)?;
        let exists = |suite: &_, path: &str| self.root_of(suite).join(path).exists();
        plan.gone = gone(catalog, stage, durations.tests.keys(), exists);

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
        self.check_suites(&plan)?;
        self.set_up(|suite| plan.suites.contains_key(suite))?;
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
