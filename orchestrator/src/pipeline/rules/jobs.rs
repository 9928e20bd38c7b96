//! What a job has left to do, what it costs, and what its end means for its tests.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::plan::format::Plan;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::interruption::Interruption;
use crate::results::journal::record::{Line, Record, Stop};
use crate::results::journal::{Journal, plan_with_amendments};
use crate::results::pipeline::{ExecutorKind, Pipeline};
use crate::runners::ending::Ending;

/// How an executor saw a job end. The results of its tests are in its journals, never here.
///
/// The strings complete a sentence that starts with "its job".
#[derive(Clone, Debug, PartialEq)]
pub enum JobEnd {
    /// The job's process exited, with any exit code.
    Exited,
    /// The job was lost with its node, was pre-empted, or could not be submitted.
    Lost(String),
    /// Slurm no longer lists the job. It forgets a job some minutes after its end.
    Forgotten,
    /// A limit or a person terminated the job, so it must not be submitted again.
    Terminated(String),
    /// The job with this id reached its time limit, and so counts as terminated.
    OutOfTime(String),
    /// The pipeline has withdrawn the job, since others had taken its tests or it had no node left.
    Withdrawn,
    /// The job died with the earlier process of a pipeline that is now being resumed.
    Orphaned,
}

/// The plan without the tests that have their final result.
///
/// The result keeps the plan's id, since the job that runs it helps to complete that same plan.
pub fn remaining_plan(plan: &Plan, journals: &[Journal]) -> Plan {
    let progress = Progress::from_journals(journals);
    let mut remaining = plan_with_amendments(plan, journals).into_owned();
    // Each part records an amendment once a job has checked the plan against its machine.
    remaining.checked = !journals.is_empty()
        && journals
            .iter()
            .all(|journal| journal.amendments().next().is_some());
    // The stage's own journal already has these faults.
    remaining.import_faults.clear();

    let done = progress.tests_not_to_run_again(&remaining);
    let done_ids = remaining.tests.keys().filter(|id| done.contains(id));
    remaining.in_other_splits.extend(done_ids.cloned());
    remaining.tests.retain(|id, _| !done.contains(id));
    for part in &mut remaining.partition.parts {
        part.tests.retain(|id| !done.contains(id));
    }
    progress.record_retries_in(&mut remaining);
    remaining
}

/// The tests whose final result is red.
pub fn finally_red_tests(journals: &[Journal]) -> HashSet<&String> {
    let mut endings = Progress::from_journals(journals).final_endings;
    endings.retain(|_, ending| ending.is_red());
    endings.into_keys().collect()
}

/// How far earlier jobs got with each test, by test id.
struct Progress<'j> {
    /// The tests that have their final result.
    final_endings: HashMap<&'j String, Ending>,
    retries_used: HashMap<&'j String, u32>,
}

impl<'j> Progress<'j> {
    fn from_journals(journals: &'j [Journal]) -> Self {
        let mut lines: Vec<_> = journals.iter().flat_map(|journal| &journal.lines).collect();
        lines.sort_by(|left, right| {
            let by_generation = generation_of(left).cmp(&generation_of(right));
            by_generation.then(left.at.total_cmp(&right.at))
        });

        let mut final_endings = HashMap::new();
        let mut retries_used = HashMap::new();
        for line in lines {
            match &line.record {
                Record::Start { test } => {
                    final_endings.remove(test);
                }
                Record::End(attempt) => {
                    // A later job runs a green test again along with its tie.
                    if attempt.generation > 0
                        && final_endings
                            .get(&attempt.test)
                            .is_some_and(|ending: &Ending| !ending.is_red())
                    {
                        final_endings.remove(&attempt.test);
                    }
                    if attempt.will_retry {
                        *retries_used.entry(&attempt.test).or_default() += 1;
                    } else if attempt.ending != Ending::NotRun && !attempt.provisional {
                        final_endings.insert(&attempt.test, attempt.ending);
                    }
                }
                _ => {}
            }
        }
        Self {
            final_endings,
            retries_used,
        }
    }

    /// The finished tests, except for the green ones that are tied to an unfinished test, which may
    /// depend on them. A red test never runs again, so that it stays red.
    fn tests_not_to_run_again(&self, plan: &Plan) -> HashSet<&'j String> {
        let unfinished_ties: HashSet<_> = plan
            .tests
            .iter()
            .filter(|(id, _)| !self.final_endings.contains_key(id))
            .filter_map(|(_, test)| test.tie.as_ref())
            .collect();

