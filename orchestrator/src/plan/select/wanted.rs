//! What must be collected from each suite to resolve the entries of a stage.

use std::collections::{BTreeMap, BTreeSet};

use crate::project::config::{Config, Suite};
use crate::project::lists::entry::Entry;
use crate::runners::protocol::Filter;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// What to collect from one suite.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// `None` is whatever the runner finds by default.
    pub paths: Option<BTreeSet<String>>,
    /// Import only these files and folders of those.
    pub files: Option<Vec<String>>,
    /// Import none of these.
    pub exclude: Vec<String>,
    pub filters: BTreeSet<Filter>,
}

/// `locate(suite, path)` gives the path if it exists, and else the one that was probably meant, if any.
pub fn wanted(
    config: &Config,
    entries: Option<&[Entry]>,
    locate: impl Fn(&Suite, &str) -> Option<String>,
) -> BTreeMap<String, Wanted> {
    let Some(entries) = entries else {
        return config
            .suites
            .keys()
            .map(|name| (name.clone(), Wanted::default()))
            .collect();
    };
    let mut suites = BTreeMap::<String, Wanted>::new();
    for entry in entries {
        let mut offers = Vec::new();
        for name in config.suites_for(&entry.text) {
            let suite = &config.suites[name];
            let query = runner_of(suite)
                .parse_entry(suite, &entry.text)
                .unwrap_or_default();
            let as_id = entry
                .text
                .strip_prefix(&suite.prefix)
                .unwrap_or(&entry.text);
            let is_there = |path: &&str| locate(suite, path).is_some_and(|found| found == *path);
            let files: Vec<_> = match Some(path_of(as_id)).filter(is_there) {
                Some(file) if query.paths.len() < 2 || file.contains(' ') => vec![file],
                found => found
                    .into_iter()
                    .chain(query.paths.iter().map(|path| path_of(path)))
                    .collect(),
            };
            let files = if files.is_empty() {
                vec![path_of(as_id)]
            } else {
                files
            };
            let certain = runner_of(suite).names_are_paths() && files.iter().any(is_there);
            let paths: Vec<_> = files
                .iter()
                .filter_map(|file| locate(suite, file))
                .collect();
            offers.push((name, certain, paths, query.filters));
        }
        // Where the entry's file is in one suite, the others need not be searched for it, or built.
        let settled = offers.iter().any(|(_, certain, ..)| *certain);
        for (name, _, paths, filters) in offers
            .into_iter()
            .filter(|(_, certain, ..)| *certain || !settled)
        {
            if !runner_of(&config.suites[name]).names_are_paths() {
                suites
                    .entry(name.to_owned())
                    .or_default()
                    .filters
                    .extend(filters);
            } else if !paths.is_empty() {
                let wanted = suites.entry(name.to_owned()).or_default();
                wanted.paths.get_or_insert_default().extend(paths);
                wanted.filters.extend(filters);
            }
        }
    }
    suites
}
