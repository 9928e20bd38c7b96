//! Decides which suites' `prepare` commands a run needs, and when.
//!
//! `prepare` is only for suites that have tests to run here, which takes a plan to know. But a test
//! file may read at import what `prepare` downloads, and a plan takes those imports. A suite that
//! imports its tests is therefore planned twice: to learn whether it is needed, and once prepared.

use std::collections::BTreeSet;

use super::prepared::PreparedPlan;
use crate::error::{Error, Result};
use crate::plan::format::Plan;
use crate::plan::select::narrow::Narrowing;
use crate::plan::stage::Parts;
use crate::run::assignment::Assignment;
use crate::run::session::stage_session::Session;
use crate::runners::registry::runner_of;

impl Session<'_> {
    /// Plans the stage on trial, and prepares the suites that `part` would need, or with `None` all
    /// parts. Does nothing unless a suite of the stage both imports its tests and has `prepare`.
    pub fn prepare_suites_for_import(
        &self,
        narrowing: &Narrowing,
        parts: Parts,
        part: Option<usize>,
    ) -> Result<()> {
        let suites = &self.project.config.suites;
        let needs_trial =
            |name: &String| runner_of(&suites[name]).has_sessions() && self.is_unprepared(name);
        if !suites.keys().any(needs_trial) {
            return Ok(());
        }
        let inputs = self.read_inputs()?;
        let requests = self.requests_for_entries(inputs.entries.as_deref());
        if !requests.keys().any(needs_trial) {
            return Ok(());
        }
        match self.prepare(narrowing, parts) {
            // The flags may name a test that exists only after `prepare`. If they are wrong, the
            // real plan says so.
            Err(Error::Input(_)) if narrowing.is_active() => self.prepare_suites(|suite| {
                requests.contains_key(suite) && runner_of(&suites[suite]).has_sessions()
            }),
            trial => self.prepare_suites_for_plan(&trial?, part),
        }
    }

    /// Prepares the suites of the part's tests, or with `None` of all tests. A suite with a file
    /// that failed or skipped at import is prepared too, since that may be what the file lacked.
    pub fn prepare_suites_for_plan(&self, trial: &PreparedPlan, part: Option<usize>) -> Result<()> {
        let plan = &trial.plan;
        let mut parts: Vec<usize> = (0..plan.partition.parts.len()).collect();
        parts.retain(|&index| part.is_none_or(|wanted| wanted == index));
        let mut suites = suites_of_parts(plan, &parts);

        let lacks_files = !plan.unimportable.is_empty()
            || !plan.import_faults.is_empty()
            || !plan.skipped_files.is_empty();
        for (suite, summary) in &trial.collected {
            if lacks_files && summary.has_uncollected_files {
                suites.insert(suite);
            }
        }
        self.prepare_suites(|suite| suites.contains(suite))
    }

    /// Prepares the suites of these parts' tests. The first busy part also runs the tests of files
    /// that skipped themselves where the plan was made, and so prepares their suites too.
    pub(super) fn prepare_suites_for_given_plan(&self, plan: &Plan, parts: &[usize]) -> Result<()> {
        let suites = suites_of_parts(plan, parts);
        let takes_new_tests = parts.contains(&plan.first_busy_part());
        self.prepare_suites(|suite| {
            suites.contains(suite) || (takes_new_tests && self.has_skipped_file(suite, plan))
        })
    }

    /// Prepares the suites of the tests that are about to run, as far as that has not been done.
    pub fn prepare_suites_for_assignments(
        &self,
        plan: &Plan,
        assignments: &[Assignment],
    ) -> Result<()> {
        let steps = assignments.iter().flat_map(|assignment| &assignment.steps);
        let suites: BTreeSet<_> = steps
            .map(|step| plan.tests[&step.test].suite.as_str())
            .collect();
        self.prepare_suites(|suite| suites.contains(suite))
    }

    fn has_skipped_file(&self, suite_name: &str, plan: &Plan) -> bool {
        let suite = &self.project.config.suites[suite_name];
        let mut paths = plan
            .skipped_files
            .iter()
            .filter_map(|file| file.id.strip_prefix(&suite.prefix));
        runner_of(suite).has_sessions() && paths.any(|path| self.root_of(suite).join(path).exists())
    }
}

/// The names of the suites that have a test in one of these parts.
fn suites_of_parts<'p>(plan: &'p Plan, parts: &[usize]) -> BTreeSet<&'p str> {
    parts
        .iter()
        .flat_map(|&part| &plan.partition.parts[part].tests)
        .map(|id| plan.tests[id].suite.as_str())
        .collect()
}
