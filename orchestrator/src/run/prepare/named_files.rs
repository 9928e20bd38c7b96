//! Saves the time of importing a whole suite when every `--test` names a file or a folder.

use std::collections::{BTreeMap, BTreeSet};

use crate::plan::select::catalog::Catalog;
use crate::plan::select::collect_request::CollectRequest;
use crate::plan::select::narrow::Narrowing;
use crate::project::config::{Config, Suite};
use crate::project::lists::entry::Entry;
use crate::run::session::stage_session::Session;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// The files and folders that the command line names, by suite, as paths from the suite's root.
pub struct NamedFiles(BTreeMap<String, BTreeSet<String>>);

impl Session<'_> {
    /// Returns `None` if all files must be imported.
    pub(super) fn files_named_by(&self, narrowing: &Narrowing) -> Option<NamedFiles> {
        // The division into splits depends on all of the stage's tests.
        let is_one_of_several_splits = self.stage.split.is_some() && self.stage.config.splits > 1;
        let names_only_files = !narrowing.tests.is_empty() && narrowing.whole_suites.is_empty();
        if !names_only_files || is_one_of_several_splits {
            return None;
        }
        let mut by_suite = BTreeMap::<String, BTreeSet<String>>::new();
        for pattern in &narrowing.tests {
            let mut names_a_path = false;
            for (name, suite) in &self.project.config.suites {
                if let Some(path) = self.path_in_suite(suite, pattern) {
                    let paths = by_suite.entry(name.clone()).or_default();
                    paths.insert(path.to_owned());
                    names_a_path = true;
                }
            }
            if !names_a_path {
                return None;
            }
        }
        Some(NamedFiles(by_suite))
    }

    /// The file or folder below the suite's root with which a pattern begins, if that exists.
    fn path_in_suite<'t>(&self, suite: &Suite, pattern: &'t str) -> Option<&'t str> {
        if !runner_of(suite).names_are_paths() {
            return None;
        }
        let path = path_of(pattern).trim_end_matches('/');
        let path = path.strip_prefix(&suite.prefix)?;
        let is_root = matches!(path, "" | ".");
        if is_root || !self.root_of(suite).join(path).exists() {
            return None;
        }
        Some(path)
    }
}

impl NamedFiles {
    /// Limits each suite that imports files to the named ones, and drops it if it has none of them.
    pub fn restrict(
        &self,
        config: &Config,
        requests_by_suite: &mut BTreeMap<String, CollectRequest>,
    ) {
        let imports_files = |suite: &str| runner_of(&config.suites[suite]).has_sessions();
        requests_by_suite.retain(|suite, _| !imports_files(suite) || self.0.contains_key(suite));
        for (suite, request) in requests_by_suite {
            if imports_files(suite) {
                request.files = Some(self.0[suite].iter().cloned().collect());
            }
        }
    }
}

/// An entry for a file that was not imported matches no test, which must not count as an error. A
/// wrong entry for one of the named files stays, and is reported.
pub fn drop_entries_of_other_files(
    entries: &mut Vec<Entry>,
    catalog: &Catalog,
    narrowing: &Narrowing,
) {
    entries.retain(|entry| {
        let mut patterns = narrowing.tests.iter();
        let is_named = patterns.any(|pattern| path_of(pattern) == path_of(&entry.text));
        is_named || catalog.resolve(entry).problem.is_none()
    });
}
