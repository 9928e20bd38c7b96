//! From a plan and its journals to one outcome for each test, and a verdict. No files, clock or processes.

mod attempts;
mod benchmarks;
mod drift;
mod evidence;
mod format;
mod measure;
mod rows;
#[cfg(test)]
pub mod samples;
pub mod sessions;
#[cfg(test)]
mod tests;
mod waiver;

use super::journal::fault::{Fault, FaultCode, Severity};
use super::journal::record::Stop;
use super::journal::{Journal, plan_as_run};
use crate::error::exit;
use crate::plan::format::Plan;
use evidence::Evidence;

pub use evidence::other_commits;
pub use format::{
    Detail, Drift, Leak, Outcome, PartFault, PartProfile, PartRow, Report, Row, VERSION, Verdict,
    is_bystander,
};
pub use measure::measure;
pub use waiver::outcome_under;

/// What the journals are to prove.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The plan, run by one command.
    Whole,
    /// The plan, from parts that ran apart. None of them may be narrower than the plan.
    Merged,
    Part(usize),
}

impl Scope {
    fn holds(self, part: usize) -> bool {
        !matches!(self, Self::Part(only) if only != part)
    }
}

pub fn judge(plan: &Plan, journals: &[Journal], scope: Scope) -> Report {
    let plan = &*plan_as_run(plan, journals);
    let evidence = Evidence::weigh(plan, journals, scope);
    let (tests, repeats) = rows::rows(plan, &evidence, scope);
    let begins = || evidence.parts().map(|part| &part.journal.begin);
    let degraded_reason = begins().find_map(|begin| begin.degraded.clone());
    let mut report = Report {
        version: VERSION,
        plan_id: plan.layout.id.clone(),
        selection_id: plan.selection_id.clone(),
        stage: plan.stage.clone(),
        commit: begins().find_map(|begin| begin.commit.clone()),
        dirty: evidence
            .parts()
            .any(|part| part.journal.begin.dirty || part.journal.checkout_changed()),
        stopped: evidence.stop(),
        partial: plan.partial || begins().any(|begin| begin.partial),
        degraded: degraded_reason.is_some(),
        // A degraded run's times say nothing about the real GPUs, nor a profiled run's about a plain one.
        drift: if degraded_reason.is_some()
            || begins().any(|begin| begin.settings.profiler.is_some())
        {
            None
        } else {
            drift::measure(plan, &evidence)
        },
        degraded_reason,
        parts: evidence.part_rows(plan, scope, &tests),
        leaks: evidence.leaks(),
        benchmarks: benchmarks::gather(&evidence),
        profiles: evidence.profiles(),
        skipped_files: plan.skipped_files.clone(),
        properties: evidence.suite_properties(),
        tests,
        ..Report::default()
    };
    for row in &report.tests {
        *report.totals.entry(row.outcome).or_default() += 1;
    }
    // One part of several cannot speak for the stage.
    let whole_stage = report.parts.len() == plan.layout.parts.len();
    let all_skipped = all_skipped(
        &report,
        whole_stage && begins().all(|begin| begin.fail_if_all_skipped),
    );
    let unfound = whole_stage.then(|| evidence.unfound_tests(plan)).flatten();
    report.faults = evidence.faults;
    report.add_faults(unfound);
    report.add_faults(
        repeats
            .into_iter()
            .chain(all_skipped)
            .chain(benchmarks::warnings(&report.benchmarks)),
    );
    report
}

/// The journals whose results `judge` counts: at most one for each part, in the parts' order.
pub fn counted<'a>(plan: &Plan, journals: &'a [Journal]) -> Vec<&'a Journal> {
    Evidence::weigh(plan, journals, Scope::Merged)
        .parts()
        .map(|part| part.journal)
        .collect()
}

fn all_skipped(report: &Report, is_error: bool) -> Option<Fault> {
    let severity = if is_error {
        Severity::Error
    } else {
        Severity::Warning
    };
    let outcomes = report
        .totals
        .keys()
        .filter(|&&outcome| outcome != Outcome::Waived);
    (outcomes.eq([&Outcome::Skipped])).then(|| {
        Fault::new(
            FaultCode::AllSkipped,
            severity,
            "every test skipped, so nothing was tested",
        )
    })
}

impl Report {
    /// For a run that ended in set-up or collection. It is never green.
    pub fn without_plan(stage: &str, fault: Fault, stopped: Option<Stop>) -> Self {
        let mut report = Self {
            version: VERSION,
            stage: stage.to_owned(),
            stopped,
            ..Self::default()
        };
        report.add_faults([fault]);
        report
    }

    /// Drops what each part made of its share of a session, once that has been judged on all results.
    pub fn drop_verdicts_on_shares(&mut self) {
        self.faults.retain(|listed| {
            listed.part.is_none() || !sessions::is_verdict_on_session(&listed.fault)
        });
        self.add_faults([]);
    }

    /// Adds faults of the whole run, and decides the verdict again.
    pub fn add_faults(&mut self, faults: impl IntoIterator<Item = Fault>) {
        self.faults.extend(
            faults
                .into_iter()
                .map(|fault| PartFault { fault, part: None }),
        );
        let has = |severity| {
            self.faults
                .iter()
                .any(|listed| listed.fault.severity == severity)
        };
        self.verdict = if matches!(self.stopped, Some(Stop::Signal(_))) {
            Verdict::Cancelled
        } else if has(Severity::Error) || self.totals.keys().any(|outcome| outcome.is_failure()) {
            Verdict::Failed
        } else if has(Severity::Machine) || self.stopped == Some(Stop::MachineFault) {
            Verdict::MachineFault
        } else if self.totals.contains_key(&Outcome::NotRun) || self.parts.is_empty() {
            Verdict::Failed
        } else {
            Verdict::Passed
        };
    }

    pub fn exit_code(&self) -> u8 {
        self.verdict.exit_code(self.stopped)
    }
}

impl Verdict {
    pub fn exit_code(self, stopped: Option<Stop>) -> u8 {
        match (self, stopped) {
            (Verdict::Cancelled, Some(Stop::Signal(number))) => exit::signal(number),
            (Verdict::Passed, _) => exit::GREEN,
            (Verdict::MachineFault, _) => exit::MACHINE_FAULT,
            (Verdict::Failed | Verdict::Cancelled, _) => exit::RED,
        }
    }
}
