//! Looks up one entry of a list in the catalog.

use super::catalog::{Catalog, CatalogIndex, UncollectedPath};
use crate::project::lists::entry::Entry;
use crate::project::syntax::glob::PathGlob;
use crate::project::syntax::selector::prefer_folder_to_command;
use crate::runners::query::Query;
use crate::runners::registry::runner_of;

/// What an entry selects. An entry that has a problem may still select some tests.
#[derive(Default)]
pub struct Resolution<'c> {
    pub tests: Vec<CatalogIndex>,
    /// The paths that the entry needs but that yielded no tests, each with the name of its suite.
    pub uncollected: Vec<(&'c str, &'c UncollectedPath)>,
    /// Whether the whole line is a test's id, so that what looks like a marker is part of the id.
    pub markers_are_part_of_id: bool,
    pub problem: Option<Problem>,
}

/// Why an entry is wrong.
///
/// Finding similar ids to suggest is expensive, so that is left to [`Catalog::explain`].
#[derive(Debug, PartialEq)]
pub enum Problem {
    /// No suite's `match` accepts the entry.
    NoSuite,
    /// The entry, or a filter expression in it, cannot be parsed for this reason.
    Syntax(String),
    /// This name, which includes its suite's prefix, is not a test and contains no test.
    Unknown(String),
    /// The entry covers tests of this suite, but the suite accepts only exact ids.
    NotExact(String),
    /// The entry names only tests that this suite's own options deselect.
    Deselected(String),
    /// The entry's paths hold this many tests, and its options keep none of them.
    Empty(usize),
}

impl Resolution<'_> {
    fn failed(problem: Problem) -> Self {
        Self {
            problem: Some(problem),
            ..Self::default()
        }
    }
}

