//! What a pipeline decides about the jobs that share a stage.

use std::collections::BTreeMap;

use super::jobs::{self, JobEnd};
use crate::plan::format::{KnownResult, Plan};
use crate::plan::planned::Amendment;
use crate::results::journal::Journal;
use crate::results::journal::fault::Severity;
use crate::results::journal::interruption::only_blocks_tests;
use crate::results::journal::record::Record;
use crate::results::pipeline::Job;
use crate::results::shared::rules::status::{Closure, HeldUnit, JobId, Leftovers, Status};
use crate::results::shared::rules::units::Units;
use crate::results::shared::rules::view::RunView;
use crate::results::verdict::{Scope, judge};

/// How the first job has changed one part of the pipeline's plan, in order to fit the nodes.
pub fn amendment_between(given: &Plan, published: &Plan, part: usize) -> Amendment {
    let mut amendment = Amendment::default();
    for id in &published.partition.parts[part].tests {
        if given.tests.contains_key(id) {
            continue;
        }
        let test = &published.tests[id];
        if let Some(paths) = published.suites.get(&test.suite) {
            amendment.suites.insert(test.suite.clone(), paths.clone());
        }
        amendment.added.push((id.clone(), test.clone()));
    }
    for id in &given.partition.parts[part].tests {
        if !published.tests.contains_key(id) {
            amendment.replaced.push(id.clone());
        }
    }
    for skipped in skipped_names(given) {
        if !skipped_names(published).any(|other| other.id == skipped.id) {
            amendment.unskipped.push(skipped.id.clone());
        }
    }
    amendment
}

fn skipped_names(plan: &Plan) -> impl Iterator<Item = &KnownResult> {
    plan.skipped.iter().chain(&plan.skipped_files)
}

/// Corrects the executor's view of an end that sharing has caused. `journal` is the job's own.
pub fn corrected_end(job: &Job, journal: &Journal, end: JobEnd) -> JobEnd {
    if job.withdrawn && end != JobEnd::Exited {
        return JobEnd::Withdrawn;
    }
    let mut records = journal.records();
    let has_taken_over = records.any(|record| matches!(record, Record::TookOver { .. }));
    match end {
        // Slurm refuses a job that avoids all nodes which would suit it.
        JobEnd::Lost(_) if job.id.is_none() && !job.avoided_nodes.is_empty() => JobEnd::Withdrawn,
        JobEnd::OutOfTime(id) if has_taken_over => JobEnd::Lost(format!(
            "{id} ran out of time with tests that it had taken over"
        )),
        end => end,
    }
}

/// The status with which to close a job that has ended. The stage's journals must have its results.
///
/// The job's own last status would not do. It lacks the results since its last heartbeat, and takes
/// a test for red that was only killed along with the job.
pub fn final_status(
    view: &RunView,
    units: &Units,
    job: JobId,
    plan: &Plan,
    journals: &[Journal],
) -> Status {
    let remaining = jobs::remaining_plan(plan, journals);
    let red_tests = jobs::finally_red_tests(journals);
    let mut held_units = BTreeMap::new();
    for (&(unit, generation), &holder) in &view.holders {
        if holder != job {
            continue;
        }
        let mut left = Leftovers::default();
        for number in units.all[unit].tests.clone() {
            let id = &units.test(number).id;
            if let Some(test) = remaining.tests.get(id) {
                left.unfinished.insert(number, test.retries_used);
            } else if red_tests.contains(id) {
                left.red.insert(number, job);
            }
        }
        let held = HeldUnit {
            generation,
            left,
            is_released: true,
        };
        held_units.insert(unit, held);
    }
    Status {
        units: held_units,
        closure: Some(Closure::Fenced),
        ..view.jobs[&job].status.clone()
    }
}

/// The unfinished tests that no job has claimed, by the part in whose queue they are.
pub fn unclaimed_tests<'u>(view: &RunView, units: &'u Units) -> BTreeMap<usize, Vec<&'u str>> {
    let mut by_part: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for (unit, owner) in view.owners(units).into_iter_enumerated() {
        let state = view.state_of(unit, units);
        if !state.is_free {
            continue;
        }
        for &test in state.left.unfinished.keys() {
            by_part.entry(owner).or_default().push(&units.test(test).id);
        }
    }
    by_part
}

/// Whether to withdraw the part's job, given that no test is unclaimed.
///
/// A job that is setting up is left alone while others run tests, since its `prepare` may be writing
/// files that they use.
pub fn may_withdraw(view: &RunView, part: usize) -> bool {
    let has_begun = view.open_jobs().any(|(id, _)| id.part == part);
    !has_begun || view.open_jobs().all(|(_, job)| !job.status.is_ready)
}

