//! The format of `pipeline.json`, which holds a pipeline's state while it runs and its result
//! afterwards. Later releases must read it: add fields with defaults, and change none.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::journal::record::Stop;
use super::triage::Triage;
use super::verdict::{Outcome, Report, Verdict, stopped_for_failure_elsewhere};
use crate::error::exit;
use crate::plan::format::part_name;
use crate::results::verdict::AffectedSummary;

pub const VERSION: u32 = 1;

/// Introduces the stages of [`Pipeline::not_needed`] in every report.
pub const NOT_NEEDED_BECAUSE: &str = "since nothing under their paths changed";

/// A run of several stages with one verdict. Each split counts as a stage here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    pub version: u32,
    pub id: String,
    /// When the pipeline began, in RFC 3339.
    #[serde(default)]
    pub started: String,
    /// `None` outside a git checkout.
    pub commit: Option<String>,
    /// Files differed from the commit, at the start or later, so the results do not describe it.
    pub dirty: bool,
    /// A hash of how the checkout differed from the commit at the start. `--resume` requires that
    /// it still differs in the same way.
    #[serde(default, rename = "changes")]
    pub changes_hash: Option<String>,
    /// `None` until the pipeline has ended.
    pub verdict: Option<Verdict>,
    /// Why the pipeline stopped early, if it did.
    pub stopped: Option<Stop>,
    pub partial: bool,
    pub degraded: bool,
    /// The first failure stops all stages.
    pub fail_fast: bool,
    /// The names of the stages that the pipeline runs, in the project file's order.
    pub stages: Vec<String>,
    /// The names of the required stages that the pipeline does not run.
    pub left_out: Vec<String>,
    /// The names of the stages with `only_if_changed` that the change does not concern.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_needed: Vec<String>,
    /// The estimated cost of all stages.
    pub gpu_minutes: f64,
    /// The figures and result of each stage, by name.
    pub details: BTreeMap<String, PipelineStage>,
    #[serde(rename = "setting")]
    pub settings: PipelineSettings,
    /// Every job so far, in the order of their numbers.
    pub jobs: Vec<Job>,
    /// With `--triage`, the labels of the red tests. The verdict never depends on them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub triage: Option<Triage>,
}

/// What was planned for one stage of a pipeline, and how the stage ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PipelineStage {
    /// The reason for which the stage was chosen, in words for the user.
    pub why: String,
    /// The stage's type of GPU.
    pub gpu: Option<String>,
    /// The stage's verdict does not count for the pipeline's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_failure: bool,
    /// How many tests the stage runs.
    pub tests: usize,
    /// How many further tests it does not run, because it reuses their passes.
    pub reused: usize,
    /// The estimated duration of the stage's longest part.
    pub estimate_s: f64,
    pub gpu_minutes: f64,
    /// A hash of everything that a pass depends on, apart from the commit.
    pub configuration: String,
    /// For each suite, a hash of its interpreter and packages, or of its compiler. The map is empty
    /// if the pipeline had no clean commit, and so stores no passes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub installed: BTreeMap<String, String>,
    /// The store's objects with failures that existed when the stage was planned. Any other
    /// failure cancels a pass.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub earlier_failures: BTreeSet<String>,
    /// `None` until the stage has ended.
    pub verdict: Option<Verdict>,
    /// Why the stage stopped early, if it did.
    pub stopped: Option<Stop>,
    /// The stage has a red fault of its own, such as a server that did not start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_own_fault: bool,
    pub degraded: bool,
    /// How many tests had each outcome.
    pub totals: BTreeMap<Outcome, usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub affected: Option<AffectedSummary>,
}

/// The options of the command that started the pipeline, which `--resume` must use too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PipelineSettings {
    pub executor: ExecutorKind,
    /// The value of `--simulate-gpus`.
    pub simulate_gpus: Option<String>,
    /// The value of `PYTHONHASHSEED` for planning and for every job.
    pub seed: String,
    pub high_priority: bool,
    /// Every test stays in its planned part.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_steal: bool,
    /// With `--triage`, the commit to compare with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub triage_base: Option<String>,
}

