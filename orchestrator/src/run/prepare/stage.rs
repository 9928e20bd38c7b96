//! From a stage to its plan: read the project's files, collect, and hand both to the planner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::emptiness::empty_suites;
use super::head_start::{HeadStart, Intent};
use super::prepared::{Outline, Prepared, count_by_function};
use crate::error::{Error, Result};
use crate::plan::amend::Checked;
use crate::plan::format::Plan;
use crate::plan::select::catalog::{Catalog, Collection};
use crate::plan::select::gone::gone;
use crate::plan::select::narrow::Narrowing;
use crate::plan::select::selection::Selection;
use crate::plan::select::wanted::{Wanted, wanted};
use crate::plan::stage::{Parts, Planner};
use crate::project::durations::Durations;
use crate::project::lists::entry::Entry;
use crate::project::lists::waivers::Waivers;
use crate::project::syntax::source::none;
use crate::results::journal::fault::{Fault, Severity};
use crate::run::FaultCode;
use crate::run::session::state::Session;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// What all splits of a stage are planned from.
pub struct Found {
    entries: Option<Vec<Entry>>,
    waivers: Waivers,
    durations: Arc<Durations>,
    collections: BTreeMap<String, Collection>,
}

impl Found {
    pub fn suites(&self) -> impl Iterator<Item = &String> {
        self.collections.keys()
    }

    fn outlines(&self) -> BTreeMap<String, Outline> {
        let outline = |collection: &Collection| {
            let fatal = collection
                .unusable
                .iter()
                .filter(|one| one.fatal)
                .cloned()
                .collect();
            Outline {
                fatal,
                counts: count_by_function(collection.runner(), &collection.collected.tests),
            }
        };
        self.collections
            .iter()
            .map(|(suite, collection)| (suite.clone(), outline(collection)))
            .collect()
    }
}

impl<'p> Session<'p> {
    pub fn prepare(&self, narrowing: &Narrowing, parts: Parts) -> Result<Prepared> {
        Ok(self.prepare_to_run(narrowing, parts, None)?.0)
    }

    /// With an `intent`, the parts' first workers start beside the collection.
    pub fn prepare_to_run(
        &self,
        narrowing: &Narrowing,
        parts: Parts,
        intent: Option<&Intent>,
    ) -> Result<(Prepared, HeadStart<'_>)> {
        let (mut found, mut wanted) = self.read_inputs(narrowing)?;
        let is_restricted = self.keep_named_files(narrowing, &mut wanted);
        self.set_up(|suite| wanted.contains_key(suite))?;
        let head_start = self.collect_into(&mut found, wanted, intent)?;
        if let Some(entries) = found.entries.as_mut().filter(|_| is_restricted) {
            // An entry for a file that was not imported finds nothing, and is not wrong for that.
            let catalog = Catalog::new(&self.project.config, &found.collections);
            let is_named = |entry: &Entry| {
                narrowing
                    .tests
                    .iter()
                    .any(|name| path_of(name) == path_of(&entry.text))
            };
            entries.retain(|entry| is_named(entry) || catalog.resolve(entry).problem.is_none());
        }
        let mut prepared = self.plan(&found, narrowing, &BTreeMap::new(), parts)?;
        prepared.plan.gone = self.gone(&found);
        prepared.faults = empty_suites(&self.project.config, &found.collections, &prepared.plan);
        prepared.collected = found.outlines();
        Ok((prepared, head_start))
    }

    pub fn find_tests(&self, narrowing: &Narrowing) -> Result<Found> {
        let (found, wanted) = self.read_inputs(narrowing)?;
        Ok(Found {
            collections: self.collect(wanted)?,
            ..found
        })
    }

    /// All but the collections, and what to collect.
    fn read_inputs(&self, narrowing: &Narrowing) -> Result<(Found, BTreeMap<String, Wanted>)> {
        let (project, stage) = (self.project, &self.stage);
        let mut errors = Vec::new();
        let entries = gathering(project.entries(stage), &mut errors)?;
        let waivers = gathering(project.waivers(), &mut errors)?;
        let durations =
            gathering(project.durations(stage), &mut errors)?.or_estimates(entries.as_deref());
        none(errors)?;

        let mut wanted = wanted(&project.config, entries.as_deref(), |suite, path| {
            self.locate(suite, path)
        });
        for (suite, wanted) in &mut wanted {
            wanted.filters.extend(
                narrowing
                    .filters_for(runner_of(&project.config.suites[suite]))
                    .cloned(),
            );
        }
        Ok((
            Found {
                entries,
                waivers,
                durations,
                collections: BTreeMap::new(),
            },
            wanted,
        ))
    }

