//! Builders of plans and journals, for unit tests.

use crate::plan::format::{KnownResult, Part, Partition, Plan, PlannedTest, part_name};
use crate::results::journal::Journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Attempt, Begin, Line, Record, Stop, VERSION};
use crate::runners::ending::Ending;

/// A plan whose parts have these tests. Every test has a recorded time of one second.
pub fn plan(parts: &[&[&str]]) -> Plan {
    let mut layout_parts = Vec::new();
    for (index, ids) in parts.iter().enumerate() {
        let tests = ids.iter().map(|&id| id.into()).collect();
        layout_parts.push(Part::new(index, ids.len() as f64, tests));
    }
    let planned = PlannedTest {
        estimate_s: 1.0,
        ..PlannedTest::default()
    };
    Plan {
        partition: Partition::new(layout_parts, 1.0, None),
        stage: "Unit-1".into(),
        tests: parts
            .concat()
            .into_iter()
            .map(|id| (id.into(), planned.clone()))
            .collect(),
        ..Plan::default()
    }
}

/// A journal of one of the plan's parts. Its records are half a second apart.
pub fn journal(plan: &Plan, part: usize, records: &[Vec<Record>]) -> Journal {
    let line = |(index, record)| Line {
        at: index as f64 / 2.0,
        record,
    };
    Journal {
        folder: format!("out/part{part}").into(),
        begin: Begin {
            version: VERSION,
            plan_id: plan.partition.id.clone(),
            part: part_name(part),
            ..Begin::default()
        },
        lines: records.concat().into_iter().enumerate().map(line).collect(),
    }
}

/// An attempt that took half a second.
pub fn attempt(id: &str, ending: Ending) -> Attempt {
    let reason = (ending != Ending::Passed).then(|| format!("it ended as {ending:?}"));
    Attempt {
        duration_s: 0.5,
        ..Attempt::new(id, ending, reason)
    }
}

pub fn start(id: &str) -> Vec<Record> {
    vec![Record::Start { test: id.into() }]
}

/// The start and the end of an attempt. A `NotRun` attempt gets no start.
pub fn ended(attempt: Attempt) -> Vec<Record> {
    let mut records = if attempt.ending == Ending::NotRun {
        Vec::new()
    } else {
        start(&attempt.test)
    };
    records.push(Record::End(Box::new(attempt)));
    records
}

/// The records of one attempt that ended in this way.
pub fn ran(id: &str, ending: Ending) -> Vec<Record> {
    ended(attempt(id, ending))
}

pub fn fault(severity: Severity) -> Vec<Record> {
    vec![Record::Fault(Fault::new(
        FaultCode::Other("sample".into()),
        severity,
        "something broke",
    ))]
}

pub fn finish(stopped: Option<Stop>) -> Vec<Record> {
    vec![Record::Finish { stopped }]
}

/// A list of one test whose outcome the plan already knows.
pub fn settled(id: &str) -> Vec<KnownResult> {
    vec![KnownResult {
        id: id.into(),
        reason: Some(format!("about {id}")),
    }]
}