/// Where a pipeline's jobs run. The comments on the variants appear in `--help`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ExecutorKind {
    /// This machine
    #[default]
    Local,
    /// A job for each part
    Slurm,
}

index_vec::define_index_type! {
    /// A job's index in [`Pipeline::jobs`]. The names of its folder, log and Slurm job contain it.
    pub struct JobNumber = usize;
    DISPLAY_FORMAT = "{}";
}

/// One `ci-run run` that a pipeline starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub stage: String,
    /// The part on which the job starts, or `None` if it runs all parts of the stage.
    pub part: Option<usize>,
    /// How many earlier jobs for the same tests were lost.
    pub losses: u32,
    pub state: JobState,
    /// The executor's own id for the job, once it has accepted it.
    pub id: Option<String>,
    /// A hash of when the checkout's files were last written, taken as the job was submitted. A job
    /// that is killed cannot check for edits itself, so the pipeline does that with this hash.
    #[serde(
        default,
        rename = "write_times",
        skip_serializing_if = "Option::is_none"
    )]
    pub write_times_hash: Option<String>,
    /// Jobs with the same value take over each other's tests. It is the number of their first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_run: Option<usize>,
    /// Other jobs took all tests before this one was ready, so the pipeline has withdrawn it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
    /// The nodes on which earlier jobs for the same tests could not do their work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub avoided_nodes: Vec<String>,
}

/// How far a job has got. A job never goes back to an earlier state; a new job replaces it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    #[default]
    Waiting,
    /// This state is saved before the executor gets the job, so `--resume` knows of every job.
    Submitted,
    /// The job's results are in the stage's folder.
    Ended,
}

impl PipelineStage {
    /// Whether the stage has ended red by its own fault, and is allowed to.
    pub fn is_allowed_failure(&self) -> bool {
        let is_red = self
            .verdict
            .is_some_and(|verdict| verdict != Verdict::Passed);
        self.allow_failure && is_red && !self.is_stopped_for_failure_elsewhere()
    }

    pub fn is_stopped_for_failure_elsewhere(&self) -> bool {
        stopped_for_failure_elsewhere(self.stopped, &self.totals, self.has_own_fault)
    }
}

impl Job {
    /// How messages refer to the job, such as `B200-PyTorch-1 part0`.
    pub fn label(&self) -> String {
        match self.part {
            Some(part) => format!("{} {}", self.stage, part_name(part)),
            None => self.stage.clone(),
        }
    }
}

impl Pipeline {
    /// The commit that the results describe. A dirty pipeline has none.
    pub fn clean_commit(&self) -> Option<&str> {
        if self.dirty {
            return None;
        }
        self.commit.as_deref()
    }

    pub fn was_stopped_by_signal(&self) -> bool {
        matches!(self.stopped, Some(Stop::Signal(_)))
    }

    pub fn allows_failure_of(&self, stage: &str) -> bool {
        let details = self.details.get(stage);
        details.is_some_and(|details| details.allow_failure)
    }

    /// Whether fail-fast applies to a failure in this stage.
    pub fn stops_for_failure_in(&self, stage: &str) -> bool {
        self.fail_fast && !self.allows_failure_of(stage)
    }

    /// The stages that have ended red, and are allowed to.
    pub fn allowed_failures(&self) -> Vec<String> {
        let mut names = self.stages.clone();
        names.retain(|name| {
            self.details
                .get(name)
                .is_some_and(PipelineStage::is_allowed_failure)
        });
        names
    }

    /// Whether the verdict rests on missing or simulated GPUs. It does not if only stages that are
    /// allowed to fail were degraded.
    pub fn has_degraded_verdict(&self) -> bool {
        let mut degraded_stages = self
            .details
            .values()
            .filter(|stage| stage.degraded)
            .peekable();
        let are_all_allowed_to_fail =
            degraded_stages.peek().is_some() && degraded_stages.all(|stage| stage.allow_failure);
        self.degraded && !are_all_allowed_to_fail
    }