    fn collect_into(
        &self,
        found: &mut Found,
        wanted: BTreeMap<String, Wanted>,
        intent: Option<&Intent>,
    ) -> Result<HeadStart<'_>> {
        let mut head_start = match intent {
            Some(intent) => HeadStart::begin(self, intent, &wanted)?,
            None => HeadStart::default(),
        };
        found.collections = self.collect_with(wanted, &mut head_start)?;
        Ok(head_start)
    }

    /// Where every `--test` names a file or folder, no other is imported. Says whether that is so.
    fn keep_named_files(
        &self,
        narrowing: &Narrowing,
        wanted: &mut BTreeMap<String, Wanted>,
    ) -> bool {
        let suites = &self.project.config.suites;
        // The cut between splits depends on all tests.
        if narrowing.tests.is_empty() || self.stage.split.is_some() && self.stage.config.splits > 1
        {
            return false;
        }
        let mut named = BTreeMap::<&str, BTreeSet<String>>::new();
        for pattern in &narrowing.tests {
            let mut is_a_path = false;
            for (name, suite) in suites
                .iter()
                .filter(|(_, suite)| runner_of(suite).names_are_paths())
            {
                let path = path_of(pattern)
                    .trim_end_matches('/')
                    .strip_prefix(&suite.prefix)
                    .unwrap_or_default();
                if !matches!(path, "" | ".") && self.root_of(suite).join(path).exists() {
                    named.entry(name).or_default().insert(path.to_owned());
                    is_a_path = true;
                }
            }
            if !is_a_path {
                return false;
            }
        }
        wanted.retain(|suite, _| {
            !runner_of(&suites[suite]).has_sessions() || named.contains_key(suite.as_str())
        });
        for (suite, wanted) in wanted
            .iter_mut()
            .filter(|(suite, _)| runner_of(&suites[*suite]).has_sessions())
        {
            wanted.files = Some(named[suite.as_str()].iter().cloned().collect());
        }
        true
    }

    /// The recorded ids that no longer exist.
    pub fn gone(&self, found: &Found) -> Vec<String> {
        let exists = |suite: &_, path: &str| self.root_of(suite).join(path).exists();
        gone(
            &Catalog::new(&self.project.config, &found.collections),
            &self.stage,
            found.durations.tests.keys(),
            exists,
        )
    }

    /// `reusable` are the tests that need not run again, each with why.
    pub fn plan(
        &self,
        Found {
            entries,
            waivers,
            durations,
            collections,
        }: &Found,
        narrowing: &Narrowing,
        reusable: &BTreeMap<String, String>,
        parts: Parts,
    ) -> Result<Prepared> {
        let (stage, catalog) = (
            &self.stage,
            &Catalog::new(&self.project.config, collections),
        );
        let selection = &Selection::new(catalog, entries.as_deref())?;
        let plan = Planner {
            stage,
            catalog,
            selection,
            waivers,
            durations,
            narrowing,
            reusable,
        }
        .plan(parts)?;

        let failed = selection
            .blocked
            .iter()
            .filter(|blocked| plan.unimportable.iter().any(|one| one.id == blocked.id));
        let import_errors = failed.map(|blocked| {
            let outputs = blocked
                .by
                .iter()
                .filter(|(_, one)| !one.skipped)
                .map(|(_, one)| one.output.as_str());
            (blocked.id.clone(), outputs.collect())
        });
        let import_errors = import_errors.collect();
        Ok(Prepared {
            import_errors,
            ..Prepared::new(self, plan)?
        })
    }

    /// Takes a plan as it is, if the project still has its suites, and sets those up.
    pub fn adopt(&self, plan: Plan) -> Result<Prepared> {
        let prepared = Prepared::unchecked(self, plan)?;
        self.set_up(|suite| prepared.plan.suites.contains_key(suite))?;
        Ok(prepared)
    }

    /// Checks a plan that was made earlier against what this machine collects for these of its parts.
    pub fn check_plan(
        &self,
        given: Plan,
        parts: &[usize],
        needs_setup: bool,
        intent: Option<&Intent>,
    ) -> Result<(Prepared, HeadStart<'_>)> {
        given.check_suites(&self.project.config)?;
        let narrowing = &Narrowing::default();
        let (mut found, mut wanted) = self.read_inputs(narrowing)?;
        self.keep_what_parts_need(&given, parts, &mut wanted);
        let is_complete = wanted.values().all(|wanted| wanted.exclude.is_empty());
        if needs_setup {
            self.set_up(|suite| wanted.contains_key(suite))?;
        }
        let head_start = self.collect_into(&mut found, wanted, intent)?;

        let Found {
            entries,
            waivers,
            durations,
            collections,
        } = &found;
        let catalog = &Catalog::new(&self.project.config, collections);
        // A planned test that has vanished is `not_run`, which says more than a wrong entry would.
        let selection = &Selection::leniently(catalog, entries.as_deref(), |_, _| {});
        let reusable = &BTreeMap::new();
        let planner = Planner {
            stage: &self.stage,
            catalog,
            selection,
            waivers,
            durations,
            narrowing,
            reusable,
        };
        let Checked {
            plan,
            amendments,
            mismatches,
        } = match given.checked {
            true => Checked {
                plan: given.clone(),
                amendments: BTreeMap::new(),
                mismatches: Vec::new(),
            },
            false => planner.check(&given, parts),
        };
        let mut faults: Vec<_> = mismatches
            .into_iter()
            .map(|message| Fault::new(FaultCode::PlanMismatch, Severity::Error, message))
            .collect();
        if is_complete && !given.checked && parts.contains(&given.first_busy_part()) {
            faults.extend(empty_suites(&self.project.config, collections, &plan));
        }
        let collected = found.outlines();
        Ok((
            Prepared {
                given: Some(given),
                amendments,
                faults,
                collected,
                ..Prepared::new(self, plan)?
            },
            head_start,
        ))
    }

    /// Only the part that takes the tests which belong with no planned one must look into every suite and file.
    fn keep_what_parts_need(
        &self,
        plan: &Plan,
        parts: &[usize],
        wanted: &mut BTreeMap<String, Wanted>,
    ) {
        let suites = &self.project.config.suites;
        let own: Vec<_> = parts
            .iter()
            .flat_map(|&part| &plan.layout.parts[part].tests)
            .collect();
        let own_suites: BTreeSet<_> = own.iter().map(|id| &plan.tests[*id].suite).collect();
        let looks_everywhere =
            parts.contains(&plan.first_busy_part()) && plan.named_files.is_empty();
        wanted.retain(|suite, _| {
            looks_everywhere && (!plan.partial || runner_of(&suites[suite]).has_sessions())
                || own_suites.contains(suite)
        });
        // The lists may have changed since the plan was made.
        for &suite in &own_suites {
            let paths = plan.suites.get(suite).cloned().unwrap_or_default();
            let wanted = wanted.entry(suite.clone()).or_default();
            wanted.paths = (!paths.is_empty()).then(|| {
                paths
                    .into_iter()
                    .chain(wanted.paths.take().into_iter().flatten())
                    .collect()
            });
        }
        let settled = plan
            .waived
            .iter()
            .chain(&plan.reused)
            .map(|one| &one.id)
            .filter(|_| looks_everywhere);
        let own_files: BTreeSet<_> = own
            .into_iter()
            .chain(settled)
            .map(|id| path_of(id))
            .collect();
        for (name, wanted) in wanted {
            let suite = &suites[name];
            wanted.files = plan.named_files.get(name).cloned();
            if runner_of(suite).imports_own_files(suite) {
                let others = plan
                    .tests
                    .keys()
                    .chain(&plan.elsewhere)
                    .map(|id| path_of(id));
                let others: BTreeSet<_> = others.filter(|file| !own_files.contains(file)).collect();
                wanted.exclude = others
                    .iter()
                    .filter_map(|file| Some(file.strip_prefix(&suite.prefix)?.to_owned()))
                    .collect();
                wanted.exclude.retain(|file| !file.is_empty());
            }
        }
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
