//! The flags that run only some of a stage's tests, such as `--test`, `-k` and `--failed`.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::catalog::{Catalog, suite_row_id};
use super::selection::{IncompleteEntry, Selected};
use crate::error::Diagnostic;
use crate::project::config::Config;
use crate::project::syntax::pattern::Pattern;
use crate::runners::protocol::Filter;
use crate::runners::registry::{runner_of, runners_that_understand};
use crate::runners::runner::Runner;
use crate::runners::test_id::TestId;

/// The conditions that a test must meet to be kept. The default keeps every test.
#[derive(Clone, Debug, Default)]
pub struct Narrowing {
    /// The values of `--test`: patterns for ids, or the names of functions, classes or files.
    pub tests: Vec<String>,
    /// The suites whose whole root a typed folder holds. Their tests are kept besides `tests`.
    pub whole_suites: BTreeSet<String>,
    /// The expressions of `-k`, `-m` and `-E`.
    pub filters: Vec<Filter>,
    /// The ids of an earlier run's red rows. A row may also be an entry, or a file that failed to
    /// import.
    pub failed: Option<BTreeSet<String>>,
    /// The ids of that run's green rows. They do not run again, even if a red entry selects them.
    pub green: BTreeSet<String>,
    /// The stage of that run, if `--failed` must run all of its red rows.
    pub earlier_stage: Option<String>,
    /// Run only the waived tests, and ignore their waivers.
    pub run_waived: bool,
    /// The same flags are applied to several stages, so it is no error if this one has no match.
    pub may_match_nothing: bool,
}

impl Narrowing {
    /// Whether any flag narrows the stage, which makes the run partial.
    pub fn is_active(&self) -> bool {
        self.names_tests() || !self.filters.is_empty() || self.failed.is_some() || self.run_waived
    }

    fn names_tests(&self) -> bool {
        !self.tests.is_empty() || !self.whole_suites.is_empty()
    }

    /// The filters that this runner can evaluate.
    pub fn filters_for(&self, runner: &dyn Runner) -> impl Iterator<Item = &Filter> {
        self.filters
            .iter()
            .filter(move |filter| runner.understands(filter))
    }

    /// Refuses a filter that no runner of the project can evaluate. Such a filter would otherwise
    /// be ignored, or silently keep nothing.
    pub fn check_filters(&self, config: &Config) -> Result<(), Diagnostic> {
        for filter in &self.filters {
            let mut runners = config.suites.values().map(runner_of);
            if !runners.any(|runner| runner.understands(filter)) {
                let message = format!(
                    "{} cannot apply: the project has no {} suite",
                    as_flag(filter),
                    runners_that_understand(filter).join(" or ")
                );
                return Err(Diagnostic::new(message).help("--test narrows every kind of suite"));
            }
        }
        Ok(())
    }

    /// Whether the test meets all conditions. Fails if a filter expression is invalid.
    pub fn keeps(&self, catalog: &Catalog, test: &Selected) -> Result<bool, Diagnostic> {
        Ok(self.filters_keep(catalog, test)?
            && (self.whole_suites.contains(test.suite) || self.patterns_keep(test.id))
            && self.earlier_run_keeps(test))
    }

    /// If there are filters, the test's runner must understand at least one, and the test must
    /// pass all that the runner understands.
    fn filters_keep(&self, catalog: &Catalog, test: &Selected) -> Result<bool, Diagnostic> {
        if self.filters.is_empty() {
            return Ok(true);
        }
        let mut has_filter = false;
        let mut passes_all = true;
        for filter in self.filters_for(catalog.runner(test.suite)) {
            has_filter = true;
            passes_all &= catalog
                .filter_keeps(filter, test.catalog_index)
                .map_err(|cause| invalid_filter_error(filter, cause))?;
        }
        Ok(has_filter && passes_all)
    }

    /// Whether `--test` keeps the test with this id.
    pub fn patterns_keep(&self, id: &TestId) -> bool {
        !self.names_tests()
            || self
                .tests
                .iter()
                .any(|pattern| pattern_selects(pattern, id))
    }

    fn earlier_run_keeps(&self, test: &Selected) -> bool {
        if self.green.contains(test.id.as_str()) {
            return false;
        }
        match &self.failed {
            Some(red_rows) => possible_row_ids(test).any(|row_id| red_rows.contains(&*row_id)),
            None => true,
        }
    }

    /// An incomplete entry is kept if the flags name it, or if one of its uncollected files could
    /// contain a test that they name.
    pub fn keeps_incomplete(&self, entry: &IncompleteEntry) -> bool {
        let matches_pattern = |pattern: &String| pattern_matches_incomplete(pattern, entry);
        let mut files = entry.uncollected.iter();
        let is_named = self.tests.iter().any(matches_pattern)
            || files.any(|file| self.whole_suites.contains(file.suite));
        if self.names_tests() && !is_named {
            return false;
        }
        let Some(red_rows) = &self.failed else {
            return true;
        };
        red_rows.contains(&entry.id) || red_rows.iter().any(|row_id| could_contain(entry, row_id))
    }

    /// The `--test` patterns that match none of these tests and incomplete entries.
    ///
    /// Each pattern is checked separately, so that a typo beside a good pattern cannot lead to a
    /// green run.
    pub fn unmatched_patterns<'n>(
        &'n self,
        ids: &[&TestId],
        incomplete: &[IncompleteEntry],
    ) -> Vec<&'n str> {
        let has_match = |pattern: &str| {
            ids.iter().any(|id| pattern_selects(pattern, id))
                || incomplete
                    .iter()
                    .any(|entry| pattern_matches_incomplete(pattern, entry))
        };
        self.tests
            .iter()
            .map(String::as_str)
            .filter(|pattern| !has_match(pattern))
            .collect()
    }
}

/// Whether a `--test` value selects the test: as a name that covers the test, or as a pattern that
/// matches its id.
pub fn pattern_selects(text: &str, id: &TestId) -> bool {
    if text.is_empty() {
        return false;
    }
    let pattern = Pattern::new(text);
    id.is_covered_by(text.trim_end_matches('/'))
        || pattern.matches(id)
        || pattern.matches(id.without_copy_number())
}

/// The ids of all rows under which a report may have shown a failure of this test: the test itself,
/// the scopes and folders around it, its entries, and its suite.
pub fn possible_row_ids<'t>(test: &'t Selected) -> impl Iterator<Item = Cow<'t, str>> {
    let entries = test.entries.iter().map(|entry| entry.text.as_str());
    test.id
        .covering_names()
        .chain(test.id.folders())
        .chain(entries)
        .map(Cow::Borrowed)
        .chain([Cow::Owned(suite_row_id(test.suite))])
}

fn pattern_matches_incomplete(pattern: &str, entry: &IncompleteEntry) -> bool {
    pattern_selects(pattern, &TestId::guess(&entry.id)) || could_contain(entry, pattern)
}

/// Whether one of the entry's uncollected files could contain something with this name.
fn could_contain(entry: &IncompleteEntry, name: &str) -> bool {
    entry
        .uncollected
        .iter()
        .any(|file| file.could_contain(name))
}

fn invalid_filter_error(filter: &Filter, cause: &str) -> Diagnostic {
    let flag = as_flag(filter);
    Diagnostic::new(format!("{flag} is not a valid expression: {cause}"))
}

/// The filter as the user wrote it on the command line.
fn as_flag(filter: &Filter) -> String {
    match filter {
        Filter::Keyword(expression) => format!("-k `{expression}`"),
        Filter::Marker(expression) => format!("-m `{expression}`"),
        Filter::Filterset(expression) => format!("-E `{expression}`"),
    }
}
