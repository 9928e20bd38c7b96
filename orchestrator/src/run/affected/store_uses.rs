//! Stores what the tests of a run have used, and which of them must run again.

use std::path::Path;
use std::time::Instant;

use crate::error::Result;
use crate::host::locks::folder::LockFolder;
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::plan::format::Plan;
use crate::project::Project;
use crate::results::journal::Journal;
use crate::results::passes::reuse::PassesAndFailures;
use crate::results::store::{ProjectStore, store_fault};
use crate::results::uses::paths::Places;
use crate::results::uses::store::StageRecords;
use crate::results::uses::{PassedTest, Role, make_record};
use crate::results::verdict::sessions;
use crate::results::verdict::{Outcome, Report};
use crate::run::session::hardware::Hardware;
use crate::run::session::stage_session::Session;

const SHORT_COMMIT_DIGITS: usize = 10;

/// Keeps the report's red and flaky tests from being reused, whether or not the run was recorded.
pub fn store_failures(project: &Project, report: &mut Report) {
    let stored = StageRecords::add_failures_of(project, report);
    report_if_failed(project, stored, report);
}

/// A shared store that fails is a fault of the machine. A state folder may just be read-only.
fn report_if_failed(project: &Project, stored: Result<()>, report: &mut Report) {
    let Err(error) = stored else {
        return;
    };
    if !matches!(ProjectStore::open(Some(project)), Ok(None)) {
        report.add_faults([store_fault(&error)]);
    } else if report.affected.is_some() {
        eprint_line(&format!(
            "warning: --affected has stored nothing: {}",
            one_line(&error.message())
        ));
    }
}

impl Session<'_> {
    /// Does nothing unless the run was recorded. `out` is its folder.
    pub fn store_uses(
        &self,
        plan: &Plan,
        journals: &[Journal],
        hardware: &Hardware,
        out: &Path,
        report: &mut Report,
    ) {
        let stored = self.store_record(plan, journals, hardware, out, report);
        report_if_failed(self.project, stored, report);
    }

    fn store_record(
        &self,
        plan: &Plan,
        journals: &[Journal],
        hardware: &Hardware,
        out: &Path,
        report: &Report,
    ) -> Result<()> {
        let Some(traces) = self.traces() else {
            return Ok(());
        };
        let tests = self.reusable_passes(plan, journals, report);
        if tests.is_empty() {
            return Ok(());
        }
        let commit = report.commit.as_deref().map(|commit| {
            let edits = if report.dirty { "+" } else { "" };
            format!("{commit:.SHORT_COMMIT_DIGITS$}{edits}")
        });
        let started = Instant::now();
        let conditions = self.conditions(Some(hardware))?;
        let record = make_record(
            traces,
            &tests,
            &self.places(out)?,
            conditions,
            commit.as_deref(),
        );
        tracing::debug!(
            tests = tests.len(),
            seconds = started.elapsed().as_secs_f64(),
            "made a record"
        );
        StageRecords::open(self.project, &self.stage.name)?.add_record(&record, self.began_at)
    }

    fn reusable_passes<'p>(
        &'p self,
        plan: &'p Plan,
        journals: &[Journal],
        report: &'p Report,
    ) -> Vec<PassedTest<'p>> {
        let mut gated_suites = sessions::recordings_by_suite(journals);
        gated_suites.retain(|_, recordings| !recordings.gates.is_empty());
        for (suite, recordings) in &gated_suites {
            let gates = recordings
                .gates
                .iter()
                .cloned()
                .collect::<Vec<_>>()
                .join(" and ");
            eprint_line(&format!(
                "warning: --affected will not reuse suite {suite}, whose {gates} needs all its tests"
            ));
        }

        let mut passes = Vec::new();
        for test in PassesAndFailures::of(report).passed() {
            let Some((id, planned)) = plan.tests.get_key_value(test.id.as_str()) else {
                continue;
            };
            if test.outcome == Outcome::Flaky || gated_suites.contains_key(planned.suite.as_str()) {
                continue;
            }
            let suite = &self.project.config.suites[&planned.suite];
            let servers = plan.requirement(id).servers.iter();
            let mut needs: Vec<_> = servers.map(|server| Role::Server(server.index())).collect();
            if !suite.prepare.is_empty() {
                needs.push(Role::Prepare);
            }
            passes.push(PassedTest {
                id,
                name: suite.without_prefix(id),
                suite: &planned.suite,
                needs,
                seconds: test.duration_s,
                timeout_s: planned.timeout_s,
            });
        }
        passes
    }

    fn places(&self, out: &Path) -> Result<Places> {
        let mut own_folders = vec![self.scratch_folder("")?, out.to_owned(), LockFolder::root()];
        own_folders.extend(self.project.state_dir());
        own_folders
            .extend(ProjectStore::open(Some(self.project))?.map(|store| store.address.into()));
        let resolved: Vec<_> = own_folders
            .iter()
            .filter_map(|folder| folder.canonicalize().ok())
            .collect();
        own_folders.extend(resolved);
        Ok(Places {
            repository: self.repository(),
            own_folders,
        })
    }
}
