//! Derives a report's verdict from its outcomes and faults, and the exit code from the verdict.

use super::format::{Outcome, PartFault, Report, VERSION, Verdict};
use super::sessions;
use crate::error::exit;
use crate::results::journal::fault::{Fault, Severity};
use crate::results::journal::record::Stop;

impl Report {
    /// The report of a run that ended during set-up or collection. Such a report is never green.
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

    /// Adds faults of the whole run, and updates the verdict.
    pub fn add_faults(&mut self, faults: impl IntoIterator<Item = Fault>) {
        for fault in faults {
            self.faults.push(PartFault { fault, part: None });
        }
        self.verdict = self.decide_verdict();
    }

    /// Removes the faults with which single parts judged a session, and updates the verdict.
    ///
    /// Each part saw only its own results, so these faults are obsolete once the session has been
    /// judged on all results.
    pub fn drop_session_verdicts_of_parts(&mut self) {
        self.faults.retain(|listed| {
            listed.part.is_none() || !sessions::is_verdict_on_session(&listed.fault)
        });
        self.verdict = self.decide_verdict();
    }

    pub fn exit_code(&self) -> u8 {
        self.verdict.exit_code(self.stopped)
    }

    fn decide_verdict(&self) -> Verdict {
        if matches!(self.stopped, Some(Stop::Signal(_))) {
            return Verdict::Cancelled;
        }
        if self.has_failed_test() || self.has_fault_of(Severity::Error) {
            return Verdict::Failed;
        }
        if self.has_fault_of(Severity::Machine) || self.stopped == Some(Stop::MachineFault) {
            return Verdict::MachineFault;
        }
        // This check comes last, because a machine fault explains why tests did not run.
        if self.totals.contains_key(&Outcome::NotRun) || self.parts.is_empty() {
            return Verdict::Failed;
        }
        Verdict::Passed
    }

    fn has_fault_of(&self, severity: Severity) -> bool {
        self.faults
            .iter()
            .any(|listed| listed.fault.severity == severity)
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
