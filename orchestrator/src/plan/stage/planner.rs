//! The inputs of planning, and the questions about them that several steps ask.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Diagnostic;
use crate::plan::affected::decision::Decision;
use crate::plan::costs::Costs;
use crate::plan::format::{FailureWaiver, PlannedTest, rounded};
use crate::plan::select::catalog::Catalog;
use crate::plan::select::narrow::Narrowing;
use crate::plan::select::selection::{AppliedWaiver, SelectedIndex, Selection};
use crate::plan::timeouts::own_timeout;
use crate::project::config::stage::Stage;
use crate::project::durations::Durations;
use crate::project::lists::entry::Action;
use crate::project::lists::waivers::Waivers;
use crate::runners::test_id::TestId;

/// Everything that the plan of a stage depends on, except for the number of parts.
pub struct Planner<'p> {
    pub stage: &'p Stage,
    pub catalog: &'p Catalog<'p>,
    pub selection: &'p Selection<'p>,
    pub waivers: &'p Waivers,
    pub durations: &'p Durations,
    pub narrowing: &'p Narrowing,
    /// The ids of the tests that need not run again, each with the reason. They have no influence
    /// on how the tests are divided among the splits.
    pub reusable: &'p BTreeMap<String, String>,
    /// What `--affected` has decided about the [`Self::candidates`].
    pub affected: Option<&'p Decision>,
}

impl Planner<'_> {
    pub(in crate::plan) fn costs(&self) -> Costs<'_> {
        let tests = &self.selection.tests;
        Costs::new(self.catalog, self.stage, tests, self.durations)
    }

    pub(in crate::plan) fn id(&self, test: SelectedIndex) -> &TestId {
        self.selection.tests[test].id
    }

    /// Whether this is the first split, or the whole stage. That plan reports everything that
    /// belongs to no split in particular.
    pub(in crate::plan) fn is_first_split(&self) -> bool {
        self.stage.split.is_none_or(|split| split == 1)
    }

    /// Returns those of the candidates that the narrowing flags keep, in collected order.
    ///
    /// With `--failed`, a red test runs again together with the tests that it is tied to.
    pub(super) fn narrow(
        &self,
        candidates: &[SelectedIndex],
        costs: &Costs,
    ) -> Result<Vec<SelectedIndex>, Diagnostic> {
        let tests = &self.selection.tests;
        let mut kept = BTreeSet::new();
        for &test in candidates {
            if self.narrowing.keeps(self.catalog, &tests[test])? {
                kept.insert(test);
            }
        }
        if self.narrowing.failed.is_some() {
            let red_ties = costs.ties_of(kept.iter().copied());
            for &test in candidates {
                if costs.is_in_any_tie(test, &red_ties) {
                    kept.insert(test);
                }
            }
        }
        Ok(kept.into_iter().collect())
    }

    pub(super) fn own_timeout_s(&self, index: SelectedIndex) -> Option<f64> {
        let test = &self.selection.tests[index];
        let suite = &self.catalog.config.suites[test.suite];
        Some(own_timeout(suite, test.id.name(), &test.entries)?.as_secs_f64())
    }

    /// The plan's description of how to run one test.
    pub(in crate::plan) fn planned_test(
        &self,
        index: SelectedIndex,
        waiver: Option<AppliedWaiver>,
        costs: &Costs,
    ) -> PlannedTest {
        let test = &self.selection.tests[index];
        let estimate = costs.estimates[index];
        let mut planned = PlannedTest {
            suite: test.suite.to_owned(),
            estimate_s: rounded(estimate.seconds),
            guessed: !estimate.recorded,
            timeout_s: self.own_timeout_s(index),
            isolation: costs.is_isolated(index),
            tie: costs.ties[index].map(|first| self.id(first).to_string()),
            naming: test.id.naming_to_store(),
            ..PlannedTest::default()
        };
        if !self.narrowing.run_waived {
            planned.waiver = waiver.and_then(failure_waiver);
        }
        if self.catalog.runner(test.suite).has_sessions() {
            let collected = &self.catalog.tests[test.catalog_index];
            planned.position = Some(collected.position as u32);
            planned.case = collected.case;
        }
        planned
    }
}

fn failure_waiver(waiver: AppliedWaiver) -> Option<FailureWaiver> {
    let reason = waiver.reason.map(str::to_owned);
    match waiver.action {
        Action::Skip => None,
        Action::Xfail => Some(FailureWaiver::Xfail(reason)),
        Action::Unstable => Some(FailureWaiver::Unstable(reason)),
    }
}