    pub fn job(&self, number: JobNumber) -> &Job {
        &self.jobs[number.index()]
    }

    pub fn job_mut(&mut self, number: JobNumber) -> &mut Job {
        &mut self.jobs[number.index()]
    }

    /// The stage's jobs that are waiting or submitted.
    pub fn live_jobs_of<'p>(&'p self, stage: &'p str) -> impl Iterator<Item = &'p Job> {
        let jobs = self.jobs.iter();
        jobs.filter(move |job| job.stage == stage && job.state != JobState::Ended)
    }

    /// The part whose journal has all results of this part's tests. Returns `None` if it takes the
    /// journals of all parts, since jobs may have taken over each other's tests.
    pub fn part_with_results_of(&self, stage: &str, part: Option<usize>) -> Option<usize> {
        let mut jobs = self.jobs.iter();
        let was_shared = jobs.any(|job| job.stage == stage && job.shared_run.is_some());
        part.filter(|_| !was_shared)
    }

    pub fn jobs_in_state(&self, state: JobState) -> Vec<JobNumber> {
        (0..self.jobs.len())
            .map(JobNumber::new)
            .filter(|&number| self.job(number).state == state)
            .collect()
    }

    /// Records how a stage ended. A dirty, partial or degraded stage makes the pipeline so too.
    pub fn record_stage_result(&mut self, report: &Report) {
        if let Some(stage) = self.details.get_mut(&report.stage) {
            stage.verdict = Some(report.verdict);
            stage.stopped = report.stopped;
            stage.has_own_fault = report.has_own_fault();
            stage.degraded = report.degraded;
            stage.totals.clone_from(&report.totals);
            stage.affected.clone_from(&report.affected);
        }
        self.dirty |= report.dirty;
        self.partial |= report.partial;
        self.degraded |= report.degraded;
    }

    /// Sets the pipeline's verdict from those of its stages that must pass.
    ///
    /// A stage with no verdict counts as failed, and a failure outranks a machine fault.
    pub fn conclude(&mut self) {
        let stage_verdicts: Vec<Verdict> = self
            .details
            .values()
            .filter(|stage| !stage.allow_failure)
            .map(|stage| stage.verdict.unwrap_or(Verdict::Failed))
            .collect();
        let has_failed_stage = stage_verdicts.contains(&Verdict::Failed)
            || stage_verdicts.contains(&Verdict::Cancelled);

        let verdict = if self.was_stopped_by_signal() {
            Verdict::Cancelled
        } else if has_failed_stage {
            Verdict::Failed
        } else if stage_verdicts.contains(&Verdict::MachineFault) {
            Verdict::MachineFault
        } else {
            Verdict::Passed
        };
        self.verdict = Some(verdict);
    }

    /// A pipeline that has no verdict is red.
    pub fn exit_code(&self) -> u8 {
        match self.verdict {
            Some(verdict) => verdict.exit_code(self.stopped),
            None => exit::RED,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict_of_stages(stage_verdicts: &[Option<Verdict>]) -> Verdict {
        let mut pipeline = Pipeline::default();
        for (index, &verdict) in stage_verdicts.iter().enumerate() {
            let stage = PipelineStage {
                verdict,
                ..PipelineStage::default()
            };
            pipeline.details.insert(index.to_string(), stage);
        }
        pipeline.conclude();
        pipeline.verdict.unwrap()
    }

    #[test]
    fn the_worst_stage_gives_the_verdict_and_a_stage_with_none_is_red() {
        use Verdict::{Failed, MachineFault, Passed};

        assert_eq!(verdict_of_stages(&[Some(Passed), None]), Failed);
        assert_eq!(
            verdict_of_stages(&[Some(Passed), Some(MachineFault)]),
            MachineFault
        );
        assert_eq!(
            verdict_of_stages(&[Some(MachineFault), Some(Failed)]),
            Failed
        );
        assert_eq!(verdict_of_stages(&[]), Passed);
    }
}
