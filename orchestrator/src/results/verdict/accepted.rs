//! Chooses the journal that counts for each part, and finds the faults of the journals as a set.

use std::collections::BTreeMap;

use super::commits;
use super::format::PartFault;
use super::scope::Scope;
use crate::plan::format::Plan;
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::Stop;

/// The journals whose results count: at most one for each part.
pub struct AcceptedJournals<'j> {
    /// The key is the part's index in the plan.
    by_part: BTreeMap<usize, &'j Journal>,
    /// The faults that the journals hold, and those of journals that are wrong or missing.
    pub faults: Vec<PartFault>,
}

/// The journals whose results count in a report: at most one for each part, in the parts' order.
pub fn accepted_journals<'j>(plan: &Plan, journals: &'j [Journal]) -> Vec<&'j Journal> {
    let accepted = AcceptedJournals::choose(plan, journals, Scope::Merged);
    accepted.iter().collect()
}

impl<'j> AcceptedJournals<'j> {
    /// Accepts the journals that belong to the plan. Of two journals of one part, the first counts.
    pub fn choose(plan: &Plan, journals: &'j [Journal], scope: Scope) -> Self {
        let mut accepted = Self {
            by_part: BTreeMap::new(),
            faults: Vec::new(),
        };
        for journal in journals {
            accepted.accept_or_reject(plan, journal, scope);
        }
        accepted.check_all_parts_finished(plan, scope);
        accepted.check_same_code(scope);
        accepted.check_global_timeout();
        accepted
    }

    /// The journals, in the parts' order.
    pub fn iter(&self) -> impl Iterator<Item = &'j Journal> {
        self.by_part.values().copied()
    }

    pub fn of_part(&self, part_index: usize) -> Option<&'j Journal> {
        self.by_part.get(&part_index).copied()
    }

    /// Why the run stopped early, if it did. A signal takes precedence over the other reasons.
    pub fn stop(&self) -> Option<Stop> {
        let stops = || self.iter().filter_map(Journal::stop);
        let signal = stops().find(|stop| matches!(stop, Stop::Signal(_)));
        signal.or_else(|| stops().next())
    }

    fn accept_or_reject(&mut self, plan: &Plan, journal: &'j Journal, scope: Scope) {
        let begin = &journal.begin;
        let name = &begin.part;
        let folder = journal.folder.display();

        let has_first_line = begin.version != 0;
        if !has_first_line {
            // The journal's part is unknown, so the damage is a fault of the whole run.
            for fault in journal.faults() {
                self.add_run_fault(fault.clone());
            }
            return;
        }
        let part_index = match find_part_in_plan(plan, journal) {
            Ok(index) => index,
            Err(mismatch) => {
                let message = format!("{name} in {folder} does not count: {mismatch}");
                self.add_part_fault(name, Fault::error(FaultCode::ForeignPart, message));
                return;
            }
        };
        if !scope.includes(part_index) {
            return;
        }
        if let Some(first) = self.of_part(part_index) {
            let message = format!(
                "{name} is given twice: {} counts, {folder} does not",
                first.folder.display()
            );
            self.add_part_fault(name, Fault::error(FaultCode::RepeatedPart, message));
            return;
        }

        if scope == Scope::Merged && begin.partial && !plan.partial {
            let message = format!(
                "{name} in {folder} was narrowed or is a repro, so it does not prove the plan"
            );
            self.add_part_fault(name, Fault::error(FaultCode::PartialPart, message));
        }
        for fault in journal.faults() {
            self.add_part_fault(name, fault.clone());
        }
        self.by_part.insert(part_index, journal);
    }

    /// Adds a fault for each part whose journal is missing or lacks its last line.
    fn check_all_parts_finished(&mut self, plan: &Plan, scope: Scope) {
        // A machine fault, such as a full disk, explains why a journal breaks off.
        let unfinished_severity = if self.has_fault(|fault| fault.severity == Severity::Machine) {
            Severity::Machine
        } else {
            Severity::Error
        };
        // A run that stopped early need not have started every part. The tests of such a part are
        // still `not_run`.
        let may_lack_parts = scope == Scope::Whole && self.stop().is_some();

        for (index, part) in scope.parts_of(plan) {
            let name = &part.name;
            let fault = match self.of_part(index) {
                Some(journal) if journal.is_finished() => continue,
                Some(_) => {
                    let message = format!(
                        "the journal of {name} breaks off: ci-run was killed, or is still running"
                    );
                    Fault::new(FaultCode::UnfinishedPart, unfinished_severity, message)
                }
                None if may_lack_parts => continue,
                None if plan.has_work(index) => {
                    Fault::error(FaultCode::MissingPart, format!("{name} is missing"))
                }
                None => {
                    let message = format!("{name} is missing, but has no tests");
                    Fault::warning(FaultCode::MissingPart, message)
                }
            };
            self.add_part_fault(name, fault);
        }
    }

    /// Adds faults if the parts did not all test the same code.
    fn check_same_code(&mut self, scope: Scope) {
        let journals: Vec<&Journal> = self.iter().collect();
        if let Some(fault) = commits::different_commits_fault(&journals) {
            self.add_run_fault(fault);
        }
        if let Some(fault) = commits::checkout_changed_fault(&journals) {
            self.add_run_fault(fault);
        }
        // Uncommitted edits are comparable only among parts that ran the same commit.
        let has_mixed_commits = self.has_fault(|fault| fault.code == FaultCode::MixedCommits);
        if scope == Scope::Merged
            && !has_mixed_commits
            && let Some(fault) = commits::different_edits_fault(&journals)
        {
            self.add_run_fault(fault);
        }
    }

    /// Makes sure that a run which `global_timeout` stopped has a fault that says so.
    fn check_global_timeout(&mut self) {
        let timed_out = self
            .iter()
            .any(|journal| journal.stop() == Some(Stop::GlobalTimeout));
        let is_reported = self.has_fault(|fault| fault.code == FaultCode::GlobalTimeout);
        if timed_out && !is_reported {
            let message = Stop::GlobalTimeout.reason();
            self.add_run_fault(Fault::error(FaultCode::GlobalTimeout, message));
        }
    }

    fn has_fault(&self, is_match: impl Fn(&Fault) -> bool) -> bool {
        self.faults.iter().any(|listed| is_match(&listed.fault))
    }

    fn add_run_fault(&mut self, fault: Fault) {
        self.faults.push(PartFault { fault, part: None });
    }

    fn add_part_fault(&mut self, part_name: &str, fault: Fault) {
        let part = Some(part_name.to_owned());
        self.faults.push(PartFault { fault, part });
    }
}

/// The index of the journal's part in the plan, or why the journal does not belong to the plan.
fn find_part_in_plan(plan: &Plan, journal: &Journal) -> Result<usize, String> {
    let begin = &journal.begin;
    if begin.selection_id != plan.selection_id {
        return Err(format!(
            "it collected other tests (selection {}, not {})",
            begin.selection_id, plan.selection_id
        ));
    }
    if begin.plan_id != plan.partition.id {
        return Err(format!(
            "it ran plan {}, not {}",
            begin.plan_id, plan.partition.id
        ));
    }
    journal
        .part_index(plan)
        .ok_or_else(|| "the plan has no such part".to_owned())
}
