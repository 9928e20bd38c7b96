//! The invariants of a shared run. They compare the merges' reports with what the jobs really did.

use std::collections::BTreeMap;
use std::time::Duration;

use super::job::JobHistory;
use super::machine::Execution;
use super::scenario::{Mishap, Scenario};
use super::world::History;
use crate::host::mutex::lock;
use crate::results::shared::rules::status::{Closure, JobId, Status};
use crate::results::verdict::{Outcome, Verdict};
use crate::runners::ending::Ending;

/// An error describes the violation.
type Check = Result<(), String>;

fn require(holds: bool, describe: impl FnOnce() -> String) -> Check {
    if holds { Ok(()) } else { Err(describe()) }
}

/// An execution counts if any object of the store holds it, so a merge must not leave out any.
struct Counted<'h> {
    execution: &'h Execution,
    stored_at: Duration,
}

pub struct Checks<'h> {
    history: &'h History,
    scenario: &'h Scenario,
    /// By test, in the order in which they really happened.
    counted: BTreeMap<&'h str, Vec<Counted<'h>>>,
    uncounted: Vec<&'h Execution>,
}

impl<'h> Checks<'h> {
    pub fn new(history: &'h History) -> Self {
        let mut checks = Self {
            history,
            scenario: &history.world.scenario,
            counted: BTreeMap::new(),
            uncounted: Vec::new(),
        };
        let mut executions: Vec<_> = history
            .jobs
            .iter()
            .flat_map(|job| &job.executions)
            .collect();
        executions.sort_by_key(|execution| execution.ended_at);
        for execution in executions {
            let marker = execution.attempt.reason.as_ref().unwrap();
            match checks.time_of_storing(execution.job, marker) {
                Some(stored_at) => {
                    let of_test = checks.counted.entry(&execution.attempt.test).or_default();
                    of_test.push(Counted {
                        execution,
                        stored_at,
                    });
                }
                None => checks.uncounted.push(execution),
            }
        }
        checks
    }

    /// When the job's text reached the store, if it ever did.
    fn time_of_storing(&self, job: JobId, text: &str) -> Option<Duration> {
        let objects = lock(&self.history.world.objects);
        let prefix = format!("data/{job}/");
        let mut segments = objects
            .by_key
            .iter()
            .filter(|(key, _)| key.starts_with(&prefix));
        let found =
            segments.find(|(_, object)| str::from_utf8(&object.bytes).unwrap().contains(text));
        found.map(|(_, object)| object.written_at)
    }

    fn final_status(&self, job: JobId) -> &Status {
        &self.history.final_merge.view.jobs[&job].status
    }

    fn job(&self, id: JobId) -> &JobHistory {
        self.history
            .jobs
            .iter()
            .find(|job| job.id == Some(id))
            .unwrap()
    }

    fn counted_of(&self, test: &str) -> &[Counted<'h>] {
        self.counted.get(test).map_or(&[], Vec::as_slice)
    }

    fn is_complete(&self) -> bool {
        self.history
            .final_merge
            .view
            .is_complete(&self.scenario.units)
    }

    pub fn check_all(&self) -> Check {
        self.each_test_is_reported_once()?;
        self.the_last_job_completes_the_run()?;
        self.outcomes_follow_from_what_counts()?;
        self.the_verdict_follows_from_the_outcomes()?;
        self.an_early_merge_is_not_too_green()?;
        self.only_silent_jobs_lose_results()?;
        self.nothing_is_added_to_a_closed_job()?;
        self.no_test_runs_again_without_a_reason()
    }

    fn each_test_is_reported_once(&self) -> Check {
        for merge in [&self.history.early_merge, &self.history.final_merge] {
            let mut ids: Vec<_> = merge
                .report
                .tests
                .iter()
                .map(|test| test.id.as_str())
                .collect();
            ids.sort();
            require(ids.iter().eq(self.scenario.plan.tests.keys()), || {
                format!("a report lists {ids:?}")
            })?;
        }
        Ok(())
    }

    /// A part's first job obeys a call for fail-fast, and a job that is run again does not.
    fn the_last_job_completes_the_run(&self) -> Check {
        let last_job = self.history.jobs.last().unwrap().id.unwrap();
        let is_stopped = last_job.number == 0 && !self.history.final_merge.view.stops.is_empty();
        require(self.is_complete() || is_stopped, || {
            "the run is incomplete".into()
        })
    }

