//! Collects the stages, to find the tests that each waiver covers.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::plan::check::input::StageWithEntries;
use crate::plan::check::which::stages_to_collect;
use crate::plan::select::catalog::Catalog;
use crate::plan::select::selection::Selection;
use crate::project::Project;
use crate::project::lists::waivers::{Waiver, Waivers};
use crate::run::inspect::collect::collect_for_stages;
use crate::run::inspect::stages::{all_stages, with_entries};

/// The ids of the tests that one waiver covers, by the name of their stage. A file that yields no
/// tests here counts as one.
pub type Covered = BTreeMap<String, BTreeSet<String>>;

pub struct Coverage {
    /// In the order of the waivers.
    pub by_waiver: Vec<Covered>,
    /// Names of tests that are close to the first waiver's.
    pub similar_names: Vec<String>,
}

impl Coverage {
    pub fn of(project: &Project, waivers: &[Waiver]) -> Result<Self> {
        let mut coverage = Self {
            by_waiver: vec![Covered::new(); waivers.len()],
            similar_names: Vec::new(),
        };
        let wanted_name = match waivers {
            [] => return Ok(coverage),
            [only] => only.name.as_str(),
            _ => "*",
        };
        let mut stages = with_entries(project, all_stages(project)?, &project.lists()?);
        stages.retain(|stage| waivers.iter().any(|waiver| applies_to(waiver, stage)));
        let is_file = |suite: &str, path: &str| project.path_in_suite(suite, path).is_file();
        for group in stages_to_collect(&project.config, &stages, wanted_name, is_file) {
            let collections = collect_for_stages(project, &group)?;
            let catalog = Catalog::new(&project.config, &collections);
            if coverage.similar_names.is_empty() {
                let similar = catalog.similar_names(&waivers[0].name);
                coverage.similar_names = similar.iter().map(ToString::to_string).collect();
            }
            for stage in group {
                coverage.add_stage(&catalog, stage, waivers);
            }
        }
        Ok(coverage)
    }

    fn add_stage(&mut self, catalog: &Catalog, stage: &StageWithEntries, waivers: &[Waiver]) {
        let selection = Selection::best_effort(catalog, stage.entries.as_deref(), |_, _| {});
        for (waiver, covered) in waivers.iter().zip(&mut self.by_waiver) {
            let alone = Waivers {
                all: vec![waiver.clone()],
            };
            let alone = alone.for_scopes(&stage.definition.scopes_of_all_splits());
            let tests = selection
                .tests
                .iter()
                .filter(|test| test.is_named_by(&alone));
            let mut ids: BTreeSet<_> = tests.map(|test| test.id.to_string()).collect();
            for entry in selection
                .incomplete_entries
                .iter()
                .filter(|_| applies_to(waiver, stage))
            {
                let mut files = entry.uncollected.iter();
                if entry.id == waiver.name || files.any(|file| file.could_contain(&waiver.name)) {
                    ids.insert(waiver.name.clone());
                }
            }
            if !ids.is_empty() {
                covered.insert(stage.definition.base.clone(), ids);
            }
        }
    }
}

fn applies_to(waiver: &Waiver, stage: &StageWithEntries) -> bool {
    let scopes = stage.definition.scopes_of_all_splits();
    waiver
        .scope
        .as_ref()
        .is_none_or(|scope| scopes.contains(scope))
}
