//! Which journals count, and what is wrong with them as a set.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexSet;

use super::{Leak, PartFault, PartProfile, PartRow, Row, Scope};
use crate::plan::format::{Plan, rounded};
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Record, Stop};
use crate::runners::ending::Property;

pub struct Evidence<'a> {
    /// By the part's index in the plan.
    parts: BTreeMap<usize, Witness<'a>>,
    pub faults: Vec<PartFault>,
}

/// The journal that speaks for a part.
pub struct Witness<'a> {
    pub journal: &'a Journal,
    finished: bool,
    stopped: Option<Stop>,
}

impl<'a> Evidence<'a> {
    pub fn weigh(plan: &Plan, journals: &'a [Journal], scope: Scope) -> Self {
        let mut evidence = Self {
            parts: BTreeMap::new(),
            faults: Vec::new(),
        };
        for journal in journals {
            evidence.admit(plan, journal, scope);
        }
        evidence.name_gaps(plan, scope);
        evidence.compare_commits();
        if scope == Scope::Merged {
            evidence.compare_edits();
        }
        let named = evidence
            .faults
            .iter()
            .any(|listed| listed.fault.code == FaultCode::GlobalTimeout);
        if !named
            && evidence
                .parts()
                .any(|part| part.stopped == Some(Stop::GlobalTimeout))
        {
            evidence.error(FaultCode::GlobalTimeout, None, Stop::GlobalTimeout.reason());
        }
        evidence
    }

    fn admit(&mut self, plan: &Plan, journal: &'a Journal, scope: Scope) {
        let (begin, folder) = (&journal.begin, journal.folder.display());
        let name = &begin.part;
        if begin.version == 0 {
            return self.take_faults(journal, None);
        }
        let difference = if begin.selection_id != plan.selection_id {
            Some(format!(
                "it collected other tests (selection {}, not {})",
                begin.selection_id, plan.selection_id
            ))
        } else {
            (begin.plan_id != plan.layout.id)
                .then(|| format!("it ran plan {}, not {}", begin.plan_id, plan.layout.id))
        };
        let (None, Some(index)) = (
            &difference,
            plan.layout.parts.iter().position(|part| part.name == *name),
        ) else {
            let why = difference.unwrap_or_else(|| "the plan has no such part".into());
            return self.error(
                FaultCode::ForeignPart,
                Some(name),
                format!("{name} in {folder} does not count: {why}"),
            );
        };
        if !scope.holds(index) {
            return;
        }
        if let Some(first) = self.parts.get(&index) {
            let message = format!(
                "{name} is given twice: {} counts, {folder} does not",
                first.journal.folder.display()
            );
            return self.error(FaultCode::RepeatedPart, Some(name), message);
        }
        if scope == Scope::Merged && begin.partial && !plan.partial {
            let message = format!(
                "{name} in {folder} was narrowed or is a repro, so it does not prove the plan"
            );
            self.error(FaultCode::PartialPart, Some(name), message);
        }
        self.take_faults(journal, Some(name));
        let finish = journal.ending();
        self.parts.insert(
            index,
            Witness {
                journal,
                finished: finish.is_some(),
                stopped: finish.flatten(),
            },
        );
    }

    fn take_faults(&mut self, journal: &Journal, part: Option<&String>) {
        for line in &journal.lines {
            if let Record::Fault(fault) = &line.record {
                self.faults.push(PartFault {
                    fault: fault.clone(),
                    part: part.cloned(),
                });
            }
        }
    }

    fn name_gaps(&mut self, plan: &Plan, scope: Scope) {
        // A machine at fault, such as one with a full disk, explains a journal that breaks off.
        let machine = self
            .faults
            .iter()
            .any(|listed| listed.fault.severity == Severity::Machine);
        // A run that stopped need not have begun every part; its tests are `not_run` all the same.
        let excused = scope == Scope::Whole && self.stop().is_some();
        for (index, part) in plan
            .layout
            .parts
            .iter()
            .enumerate()
            .filter(|&(index, _)| scope.holds(index))
        {
            let name = &part.name;
            let fault = match self.parts.get(&index) {
                Some(witness) if !witness.finished => {
                    let severity = if machine {
                        Severity::Machine
                    } else {
                        Severity::Error
                    };
                    let message = format!(
                        "the journal of {name} breaks off: ci-run was killed, or is still running"
                    );
                    Fault::new(FaultCode::UnfinishedPart, severity, message)
                }
                None if !plan.has_work(index) && !excused => Fault::new(
                    FaultCode::MissingPart,
                    Severity::Warning,
                    format!("{name} is missing, but has no tests"),
                ),
                None if !excused => Fault::new(
                    FaultCode::MissingPart,
                    Severity::Error,
                    format!("{name} is missing"),
                ),
                _ => continue,
            };
            self.faults.push(PartFault {
                fault,
                part: Some(name.clone()),
            });
        }
    }