    fn outcomes_follow_from_what_counts(&self) -> Check {
        let faulty_jobs = self.jobs_with_lasting_faults();
        for test in &self.history.final_merge.report.tests {
            let counted = self.counted_of(&test.id);
            let endings: Vec<_> = counted
                .iter()
                .map(|counted| counted.execution.attempt.ending)
                .collect();
            let expected = match endings.last() {
                None => Outcome::NotRun,
                Some(Ending::Passed) if !endings.iter().any(|ending| ending.is_red()) => {
                    Outcome::Passed
                }
                Some(Ending::Passed) => Outcome::Flaky,
                Some(&ending) => ending.into(),
            };
            // A further attempt may have been cut short: in a stopped run, or in a job that was to
            // make up for an unclean exit.
            let is_to_be_redone = counted
                .last()
                .is_some_and(|last| faulty_jobs.contains(&last.execution.job));
            let is_right = if self.is_complete() && !is_to_be_redone {
                test.outcome == expected && expected != Outcome::NotRun
            } else {
                test.outcome == expected || test.outcome.is_red()
            };
            require(is_right, || {
                format!("{} is {:?} after {endings:?}", test.id, test.outcome)
            })?;
        }
        Ok(())
    }

    /// The jobs whose unclean exit has reached the store.
    fn jobs_with_lasting_faults(&self) -> Vec<JobId> {
        let ids = self.history.jobs.iter().filter_map(|job| job.id);
        ids.filter(|&id| self.time_of_storing(id, "\"unclean-exit\"").is_some())
            .collect()
    }

    /// An unclean exit is made up for only by running the job's tests again.
    fn the_verdict_follows_from_the_outcomes(&self) -> Check {
        let report = &self.history.final_merge.report;
        let faulty_jobs = self.jobs_with_lasting_faults();
        let is_green = report.verdict == Verdict::Passed;
        for (test, counted) in &self.counted {
            let last_job = counted.last().unwrap().execution.job;
            require(!is_green || !faulty_jobs.contains(&last_job), || {
                format!(
                    "the run is green, but {test} last ran before the unclean exit of {last_job}"
                )
            })?;
        }
        let has_red_test = report.tests.iter().any(|test| test.outcome.is_red());
        let may_be_red = has_red_test || !faulty_jobs.is_empty() || !self.is_complete();
        require(if is_green { !has_red_test } else { may_be_red }, || {
            format!(
                "the verdict is {:?}, with {:?} and {:?}",
                report.verdict, report.totals, report.faults
            )
        })
    }

    fn an_early_merge_is_not_too_green(&self) -> Check {
        let merge = &self.history.early_merge;
        if merge.report.verdict != Verdict::Passed {
            return Ok(());
        }
        for test in &merge.report.tests {
            let counted = self.counted_of(&test.id);
            let has_failed = counted.iter().any(|counted| {
                counted.stored_at < merge.began_at && counted.execution.attempt.ending.is_red()
            });
            let has_passed = counted
                .iter()
                .any(|counted| !counted.execution.attempt.ending.is_red());
            require(
                has_passed && (!has_failed || test.outcome == Outcome::Flaky),
                || {
                    format!(
                        "the early merge is green, and wrong that {} is {:?}",
                        test.id, test.outcome
                    )
                },
            )?;
        }
        Ok(())
    }

    fn only_silent_jobs_lose_results(&self) -> Check {
        for job in &self.history.jobs {
            let Some(id) = job.id else {
                continue;
            };
            let has_ended = self.final_status(id).closure == Some(Closure::Ended);
            let may_be_fenced = job.script.falls_silent() || self.scenario.has_wild_clock;
            require(has_ended || may_be_fenced, || {
                format!("the live job {id} was taken for dead")
            })?;
            let has_lost_results = self.uncounted.iter().any(|execution| execution.job == id);
            require(!has_ended || !has_lost_results, || {
                format!("{id} ended without sending all results")
            })?;
        }
        Ok(())
    }

