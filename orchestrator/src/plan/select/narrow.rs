//! The flags that cut a stage down for work at a desk.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::catalog::Catalog;
use super::selection::{Blocked, Selected};
use crate::error::Diagnostic;
use crate::project::config::Config;
use crate::project::syntax::pattern::Pattern;
use crate::runners::protocol::Filter;
use crate::runners::registry::{runner_of, runners_that_understand};
use crate::runners::runner::Runner;
use crate::runners::test_id::{TestId, name_covers};

#[derive(Clone, Debug, Default)]
pub struct Narrowing {
    /// Patterns for ids; the name of a function, class or file does too.
    pub tests: Vec<String>,
    pub filters: Vec<Filter>,
    /// The red rows of an earlier run, which may be entries or files that failed to import.
    pub failed: Option<BTreeSet<String>>,
    /// That run's green rows, which a red entry may select too.
    pub green: BTreeSet<String>,
    /// That run's stage, where `--failed` asks for all of its red rows.
    pub earlier_stage: Option<String>,
    /// Only the waived tests, as if they were not.
    pub run_waived: bool,
    /// The stage is one of several that are searched, so it need not hold a match.
    pub may_keep_none: bool,
}

impl Narrowing {
    pub fn is_none(&self) -> bool {
        self.tests.is_empty()
            && self.filters.is_empty()
            && self.failed.is_none()
            && !self.run_waived
    }

    pub fn filters_for(&self, runner: &dyn Runner) -> impl Iterator<Item = &Filter> {
        self.filters
            .iter()
            .filter(move |filter| runner.understands(filter))
    }

    pub fn keeps(&self, catalog: &Catalog, test: &Selected) -> Result<bool, Diagnostic> {
        let filters = self.filters_for(runner_of(&catalog.config.suites[test.suite]));
        let verdict = |filter| {
            let wrong = |cause| {
                Diagnostic::new(format!(
                    "{} is not a valid expression: {cause}",
                    as_typed(filter)
                ))
            };
            catalog.keeps(filter, test.index).map_err(wrong)
        };
        let verdicts: Vec<_> = filters.map(verdict).collect::<Result<_, _>>()?;
        let was_red =
            |failed: &BTreeSet<String>| row_names(test).any(|name| failed.contains(&*name));
        Ok(
            (self.filters.is_empty() || !verdicts.is_empty() && !verdicts.contains(&false))
                && (self.tests.is_empty()
                    || self.tests.iter().any(|pattern| names(pattern, test.id)))
                && self.failed.as_ref().is_none_or(was_red)
                && !self.green.contains(test.id.as_str()),
        )
    }

    /// A filter that none of these suites' runners knows would otherwise be ignored, or silently keep nothing.
    pub fn check_filters(&self, config: &Config) -> Result<(), Diagnostic> {
        let is_known = |filter: &&Filter| {
            config
                .suites
                .values()
                .any(|suite| runner_of(suite).understands(filter))
        };
        let Some(filter) = self.filters.iter().find(|filter| !is_known(filter)) else {
            return Ok(());
        };
        let runner = runners_that_understand(filter).join(" or ");
        let error = Diagnostic::new(format!(
            "{} cannot apply: the project has no {runner} suite",
            as_typed(filter)
        ));
        Err(error.help("--test narrows every kind of suite"))
    }

    /// A file that did not import stays in sight wherever it could hold a wanted test.
    pub fn keeps_blocked(&self, blocked: &Blocked) -> bool {
        let may_hold = |name: &String| {
            blocked
                .by
                .iter()
                .any(|(file, one)| one.node.is_empty() || name_covers(file, name))
        };
        let wanted = |name: &String| names(name, &TestId::guess(&blocked.id)) || may_hold(name);
        (self.tests.is_empty() || self.tests.iter().any(wanted))
            && self
                .failed
                .as_ref()
                .is_none_or(|failed| failed.contains(&blocked.id) || failed.iter().any(may_hold))
    }

    /// A typo beside a good pattern must not pass for a green run.
    pub fn unmatched<'n>(&'n self, ids: &[&TestId], blocked: &[Blocked]) -> Vec<&'n str> {
        let matched = |pattern: &&String| {
            let alone = Self {
                tests: vec![(*pattern).clone()],
                ..Self::default()
            };
            ids.iter().any(|id| names(pattern, id))
                || blocked.iter().any(|one| alone.keeps_blocked(one))
        };
        self.tests
            .iter()
            .filter(|pattern| !matched(pattern))
            .map(String::as_str)
            .collect()
    }
}

/// The ids under which a report may have shown this test's trouble: its own, and those of all that holds it.
pub fn row_names<'t>(test: &'t Selected) -> impl Iterator<Item = Cow<'t, str>> {
    let folders = test.id.folders();
    let entries = test.entries.iter().map(|entry| entry.text.as_str());
    let suite = format!("suite {}", test.suite);
    test.id
        .covering_names()
        .chain(folders)
        .chain(entries)
        .map(Cow::Borrowed)
        .chain([Cow::Owned(suite)])
}

fn as_typed(filter: &Filter) -> String {
    match filter {
        Filter::Keyword(expression) => format!("-k `{expression}`"),
        Filter::Marker(expression) => format!("-m `{expression}`"),
        Filter::Filterset(expression) => format!("-E `{expression}`"),
    }
}

/// Whether the text is a name that name_covers the test, or a pattern that matches its id.
pub fn names(text: &str, id: &TestId) -> bool {
    if text.is_empty() {
        return false;
    }
    let pattern = Pattern::new(text);
    id.is_covered_by(text.trim_end_matches('/'))
        || pattern.matches(id)
        || pattern.matches(id.without_copy_number())
}