    fn compare_commits(&mut self) {
        let mut parts_at: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for journal in self.parts().map(|part| part.journal) {
            if let Some(commit) = commit_of(journal) {
                parts_at
                    .entry(commit)
                    .or_default()
                    .push(&journal.begin.part);
            }
        }
        if parts_at.len() > 1 {
            let each: Vec<_> = parts_at
                .iter()
                .map(|(at, parts)| format!("{} at {at}", parts.join(", ")))
                .collect();
            self.error(
                FaultCode::MixedCommits,
                None,
                format!("the parts ran different commits: {}", each.join("; ")),
            );
        }
        if self.parts().any(|part| part.journal.checkout_changed()) {
            let message = "files of the checkout were written during the run, so these results are not its commit's";
            let fault = Fault::new(FaultCode::CheckoutChanged, Severity::Warning, message);
            self.faults.push(PartFault { fault, part: None });
        }
    }

    fn compare_edits(&mut self) {
        let journals: Vec<_> = self
            .parts()
            .map(|part| part.journal)
            .filter(|journal| journal.has_results())
            .collect();
        // One part's tests may have written the files that the next part found edited. That has its own warning.
        let is_explained = journals.iter().any(|journal| journal.checkout_changed())
            || self
                .faults
                .iter()
                .any(|listed| listed.fault.code == FaultCode::MixedCommits);
        let mut pairs = journals
            .iter()
            .map(|journal| &journal.begin)
            .zip(journals.iter().skip(1).map(|next| &next.begin));
        if let Some((one, other)) = pairs
            .find(|(one, other)| one.changes != other.changes)
            .filter(|_| !is_explained)
        {
            let message = format!(
                "{} and {} ran the same commit with different uncommitted edits",
                one.part, other.part
            );
            self.error(FaultCode::MixedCommits, None, message);
        }
    }

    fn error(&mut self, code: FaultCode, part: Option<&String>, message: String) {
        self.faults.push(PartFault {
            fault: Fault::new(code, Severity::Error, message),
            part: part.cloned(),
        });
    }