impl<'c> Catalog<'c> {
    pub fn resolve(&self, entry: &Entry) -> Resolution<'c> {
        if let Some(test) = self.find(&entry.raw) {
            return Resolution {
                tests: self.selected_by_id_of(test),
                markers_are_part_of_id: entry.raw != entry.text,
                ..Resolution::default()
            };
        }
        if let Some(test) = self.find(&entry.text) {
            return Resolution {
                tests: self.selected_by_id_of(test),
                ..Resolution::default()
            };
        }
        self.resolve_in_all_suites(&entry.text)
    }

    /// The test itself and the others that its id covers, such as its numbered copies.
    fn selected_by_id_of(&self, index: CatalogIndex) -> Vec<CatalogIndex> {
        let test = &self.tests[index];
        let mut covered = self.covered_by(test.suite, test.id.name());
        if self.config.suites[test.suite].exact {
            covered.retain(|&other| {
                other == index || self.tests[other].id.without_copy_number() == test.id.as_str()
            });
        }
        covered
    }

    /// An entry selects the tests of every suite that can resolve it, and is wrong if none can.
    fn resolve_in_all_suites(&self, text: &str) -> Resolution<'c> {
        let (valid, invalid): (Vec<_>, Vec<_>) = self
            .config
            .suites_for(text)
            .into_iter()
            .map(|suite| self.resolve_in_suite(suite, text))
            .partition(|resolution| resolution.problem.is_none());
        if valid.is_empty() {
            // Any other problem tells the user more than that a suite does not know the name.
            return invalid
                .into_iter()
                .min_by_key(|resolution| matches!(resolution.problem, Some(Problem::Unknown(_))))
                .unwrap_or(Resolution::failed(Problem::NoSuite));
        }
        let mut combined = Resolution::default();
        for resolution in valid {
            combined.tests.extend(resolution.tests);
            combined.uncollected.extend(resolution.uncollected);
        }
        combined
    }

    fn resolve_in_suite(&self, suite_name: &'c str, text: &str) -> Resolution<'c> {
        let query = match self.parse_entry(suite_name, text) {
            Ok(query) => query,
            Err(cause) => return Resolution::failed(Problem::Syntax(cause)),
        };
        let mut resolution = Resolution::default();
        for path in &query.paths {
            let tests = self.selected_by_path(suite_name, &query, path);
            let uncollected_paths = match query.globs.get(path) {
                Some(glob) => self.uncollected_matching(suite_name, path, glob),
                None => self.uncollected_overlapping(suite_name, path),
            };
            if self.config.suites[suite_name].exact && !tests.is_empty() {
                return Resolution::failed(Problem::NotExact(suite_name.to_owned()));
            }
            // The entry's other paths may hold the tests that the command line names.
            let is_excused = query.paths.len() > 1 && self.was_not_imported(suite_name, path);
            let is_unknown = tests.is_empty() && uncollected_paths.is_empty() && !is_excused;
            if is_unknown && resolution.problem.is_none() {
                resolution.problem = Some(self.why_path_has_no_tests(suite_name, path));
            }
            for uncollected in uncollected_paths {
                if !self.runner(suite_name).ignores(&query, &uncollected.path) {
                    resolution.uncollected.push((suite_name, uncollected));
                }
            }
            resolution.tests.extend(tests);
        }
        if let Err(problem) = self.apply_options(suite_name, &query, &mut resolution) {
            resolution.problem.get_or_insert(problem);
        }
        resolution
    }

    /// The tests that one of the query's paths selects, before its options are applied.
    pub fn selected_by_path(&self, suite: &str, query: &Query, path: &str) -> Vec<CatalogIndex> {
        let mut tests = self.covered_by(suite, path);
        if let Some(glob) = query.globs.get(path)
            && tests.is_empty()
        {
            let runner = self.runner(suite);
            tests = self.covered_by(suite, glob.base_folder().trim_end_matches('/'));
            tests.retain(|&test| {
                let name = self.tests[test].id.name();
                runner.argument_for(query, path, name).is_some()
            });
        }
        tests
    }

    /// Whether the suite was collected for only some files, and the path is apart from them all.
    fn was_not_imported(&self, suite: &str, path: &str) -> bool {
        let collection = self.collections.get(suite);
        let Some(files) = collection.and_then(|collection| collection.files.as_ref()) else {
            return false;
        };
        let runner = self.runner(suite);
        let overlaps = |file: &String| runner.covers(file, path) || runner.covers(path, file);
        !files.iter().any(overlaps)
    }

    /// Like [`Self::uncollected_overlapping`], for a path that is also a glob.
    fn uncollected_matching(
        &self,
        suite: &str,
        path: &str,
        glob: &PathGlob,
    ) -> Vec<&'c UncollectedPath> {
        let runner = self.runner(suite);
        let mut uncollected = self.uncollected_overlapping(suite, ".");
        uncollected.retain(|other| {
            glob.may_match_within(&other.path)
                || runner.covers(&other.path, path)
                || runner.covers(path, &other.path)
        });
        uncollected
    }

    fn parse_entry(&self, suite_name: &str, text: &str) -> Result<Query, String> {
        let suite = &self.config.suites[suite_name];
        let name = suite.without_prefix(text);
        if self.is_name_with_spaces_or_quotes(suite_name, name) {
            return Ok(Query::of_name(name));
        }
        let has_folder = |folder: &str| {
            let uncollected = self.uncollected_overlapping(suite_name, folder);
            !self.covered_by(suite_name, folder).is_empty()
                || uncollected.iter().any(|path| !path.is_whole_suite())
        };
        runner_of(suite).parse_entry(suite, &prefer_folder_to_command(text, has_folder))
    }

    /// Whether the text has spaces or quotes, like a selector, but is really the name of a path or
    /// of something inside one.
    fn is_name_with_spaces_or_quotes(&self, suite: &str, text: &str) -> bool {
        if !has_spaces_or_quotes(text) {
            return false;
        }
        if !self.covered_by(suite, text).is_empty() {
            return true;
        }
        // The names inside an uncollected path are unknown, so the path itself must account for
        // all of the spaces and quotes.
        self.uncollected_overlapping(suite, text)
            .iter()
            .any(|uncollected| match text.strip_prefix(&uncollected.path) {
                Some(inside_path) => !has_spaces_or_quotes(inside_path),
                None => true,
            })
    }

    /// Removes the tests that the entry's options leave out. After an error, no test remains.
    fn apply_options(
        &self,
        suite: &str,
        query: &Query,
        resolution: &mut Resolution,
    ) -> Result<(), Problem> {
        let candidates = std::mem::take(&mut resolution.tests);
        let mut kept = Vec::new();
        for &test in &candidates {
            if self.options_keep(suite, query, test)? {
                kept.push(test);
            }
        }
        resolution.tests = kept;
        if resolution.tests.is_empty() && resolution.uncollected.is_empty() {
            return Err(Problem::Empty(candidates.len()));
        }
        Ok(())
    }

    fn options_keep(
        &self,
        suite: &str,
        query: &Query,
        test: CatalogIndex,
    ) -> Result<bool, Problem> {
        // Every filter is evaluated, so that an invalid one is reported in any case.
        let mut passes_filters = true;
        for filter in &query.filters {
            passes_filters &= self
                .filter_keeps(filter, test)
                .map_err(|cause| Problem::Syntax(cause.to_owned()))?;
        }
        let name = self.tests[test].id.name();
        Ok(passes_filters && !self.runner(suite).leaves_out(query, name))
    }

    /// The suite's uncollected paths that contain this name or lie inside it.
    fn uncollected_overlapping(&self, suite: &str, name: &str) -> Vec<&'c UncollectedPath> {
        let Some(collection) = self.collections.get(suite) else {
            return Vec::new();
        };
        let runner = self.runner(suite);
        let overlaps = |path: &str| runner.covers(path, name) || runner.covers(name, path);
        collection
            .uncollected
            .iter()
            .filter(|uncollected| overlaps(&uncollected.path))
            .collect()
    }

    fn why_path_has_no_tests(&self, suite: &str, path: &str) -> Problem {
        if let Some(collection) = self.collections.get(suite) {
            let runner = self.runner(suite);
            let deselected = &collection.collected.deselected;
            if deselected.iter().any(|name| runner.covers(path, name)) {
                return Problem::Deselected(suite.to_owned());
            }
        }
        Problem::Unknown(format!("{}{path}", self.config.suites[suite].prefix))
    }
}

fn has_spaces_or_quotes(text: &str) -> bool {
    text.contains([' ', '"', '\''])
}