        let mut done = HashSet::new();
        for (&id, ending) in &self.final_endings {
            let tie = plan.tests.get(id).and_then(|test| test.tie.as_ref());
            let is_in_unfinished_tie = tie.is_some_and(|tie| unfinished_ties.contains(tie));
            if ending.is_red() || !is_in_unfinished_tie {
                done.insert(id);
            }
        }
        done
    }

    /// Notes the retries that each test has used, so that a new job gives only those that are still
    /// due. Tied tests are retried together, so they share the highest count among them.
    fn record_retries_in(&self, plan: &mut Plan) {
        let mut retries_by_group = HashMap::<String, u32>::new();
        for (&id, &count) in &self.retries_used {
            if let Some(test) = plan.tests.get(id) {
                let group = test.tie.as_ref().unwrap_or(id);
                let highest = retries_by_group.entry(group.clone()).or_default();
                *highest = count.max(*highest);
            }
        }
        for (id, test) in &mut plan.tests {
            let group = test.tie.as_ref().unwrap_or(id);
            test.retries_used = retries_by_group.get(group).copied().unwrap_or(0);
        }
    }
}

/// Only the end of an attempt has a generation.
fn generation_of(line: &Line) -> u32 {
    match &line.record {
        Record::End(attempt) => attempt.generation,
        _ => 0,
    }
}

/// Whether a job for this part of the plan, or for all parts if `None`, has anything to do.
pub fn has_work(plan: &Plan, part: Option<usize>) -> bool {
    plan.has_work(part.unwrap_or(plan.first_busy_part()))
}

/// What running one part is expected to take.
pub struct PartCost {
    /// The most GPUs that the part holds at once.
    pub peak_gpus: u32,
    pub gpu_minutes: f64,
}

/// The cost of each part that has work to do, by the part's number.
pub fn costs_of_busy_parts(plan: &Plan) -> BTreeMap<usize, PartCost> {
    (0..plan.partition.parts.len())
        .filter(|&part| plan.has_work(part))
        .map(|part| (part, part_cost(plan, part)))
        .collect()
}

pub fn part_cost(plan: &Plan, part_number: usize) -> PartCost {
    let part = &plan.partition.parts[part_number];
    let mut peak_gpus = 0;
    let mut gpu_seconds = 0.0;
    let mut test_seconds = 0.0;
    for id in &part.tests {
        let gpus = plan.requirement(id).resources.gpus;
        // A part whose tests are all estimated at zero still holds GPUs during its set-up.
        let seconds = plan.tests[id].estimate_s.max(f64::MIN_POSITIVE);
        peak_gpus = peak_gpus.max(gpus);
        gpu_seconds += f64::from(gpus) * seconds;
        test_seconds += seconds;
    }

    // The part's estimate includes set-up, which is spread over the tests in proportion.
    let gpu_minutes = if test_seconds > 0.0 {
        let mean_gpus = gpu_seconds / test_seconds;
        part.estimate_s * mean_gpus / 60.0
    } else {
        0.0
    };
    PartCost {
        peak_gpus,
        gpu_minutes,
    }
}

/// What a job's end means for any part that it did not finish, including whether another job takes
/// over. `may_resubmit` says that a lost job has a resubmission left.
pub fn interruption(end: &JobEnd, pipeline: &Pipeline, may_resubmit: bool) -> Interruption {
    // Slurm signals every process of a job, not only ci-run.
    let is_on_slurm = pipeline.settings.executor == ExecutorKind::Slurm;
    let mut interruption = Interruption {
        stop: Stop::MachineFault,
        fault: None,
        another_job_takes_over: false,
        signal_reaches_tests: is_on_slurm,
        terminated_by_slurm: is_on_slurm && !matches!(end, JobEnd::Exited | JobEnd::Forgotten),
        gave_back: false,
    };
    if let Some(stop) = pipeline.stopped {
        interruption.stop = stop;
        return interruption;
    }

    let cause_of_loss = match end {
        JobEnd::Orphaned | JobEnd::Withdrawn => {
            interruption.another_job_takes_over = true;
            return interruption;
        }
        JobEnd::Terminated(cause) => return terminated(interruption, cause),
        JobEnd::OutOfTime(id) => {
            return terminated(
                interruption,
                &format!("{id} ran out of time: raise `slurm.time`"),
            );
        }
        JobEnd::Lost(cause) => cause.as_str(),
        JobEnd::Forgotten => "is unknown to Slurm",
        JobEnd::Exited => "ended before its tests did",
    };
    if may_resubmit {
        let cause = format!("{cause_of_loss}; another took over");
        interruption.fault = Some(lost_job_fault(Severity::Warning, &cause));
        interruption.another_job_takes_over = true;
    } else {
        interruption.fault = Some(lost_job_fault(Severity::Machine, cause_of_loss));
    }
    interruption
}

fn terminated(interruption: Interruption, cause: &str) -> Interruption {
    Interruption {
        stop: Stop::JobEnded,
        fault: Some(lost_job_fault(Severity::Error, cause)),
        ..interruption
    }
}

fn lost_job_fault(severity: Severity, cause: &str) -> Fault {
    Fault::new(FaultCode::LostJob, severity, format!("its job {cause}"))
}
