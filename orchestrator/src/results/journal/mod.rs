//! What each part did, written as it happens. Verdicts, reports and `repro` read nothing else.

pub mod fault;
pub mod file;
pub mod record;
pub mod span;
pub mod stitch;

use std::borrow::Cow;
use std::path::PathBuf;

use crate::plan::format::Plan;
use crate::plan::planned::Amendment;
use record::{Begin, Line, Record};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Journal {
    /// The part's folder, which also holds its logs.
    pub folder: PathBuf,
    /// The default, of version 0, where the first line could not be read.
    pub begin: Begin,
    /// The lines after the first. Damage to the file stands among them as a fault.
    pub lines: Vec<Line>,
}

impl Journal {
    pub fn records(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.lines.iter().map(|line| &line.record)
    }

    pub fn checkout_changed(&self) -> bool {
        self.records()
            .any(|record| matches!(record, Record::CheckoutChanged { .. }))
    }

    pub fn has_results(&self) -> bool {
        self.records()
            .any(|record| matches!(record, Record::End(_)))
    }

    pub fn amendments(&self) -> impl Iterator<Item = &Amendment> {
        self.records().filter_map(|record| match record {
            Record::Amended(amendment) => Some(&**amendment),
            _ => None,
        })
    }
}

/// The plan with what the machines of these journals added to it.
pub fn plan_as_run<'p, 'j>(
    planned: &'p Plan,
    journals: impl IntoIterator<Item = &'j Journal>,
) -> Cow<'p, Plan> {
    let mut plan = Cow::Borrowed(planned);
    for journal in journals
        .into_iter()
        .filter(|journal| journal.begin.plan_id == planned.layout.id)
    {
        let Some(part) = planned
            .layout
            .parts
            .iter()
            .position(|part| part.name == journal.begin.part)
        else {
            continue;
        };
        for amendment in journal
            .amendments()
            .filter(|&one| *one != Amendment::default())
        {
            plan.to_mut().amend(part, amendment);
        }
    }
    plan
}