/// Whether the stage is red whatever its other jobs will report.
pub fn has_final_failure(plan: &Plan, journals: &[Journal]) -> bool {
    let remaining = jobs::remaining_plan(plan, journals);
    let report = judge(plan, journals, Scope::Whole);
    let mut failures = report.tests.iter().filter(|test| test.outcome.is_failure());
    let mut faults = report.faults.iter();
    failures.any(|test| !remaining.tests.contains_key(test.id.as_str()))
        || faults.any(|listed| listed.fault.severity == Severity::Error)
}

/// Whether the tests that a shared run has left deserve new jobs. That happens to tests which only
/// some nodes collect, and to those that came free when the jobs with room for them had ended.
///
/// A run that has finished none of its `given` tests gets no successor, so this cannot go on forever.
pub fn needs_further_jobs(given: &Plan, remaining: &Plan, journals: &[Journal]) -> bool {
    let mut faults = journals.iter().flat_map(Journal::faults);
    let is_blocked = faults.any(|fault| fault.is_red() && only_blocks_tests(fault));
    let has_progressed = given
        .tests
        .keys()
        .any(|id| !remaining.tests.contains_key(id));
    !remaining.tests.is_empty() && has_progressed && !is_blocked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::format::{Part, Partition, PlannedTest};
    use crate::results::journal::record::{Attempt, Line};
    use crate::results::shared::rules::view::JobView;
    use crate::runners::ending::Ending;

    const JOB: JobId = JobId { part: 0, number: 0 };

    fn plan_of(ids: &[&str]) -> Plan {
        let ids: Vec<String> = ids.iter().map(|&id| id.to_owned()).collect();
        let tests = ids.iter().map(|id| (id.clone(), PlannedTest::default()));
        Plan {
            tests: tests.collect(),
            partition: Partition::new(vec![Part::new(0, 0.0, ids)], 0.0, None),
            ..Plan::default()
        }
    }

    /// A journal in which these attempts start and end at the time `at`.
    fn journal_of(at: f64, attempts: Vec<Attempt>) -> Journal {
        let mut journal = Journal::default();
        for attempt in attempts {
            let test = attempt.test.clone();
            for record in [Record::Start { test }, Record::End(Box::new(attempt))] {
                journal.lines.push(Line { at, record });
            }
        }
        journal
    }

    fn attempt(test: &str, ending: Ending) -> Attempt {
        Attempt::new(test, ending, None)
    }

    fn retried(test: &str) -> Attempt {
        Attempt {
            will_retry: true,
            ..attempt(test, Ending::Failed)
        }
    }

    #[test]
    fn a_job_is_closed_with_what_its_journal_says() {
        let plan = plan_of(&["green", "red", "retried", "unstarted"]);
        let units = Units::new(&plan, &[4]).unwrap();
        let unit = units.test(0).unit;
        let mut view = RunView::default();
        view.set_job(JOB, JobView::closed(Status::default()));
        view.holders.insert((unit, 0), JOB);
        let attempts = vec![
            attempt("green", Ending::Passed),
            attempt("red", Ending::Failed),
            retried("retried"),
        ];

        let status = final_status(&view, &units, JOB, &plan, &[journal_of(0.0, attempts)]);

        let left = &status.units[&unit].left;
        assert_eq!(left.red, BTreeMap::from([(1, JOB)]));
        assert_eq!(left.unfinished, BTreeMap::from([(2, 1), (3, 0)]));
    }

    #[test]
    fn a_failure_on_a_node_whose_clock_is_behind_is_final() {
        let plan = plan_of(&["a"]);
        let lost = journal_of(100.0, vec![attempt("a", Ending::NotRun)]);
        let mut successor = journal_of(5.0, vec![attempt("a", Ending::Failed)]);

        successor.order_attempts_after(std::slice::from_ref(&lost));

        let remaining = jobs::remaining_plan(&plan, &[lost, successor]);
        assert!(remaining.tests.is_empty());
    }

    #[test]
    fn a_retry_that_a_finished_job_never_made_is_not_due() {
        let mut journal = journal_of(0.0, vec![retried("a")]);

        journal.drop_cancelled_retries();

        let remaining = jobs::remaining_plan(&plan_of(&["a"]), &[journal]);
        assert!(remaining.tests.is_empty());
    }

    #[test]
    fn the_amendment_turns_the_given_plan_into_the_published_one() {
        let mut given = plan_of(&["kept", "old"]);
        given.skipped_files.push(KnownResult::new("gpu.py", None));
        let published = plan_of(&["kept", "new"]);

        let amendment = amendment_between(&given, &published, 0);
        given.amend(0, &amendment);

        assert_eq!(given.tests, published.tests);
        assert_eq!(given.partition.parts, published.partition.parts);
        assert!(given.skipped_files.is_empty());
    }

    #[test]
    fn only_a_run_that_has_finished_something_gets_a_successor() {
        let given = plan_of(&["a", "b"]);
        for (left, expected) in [(&["b"][..], true), (&["a", "b"], false), (&[], false)] {
            assert_eq!(
                needs_further_jobs(&given, &plan_of(left), &[]),
                expected,
                "{left:?}"
            );
        }
    }
}
