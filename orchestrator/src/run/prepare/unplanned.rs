//! Detects tests that a worker has although the collection did not find them.
//!
//! That can happen when a test's `needs` give its worker more GPUs than the collection saw. Such a
//! test is in no plan, and must not go unnoticed.

use std::collections::{BTreeMap, HashSet};

use super::prepared::{PreparedPlan, count_by_function};
use crate::error::Result;
use crate::plan::select::catalog::{Catalog, Collection};
use crate::plan::select::collect_request::CollectRequest;
use crate::plan::select::selection::Selection;
use crate::project::config::Config;
use crate::project::lists::entry::Entry;
use crate::project::lists::waivers::StageWaivers;
use crate::run::session::stage_session::Session;
use crate::runners::protocol::{Collected, Filter};
use crate::runners::registry::runner_of;

/// Compares what each worker of a run collects with the plan.
pub struct UnplannedTests<'s> {
    config: &'s Config,
    entries: Option<Vec<Entry>>,
    waivers: StageWaivers,
    requests_by_suite: BTreeMap<String, CollectRequest>,
    prepared: &'s PreparedPlan,
    /// The ids that have been returned already.
    reported: HashSet<String>,
}

impl<'s> UnplannedTests<'s> {
    pub fn new(session: &'s Session, prepared: &'s PreparedPlan) -> Result<Self> {
        let entries = session.project.entries(&session.stage)?;
        let requests_by_suite = session.requests_for_entries(entries.as_deref());
        let waivers = session.project.waivers()?.for_stage(&session.stage);
        Ok(Self {
            config: &session.project.config,
            entries,
            waivers,
            requests_by_suite,
            prepared,
            reported: HashSet::new(),
        })
    }

    /// The filters in the stage's entries. A worker of this suite must evaluate them, so that
    /// `find_among` can tell which of its tests those entries select.
    pub fn filters(&self, suite: &str) -> Vec<Filter> {
        match self.requests_by_suite.get(suite) {
            Some(request) => request.filters.iter().cloned().collect(),
            None => Vec::new(),
        }
    }

    /// Returns the ids of a worker's tests that the stage selects but the plan lacks. Each is
    /// returned only once in a run.
    ///
    /// `has_workers_need` tells whether a test has the need for which this worker was started.
    /// Other tests are ignored, since they would not run here.
    pub fn find_among(
        &mut self,
        suite: &str,
        collected: Collected,
        has_workers_need: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let grown_functions = self.functions_with_more_tests(suite, &collected);
        if grown_functions.is_empty() {
            return Vec::new();
        }
        let runner = runner_of(&self.config.suites[suite]);
        let collections = BTreeMap::from([(suite.to_owned(), self.collection(suite, collected))]);
        let catalog = Catalog::new(self.config, &collections);
        let selection = Selection::best_effort(&catalog, self.entries.as_deref(), |_, _| {});
        let in_plan: HashSet<_> = self
            .prepared
            .plan
            .accounted_ids()
            .map(String::as_str)
            .collect();

        let mut unplanned = Vec::new();
        for test in selection.tests {
            let is_unplanned = grown_functions.contains(runner.function(test.id.name()))
                && !in_plan.contains(test.id.as_str())
                && has_workers_need(test.id)
                && !test.is_skipped(&self.waivers);
            if is_unplanned && self.reported.insert(test.id.to_string()) {
                unplanned.push(test.id.to_string());
            }
        }
        unplanned
    }

    /// The functions of which the worker has more tests than the collection had. Counts are
    /// compared rather than ids, since a test's id may differ at each import.
    fn functions_with_more_tests(&self, suite: &str, collected: &Collected) -> HashSet<String> {
        let mut grown = HashSet::new();
        let Some(summary) = self.prepared.collected.get(suite) else {
            return grown;
        };
        let runner = runner_of(&self.config.suites[suite]);
        for (function, count) in count_by_function(runner, &collected.tests) {
            let expected = summary.tests_per_function.get(&function);
            if count > expected.copied().unwrap_or(0) {
                grown.insert(function);
            }
        }
        grown
    }

    fn collection(&self, suite: &str, collected: Collected) -> Collection {
        let evaluated_filters = !collected.filter_matches.is_empty();
        let filters = if evaluated_filters {
            self.filters(suite)
        } else {
            Vec::new()
        };
        Collection {
            runner: self.config.suites[suite].runner,
            filters,
            collected,
            ..Collection::default()
        }
    }
}
