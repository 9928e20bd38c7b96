//! A whole journal in memory, with the common ways to query and extend it.

use std::borrow::Cow;
use std::path::PathBuf;

use super::fault::Fault;
use super::record::{Attempt, Begin, Line, Record, Stop};
use crate::plan::format::Plan;
use crate::plan::planned::Amendment;

/// The journal of one part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Journal {
    /// The part's folder, which also holds its logs.
    pub folder: PathBuf,
    /// The first line. If that line could not be read, this is the default, whose version is 0.
    pub begin: Begin,
    /// The lines after the first. Damage to the file appears among them as a fault.
    pub lines: Vec<Line>,
}

impl Journal {
    pub fn records(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.lines.iter().map(|line| &line.record)
    }

    /// The attempts that have ended, oldest first.
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.records().filter_map(|record| match record {
            Record::End(attempt) => Some(&**attempt),
            _ => None,
        })
    }

    pub(super) fn attempts_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Attempt> {
        self.lines
            .iter_mut()
            .filter_map(|line| match &mut line.record {
                Record::End(attempt) => Some(&mut **attempt),
                _ => None,
            })
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.records().filter_map(|record| match record {
            Record::Fault(fault) => Some(fault),
            _ => None,
        })
    }

    pub fn amendments(&self) -> impl Iterator<Item = &Amendment> {
        self.records().filter_map(|record| match record {
            Record::Amended(amendment) => Some(&**amendment),
            _ => None,
        })
    }

    /// The numbers of the pipeline's jobs whose lines this journal holds.
    pub fn jobs(&self) -> impl Iterator<Item = usize> {
        self.records().filter_map(|record| match record {
            Record::Job { number, .. } => Some(*number),
            _ => None,
        })
    }

    pub fn checkout_changed(&self) -> bool {
        self.records()
            .any(|record| matches!(record, Record::CheckoutChanged { .. }))
    }

    pub fn has_results(&self) -> bool {
        self.attempts().next().is_some()
    }

    pub fn last_attempt_is_red(&self) -> bool {
        let last_attempt = self.attempts().next_back();
        last_attempt.is_some_and(|attempt| attempt.ending.is_red())
    }

    /// The `stopped` field of the `Finish` record, or `None` if the journal has no such record.
    fn finish_record(&self) -> Option<Option<Stop>> {
        self.records().rev().find_map(|record| match record {
            Record::Finish { stopped } => Some(*stopped),
            _ => None,
        })
    }

    /// Whether ci-run lived to write the journal's last line.
    pub fn is_finished(&self) -> bool {
        self.finish_record().is_some()
    }

    /// Why the part stopped early, if it is finished and did stop early.
    pub fn stop(&self) -> Option<Stop> {
        self.finish_record().flatten()
    }

    /// The index of the plan's part that has the same name as this journal's part.
    pub fn part_index(&self, plan: &Plan) -> Option<usize> {
        let parts = &plan.partition.parts;
        parts.iter().position(|part| part.name == self.begin.part)
    }

    /// The time of the last line, in seconds since the run began.
    pub(super) fn last_line_at(&self) -> f64 {
        self.lines.last().map_or(0.0, |line| line.at)
    }

    /// Appends a record, with the same time as the last line.
    pub fn add(&mut self, record: Record) {
        let at = self.last_line_at();
        self.lines.push(Line { at, record });
    }

    /// Ends the journal with a `Finish` record, which replaces any earlier one.
    pub fn finish(&mut self, stopped: Option<Stop>) {
        self.remove_finish();
        self.add(Record::Finish { stopped });
    }

    pub(super) fn remove_finish(&mut self) {
        self.lines
            .retain(|line| !matches!(line.record, Record::Finish { .. }));
    }
}

/// The plan as it really ran, with the changes that each part made to fit its own machine.
///
/// Journals of other plans are ignored. The plan is copied only if some part changed it.
pub fn plan_with_amendments<'p, 'j>(
    original: &'p Plan,
    journals: impl IntoIterator<Item = &'j Journal>,
) -> Cow<'p, Plan> {
    let mut plan = Cow::Borrowed(original);
    for journal in journals {
        if journal.begin.plan_id != original.partition.id {
            continue;
        }
        let Some(part) = journal.part_index(original) else {
            continue;
        };
        for amendment in journal.amendments() {
            if *amendment != Amendment::default() {
                plan.to_mut().amend(part, amendment);
            }
        }
    }
    plan
}
