//! Cuts a part's journal into the stretches that single jobs wrote, each on one machine.

use super::in_memory::Journal;
use super::record::{Attempt, Line, Record};

/// Where some tests ran. Containers may share a host name, so each command and each job counts as
/// a machine of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Machine<'j> {
    pub run_id: &'j str,
    pub job: Option<usize>,
    pub host: &'j str,
}

/// The lines that one job added to a journal.
#[derive(Clone, Copy)]
pub struct Stint<'j> {
    pub journal: &'j Journal,
    pub machine: Machine<'j>,
    lines: &'j [Line],
}

impl<'j> Stint<'j> {
    pub fn records(self) -> impl Iterator<Item = &'j Record> {
        self.lines.iter().map(|line| &line.record)
    }

    pub fn attempts(self) -> impl Iterator<Item = &'j Attempt> {
        self.records().filter_map(|record| match record {
            Record::End(attempt) => Some(&**attempt),
            _ => None,
        })
    }
}

pub fn stints(journal: &Journal) -> impl Iterator<Item = Stint<'_>> {
    let is_same_job = |_: &Line, next: &Line| !matches!(next.record, Record::Job { .. });
    journal.lines.chunk_by(is_same_job).map(|lines| {
        let mut machine = Machine {
            run_id: &journal.begin.run_id,
            job: None,
            host: &journal.begin.host,
        };
        if let Record::Job { number, host, .. } = &lines[0].record {
            machine.job = Some(*number);
            machine.host = host;
        }
        Stint {
            journal,
            machine,
            lines,
        }
    })
}

/// The machine that ran most of the journal's attempts. The header of a pipeline's journal names
/// the machine that planned it.
pub fn host_of(journal: &Journal) -> &str {
    let busiest = stints(journal).max_by_key(|stint| stint.attempts().count());
    busiest.map_or(&journal.begin.host, |stint| stint.machine.host)
}
