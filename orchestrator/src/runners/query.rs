//! What an entry of a list asks of one suite.

use std::collections::BTreeMap;

use super::protocol::Filter;
use crate::project::config::Suite;
use crate::project::syntax::glob::{Fnmatch, PathGlob};
use crate::project::syntax::selector::Selector;

/// An entry as its suite's runner reads it. The names lack the suite's prefix.
#[derive(Debug, Default)]
pub struct Query {
    /// The folders, files and tests to select.
    pub paths: Vec<String>,
    /// The globs of those paths that have wildcards. Such a path stands for itself if it exists.
    pub globs: BTreeMap<String, PathGlob>,
    /// The expressions that a selected test must match.
    pub filters: Vec<Filter>,
    /// The folders and files that `--ignore` leaves out.
    pub ignore: Vec<String>,
    /// The patterns of `--ignore-glob`.
    pub ignore_globs: Vec<Fnmatch>,
    /// The names that `--deselect` leaves out.
    pub deselect: Vec<String>,
}

impl Query {
    /// Asks for all tests that the name covers.
    pub fn of_name(name: &str) -> Self {
        Self {
            paths: vec![name.to_owned()],
            ..Self::default()
        }
    }

    /// Reads a command line of pytest's.
    pub fn from_pytest_arguments(suite: &Suite, text: &str) -> Result<Self, String> {
        let selector = Selector::parse(text)?;
        let without_prefixes = |names: &[String]| -> Vec<String> {
            names
                .iter()
                .map(|name| suite.without_prefix(name).to_owned())
                .collect()
        };
        let mut paths = Vec::new();
        let mut globs = BTreeMap::new();
        for selected in &selector.paths {
            let path = suite.without_prefix(&selected.text).to_owned();
            if let Some(glob) = &selected.glob {
                globs.insert(path.clone(), PathGlob::new(suite.without_prefix(glob)));
            }
            paths.push(path);
        }
        let ignore_globs = without_prefixes(&selector.ignore_globs);
        if paths.is_empty() {
            paths.push(".".into());
        }
        let filters = [
            selector.keyword.map(Filter::Keyword),
            selector.marker.map(Filter::Marker),
        ];
        Ok(Self {
            paths,
            globs,
            ignore_globs: ignore_globs.iter().map(|glob| Fnmatch::new(glob)).collect(),
            filters: filters.into_iter().flatten().collect(),
            ignore: without_prefixes(&selector.ignore),
            deselect: without_prefixes(&selector.deselect),
        })
    }
}
