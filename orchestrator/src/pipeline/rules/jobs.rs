//! What a job has left to do, and what its end means.

use std::collections::{HashMap, HashSet};

use crate::plan::format::Plan;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Record, Stop};
use crate::results::journal::stitch::Interruption;
use crate::results::journal::{Journal, plan_as_run};
use crate::results::pipeline::{Kind, Pipeline};
use crate::runners::ending::Ending;

/// How an executor saw a job end. Its results are in its journals, never here.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    ByItself,
    /// With its node, or to a job of higher priority.
    Lost(String),
    /// Slurm forgets a job some minutes after its end.
    Forgotten,
    /// By its time limit or a person, so another try would go against their will.
    Ended(String),
    /// With the pipeline that `--resume` continues.
    Orphaned,
}

/// The plan, less the tests that have their last result. It keeps its id, since it proves the same plan.
pub fn remaining(plan: &Plan, journals: &[Journal]) -> Plan {
    let mut lines: Vec<_> = journals.iter().flat_map(|journal| &journal.lines).collect();
    lines.sort_by(|a, b| a.at.total_cmp(&b.at));
    let mut done = HashMap::new();
    let mut retries_used = HashMap::<&String, u32>::new();
    for line in lines {
        match &line.record {
            Record::End(attempt) if attempt.will_retry => {
                *retries_used.entry(&attempt.test).or_default() += 1
            }
            Record::End(attempt) if attempt.ending != Ending::NotRun && !attempt.provisional => {
                done.insert(&attempt.test, attempt.ending);
            }
            Record::Start { test } => drop(done.remove(test)),
            _ => {}
        }
    }
    let mut rest = plan_as_run(plan, journals).into_owned();
    rest.checked = !journals.is_empty()
        && journals
            .iter()
            .all(|journal| journal.amendments().next().is_some());
    // A test that is left may need those that it is tied to. A red one among them stays red.
    let left = rest.tests.iter().filter(|(id, _)| !done.contains_key(id));
    let open_ties: HashSet<_> = left.filter_map(|(_, test)| test.tie.as_ref()).collect();
    let is_needed = |id: &String| {
        rest.tests
            .get(id)
            .and_then(|test| test.tie.as_ref())
            .is_some_and(|tie| open_ties.contains(tie))
    };
    let done: HashSet<_> = done
        .into_iter()
        .filter(|(id, ending)| ending.is_red() || !is_needed(id))
        .map(|(id, _)| id)
        .collect();
    // The stage's own journal has them.
    rest.doubts.clear();
    rest.elsewhere
        .extend(rest.tests.keys().filter(|id| done.contains(id)).cloned());
    rest.tests.retain(|id, _| !done.contains(id));
    rest.layout
        .parts
        .iter_mut()
        .for_each(|part| part.tests.retain(|id| !done.contains(id)));
    count_retries(&mut rest, &retries_used);
    rest
}

/// A new job must give the retries that are owed, and no more. Tied tests are retried together, so they share a count.
fn count_retries(rest: &mut Plan, used: &HashMap<&String, u32>) {
    let mut by_group = HashMap::<String, u32>::new();
    for (id, &count) in used {
        if let Some(test) = rest.tests.get(*id) {
            let most = by_group
                .entry(test.tie.as_ref().unwrap_or(id).clone())
                .or_default();
            *most = count.max(*most);
        }
    }
    for (id, test) in &mut rest.tests {
        test.retries_used = by_group
            .get(test.tie.as_ref().unwrap_or(id))
            .copied()
            .unwrap_or(0);
    }
}

pub fn has_work(rest: &Plan, part: Option<usize>) -> bool {
    rest.has_work(part.unwrap_or(rest.first_busy_part()))
}

/// The most GPUs that a part holds at once, and its GPU minutes.
pub fn cost(plan: &Plan, part: usize) -> (u32, f64) {
    let part = &plan.layout.parts[part];
    let tests = || {
        part.tests.iter().map(|id| {
            (
                plan.requirement(id).need.gpus,
                plan.tests[id].estimate_s.max(f64::MIN_POSITIVE),
            )
        })
    };
    let (held, all) = tests().fold((0.0, 0.0), |(held, all), (gpus, seconds)| {
        (held + f64::from(gpus) * seconds, all + seconds)
    });
    // Set-up is spread over the tests in proportion.
    let minutes = if all > 0.0 {
        part.estimate_s * (held / all) / 60.0
    } else {
        0.0
    };
    (tests().map(|(gpus, _)| gpus).max().unwrap_or(0), minutes)
}

/// What a job's end does to a part that it did not finish, and whether another job takes over.
pub fn interruption(end: &End, pipeline: &Pipeline, may_resubmit: bool) -> (Interruption, bool) {
    let fault = |severity, why: &str| {
        Some(Fault::new(
            FaultCode::LostJob,
            severity,
            format!("its job {why}"),
        ))
    };
    let lost = |why: &str| match may_resubmit {
        true => (
            Stop::MachineFault,
            fault(Severity::Warning, &format!("{why}; another took over")),
            true,
        ),
        false => (Stop::MachineFault, fault(Severity::Machine, why), false),
    };
    let (stop, fault, again) = match (pipeline.stopped, end) {
        (Some(stop), _) => (stop, None, false),
        (None, End::Orphaned) => (Stop::MachineFault, None, true),
        (None, End::Lost(why)) => lost(why),
        (None, End::Forgotten) => lost("is unknown to Slurm"),
        (None, End::ByItself) => lost("ended before its tests did"),
        (None, End::Ended(why)) => (Stop::Outside, fault(Severity::Error, why), false),
    };
    let hit_tests = pipeline.setting.executor == Kind::Slurm;
    let struck = hit_tests && matches!(end, End::Lost(_) | End::Ended(_));
    (
        Interruption {
            stop,
            fault,
            forgiven: again,
            hit_tests,
            struck,
        },
        again,
    )
}
