//! Counts the tests that a pipeline's jobs have run, and words the line that tells of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::host::text::{counted, human_duration};
use crate::results::pipeline::{JobNumber, JobState, Pipeline};
use crate::results::report::AttemptLine;

/// The time between two lines is a tenth of the pipeline's age, within these bounds.
const MIN_INTERVAL: Duration = Duration::from_secs(2);
const MAX_INTERVAL: Duration = Duration::from_secs(60);
/// Further failures of a job are shown only when its stage has ended.
const MAX_FAILURES_AT_ONCE: usize = 8;
const MAX_NAMED_STAGES: usize = 4;

#[derive(Default)]
pub struct Progress {
    by_job: BTreeMap<JobNumber, JobProgress>,
    /// The last line that was shown, without its time, and the pipeline's age then.
    last_line: String,
    last_shown_at: Duration,
}

#[derive(Default)]
struct JobProgress {
    done: usize,
    /// The parts that are running a test again, which is thus not done after all.
    retrying_parts: BTreeSet<String>,
    /// The reasons of the failures that have been shown.
    shown_failures: BTreeSet<String>,
}

impl Progress {
    /// Returns the line's failure, if the job has shown none like it yet.
    pub fn add<'l>(&mut self, job: JobNumber, line: &AttemptLine<'l>) -> Option<&'l str> {
        let progress = self.by_job.entry(job).or_default();
        let Some(done) = line.done else {
            progress.retrying_parts.insert(line.part.to_owned());
            return None;
        };
        progress.retrying_parts.remove(line.part);
        progress.done = done;
        let failure = line.failure?;
        let reason = failure
            .split_once("): ")
            .map_or(failure, |(_, reason)| reason);
        let has_room = progress.shown_failures.len() < MAX_FAILURES_AT_ONCE;
        (has_room
            && progress
                .shown_failures
                .insert(reason.replace(char::is_numeric, "")))
        .then_some(failure)
    }

    /// Returns a line if enough time has passed since the last, and there is news. Without news,
    /// one comes now and then all the same, since CI systems kill a job that stays silent.
    pub fn line_if_due(&mut self, pipeline: &Pipeline, age: Duration) -> Option<String> {
        let silence = age - self.last_shown_at;
        if silence < (age / 10).clamp(MIN_INTERVAL, MAX_INTERVAL) {
            return None;
        }
        let line = self.describe(pipeline);
        if line == self.last_line && silence < 5 * MAX_INTERVAL {
            return None;
        }
        self.last_line = line;
        self.last_shown_at = age;
        Some(format!(
            "[{}] {}",
            human_duration(age.as_secs_f64()),
            self.last_line
        ))
    }

    fn describe(&self, pipeline: &Pipeline) -> String {
        let mut done = 0;
        let mut ended_stages = 0;
        let mut running = Vec::new();
        for name in &pipeline.stages {
            let stage = &pipeline.details[name];
            if stage.verdict.is_some() {
                ended_stages += 1;
                done += stage.tests;
                continue;
            }
            let of_stage = self
                .by_job
                .iter()
                .filter(|(job, _)| pipeline.job(**job).stage == *name);
            // A job that replaces a lost one may run some tests again.
            let stage_done = of_stage
                .map(|(_, job)| job.done.saturating_sub(job.retrying_parts.len()))
                .sum::<usize>()
                .min(stage.tests);
            done += stage_done;
            if pipeline
                .live_jobs_of(name)
                .any(|job| job.state == JobState::Submitted)
            {
                running.push(format!("{name} {stage_done}/{}", stage.tests));
            }
        }
        let total = pipeline.details.values().map(|stage| stage.tests).sum();
        let mut line = format!(
            "{done} of {} and {ended_stages} of {} done",
            counted(total, "test"),
            counted(pipeline.stages.len(), "stage")
        );
        if running.len() > MAX_NAMED_STAGES {
            let others = running.split_off(MAX_NAMED_STAGES);
            running.push(format!("{} more", others.len()));
        }
        if !running.is_empty() {
            line += &format!("; under way: {}", running.join(", "));
        }
        line
    }
}