    fn nothing_is_added_to_a_closed_job(&self) -> Check {
        let objects = lock(&self.history.world.objects);
        for (id, job) in &self.history.final_merge.view.jobs {
            let next_segment = format!("data/{id}/{}", job.status.segment_count);
            require(!objects.by_key.contains_key(&next_segment), || {
                format!("{next_segment} lies beyond its job's end")
            })?;
        }
        Ok(())
    }

    fn no_test_runs_again_without_a_reason(&self) -> Check {
        let faulty_jobs = self.jobs_with_lasting_faults();
        for (test, counted) in &self.counted {
            for pair in counted.windows(2) {
                let earlier = pair[0].execution;
                let later = pair[1].execution;
                let is_red = earlier.attempt.ending.is_red() || faulty_jobs.contains(&earlier.job);
                let is_rerun = later.job.part == earlier.job.part
                    && later.job > earlier.job
                    && self.job(later.job).script.reruns_red_tests;
                let has_reason = earlier.attempt.will_retry
                    || (is_red && (is_rerun || self.final_status(earlier.job).gave_back))
                    || self.runs_again_for_its_tie(earlier, later);
                require(has_reason, || {
                    format!("{test} ran in {} and again in {}", earlier.job, later.job)
                })?;
            }
        }
        Ok(())
    }

    /// A tie runs again as a whole: for a retry, for a job that is run again, or because its job
    /// could not finish it.
    fn runs_again_for_its_tie(&self, earlier: &Execution, later: &Execution) -> bool {
        if self.scenario.plan.tests[&earlier.attempt.test]
            .tie
            .is_none()
        {
            return false;
        }
        if earlier.job == later.job {
            return self.scenario.tests.retries > 0;
        }
        let status = self.final_status(earlier.job);
        let was_terminated = matches!(
            self.job(earlier.job).script.mishap,
            Some(Mishap::Terminated(_))
        );
        let was_cut_short = status.closure == Some(Closure::Fenced)
            || status.gave_back
            || was_terminated
            || self.scenario.tests.fail_fast;
        let has_failure_in_tie = self.counted.iter().any(|(test, counted)| {
            let tie_of = |test: &str| &self.scenario.plan.tests[test].tie;
            tie_of(test) == tie_of(&earlier.attempt.test)
                && counted
                    .iter()
                    .any(|counted| counted.execution.attempt.ending.is_red())
        });
        let is_rerun = later.job.number > 0 && self.job(later.job).script.reruns_red_tests;
        let has_lasting_fault = !self.jobs_with_lasting_faults().is_empty();
        was_cut_short || (is_rerun && (has_failure_in_tie || has_lasting_fault))
    }

    /// How often each of the things happened that the simulation is meant to provoke.
    pub fn happenings(&self) -> BTreeMap<&'static str, usize> {
        let merge = &self.history.final_merge;
        let statuses = || merge.view.jobs.values().map(|job| &job.status);
        let is_fenced = |id| self.final_status(id).closure == Some(Closure::Fenced);
        let came_back = |job: &&JobHistory| {
            matches!(job.script.mishap, Some(Mishap::Paused(_))) && job.id.is_some_and(is_fenced)
        };
        let flaky_count = merge
            .report
            .totals
            .get(&Outcome::Flaky)
            .copied()
            .unwrap_or(0);
        let is_green_early = self.history.early_merge.report.verdict == Verdict::Passed;
        BTreeMap::from([
            ("jobs", merge.view.jobs.len()),
            (
                "fenced jobs",
                merge.view.jobs.keys().filter(|&&id| is_fenced(id)).count(),
            ),
            (
                "fenced jobs that came back",
                self.history.jobs.iter().filter(came_back).count(),
            ),
            (
                "jobs that gave back",
                statuses().filter(|status| status.gave_back).count(),
            ),
            ("calls for fail-fast", merge.view.stops.len()),
            ("moves", merge.view.moves.len()),
            (
                "late writes",
                lock(&self.history.world.objects).late_write_count,
            ),
            (
                "attempts that count",
                self.counted.values().map(Vec::len).sum(),
            ),
            ("attempts that were lost", self.uncounted.len()),
            ("flaky tests", flaky_count),
            ("green early merges", is_green_early.into()),
        ])
    }
}