    pub fn parts(&self) -> impl Iterator<Item = &Witness<'a>> {
        self.parts.values()
    }

    /// Why the run stopped early. A signal outranks the other reasons.
    pub fn stop(&self) -> Option<Stop> {
        self.parts()
            .filter_map(|part| part.stopped)
            .min_by_key(|stop| !matches!(stop, Stop::Signal(_)))
    }

    /// Why a test planned for this part is in no journal.
    pub fn why_unstarted(&self, index: usize, name: &str, scope: Scope) -> String {
        match (self.parts.get(&index), self.stop()) {
            (None, Some(stop)) if scope == Scope::Whole => stop.reason(),
            (None, _) => format!("{name} is missing"),
            (
                Some(Witness {
                    finished: false, ..
                }),
                _,
            ) => format!("the journal of {name} breaks off before it"),
            (
                Some(Witness {
                    stopped: Some(stop),
                    ..
                }),
                _,
            ) => stop.reason(),
            (Some(_), _) => format!("{name} ended without starting it"),
        }
    }

    pub fn part_rows(&self, plan: &Plan, scope: Scope, tests: &[Row]) -> Vec<PartRow> {
        let mut started: BTreeMap<&str, usize> = BTreeMap::new();
        for part in tests.iter().filter_map(|row| row.part.as_deref()) {
            *started.entry(part).or_default() += 1;
        }
        (plan.layout.parts.iter().enumerate())
            .filter(|&(index, _)| scope.holds(index))
            .map(|(index, part)| PartRow {
                name: part.name.clone(),
                planned: part.tests.len(),
                started: started.get(part.name.as_str()).copied().unwrap_or(0),
                estimate_s: part.estimate_s,
                real_s: self.parts.get(&index).map(Witness::real_s),
                host: self
                    .parts
                    .get(&index)
                    .map(|witness| witness.journal.begin.host.clone()),
                run_id: self
                    .parts
                    .get(&index)
                    .map(|witness| witness.journal.begin.run_id.clone()),
                started_at: self
                    .parts
                    .get(&index)
                    .map(|witness| witness.journal.begin.started.clone()),
            })
            .collect()
    }

    pub fn profiles(&self) -> Vec<PartProfile> {
        let of_journal = |journal: &'a Journal| {
            journal.lines.iter().filter_map(|line| match &line.record {
                Record::Profiled(one) => Some(PartProfile {
                    part: journal.begin.part.clone(),
                    profile: one.clone(),
                }),
                _ => None,
            })
        };
        self.parts()
            .map(|part| part.journal)
            .flat_map(of_journal)
            .collect()
    }

    /// Each once: a fixture of the whole session records its property in every worker.
    pub fn suite_properties(&self) -> Vec<Property> {
        let mut all = IndexSet::new();
        for record in self.parts().flat_map(|part| part.journal.records()) {
            if let Record::SuiteProperties { properties } = record {
                all.extend(properties.iter().cloned());
            }
        }
        all.into_iter().collect()
    }

    /// Tests that one part's machine has, and that the part which was to run them did not find on its own.
    pub fn unfound_tests(&self, plan: &Plan) -> Option<Fault> {
        let settled = plan.waived.iter().chain(&plan.reused).map(|one| &one.id);
        let ids = || {
            plan.tests
                .keys()
                .chain(&plan.elsewhere)
                .chain(settled.clone())
        };
        let mut planned = HashMap::<String, usize>::new();
        for journal in self.parts().map(|part| part.journal) {
            for (function, &count) in journal.amendments().flat_map(|amendment| &amendment.counts) {
                if planned.is_empty() {
                    for id in ids() {
                        *planned
                            .entry(plan.test_id(id).function().to_owned())
                            .or_default() += 1;
                    }
                }
                let found = planned.get(function.as_str()).copied().unwrap_or(0);
                if found < count {
                    let part = &journal.begin.part;
                    let message = format!(
                        "{function} has {count} tests on the machine of {part}, but the parts ran {found}: \
                         run all parts on like machines"
                    );
                    return Some(Fault::new(
                        FaultCode::PlanMismatch,
                        Severity::Error,
                        message,
                    ));
                }
            }
        }
        None
    }

    pub fn leaks(&self) -> Vec<Leak> {
        let mut leaks = Vec::new();
        for Witness { journal, .. } in self.parts() {
            for line in &journal.lines {
                if let Record::Leaked { by, processes } = &line.record {
                    leaks.push(Leak {
                        part: journal.begin.part.clone(),
                        by: by.clone(),
                        processes: processes.clone(),
                    });
                }
            }
        }
        leaks
    }
}

/// The commit that a part's results belong to, as messages name it. One with no results need not know its own.
fn commit_of(journal: &Journal) -> Option<&str> {
    const UNKNOWN: &str =
        "an unknown commit (git is missing there, or finds no repository that it trusts)";
    journal
        .begin
        .commit
        .as_deref()
        .or(journal.has_results().then_some(UNKNOWN))
}

/// The fault of parts that did not run the commit which their plan or pipeline was made for.
pub fn other_commits(planned: &str, journals: &[Journal]) -> Option<Fault> {
    let describe = |journal: &Journal| {
        let commit = commit_of(journal).filter(|commit| *commit != planned)?;
        Some(format!("{} ran {commit}", journal.begin.part))
    };
    let others: Vec<_> = journals.iter().filter_map(describe).collect();
    let message = format!(
        "the plan is for commit {planned}, but {}",
        others.join("; ")
    );
    (!others.is_empty()).then(|| Fault::new(FaultCode::MixedCommits, Severity::Error, message))
}

impl Witness<'_> {
    /// Why an attempt that started here has no end.
    pub fn why_cut_short(&self) -> String {
        match self.stopped {
            Some(stop) => format!("{} while it ran", stop.reason()),
            None if self.finished => "it started, but the journal holds no end".into(),
            None => "ci-run died while it ran".into(),
        }
    }

    /// Leaves out the wait for its turn, and for other parts at the end.
    fn real_s(&self) -> f64 {
        let mut work = (self.journal.lines.iter())
            .filter(|line| {
                matches!(
                    line.record,
                    Record::ServerStarting { .. }
                        | Record::ServerGone { .. }
                        | Record::WorkerStarting { .. }
                        | Record::WorkerGone
                        | Record::Start { .. }
                        | Record::End(_)
                )
            })
            .map(|line| line.at);
        rounded(
            work.next()
                .zip(work.next_back())
                .map_or(0.0, |(first, last)| last - first),
        )
    }
}
