//! The loop that submits a pipeline's jobs, waits for them, and reacts when each one ends.

use std::num::NonZeroUsize;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::console::Console;
use super::executor::{self, EndedJobs, Executor, JobLogs};
use super::folder::PipelineFolder;
use super::job_ends::{JobEnds, StageSoFar};
use super::request::Request;
use super::rules::jobs::JobEnd;
use super::stage_reports::StageReporter;
use super::withdrawal::NeedlessJobs;
use super::{job_queue, job_setup, supervised_run};
use crate::error::Result;
use crate::host::debug_log::OrLog;
use crate::host::signals;
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::project::Project;
use crate::project::disk::git;
use crate::results::journal::record::Stop;
use crate::results::pipeline::{JobNumber, JobState, Pipeline};
use crate::results::report::html::StageData;
use crate::results::verdict::Verdict;

/// How long jobs get to exit after a signal. GitHub kills a cancelled CI job after 10 s, and the
/// reports must be written by then.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(7);
/// How long polling may keep failing, as it does while Slurm's controller restarts. After that the
/// pipeline gives up, and the user can `--resume` it.
const EXECUTOR_OUTAGE_TIMEOUT: Duration = Duration::from_secs(600);

/// Runs a planned pipeline to its verdict.
pub struct Supervisor<'s> {
    project: &'s Project,
    folder: &'s PipelineFolder,
    pipeline: &'s mut Pipeline,
    executor: Box<dyn Executor + 's>,
    console: Console,
    /// Jobs copy their tests' output to their own logs, which the console shows.
    streams_output: bool,
    reporter: StageReporter<'s>,
    /// How many jobs may be submitted and not yet ended.
    max_jobs: usize,
    needless_jobs: NeedlessJobs,
    /// The executor has failed to cancel jobs that were stopped or withdrawn.
    must_retry_cancel: bool,
}

/// The moments from which the loop works out how long to wait.
struct Timers {
    /// When a job last ended or a signal last came. Polling slows down as this recedes.
    last_event: Instant,
    last_successful_poll: Instant,
    /// After a signal, when to stop waiting for the jobs to exit.
    cancel_deadline: Option<Instant>,
}

impl Timers {
    /// A second signal does not extend the deadline.
    fn start_cancel_timeout(&mut self) {
        self.cancel_deadline
            .get_or_insert_with(|| Instant::now() + CANCEL_TIMEOUT);
    }

    fn cancel_has_timed_out(&self) -> bool {
        self.cancel_deadline
            .is_some_and(|deadline| deadline < Instant::now())
    }
}

impl<'s> Supervisor<'s> {
    pub fn new(
        project: &'s Project,
        request: &Request,
        folder: &'s PipelineFolder,
        pipeline: &'s mut Pipeline,
        reporter: StageReporter<'s>,
    ) -> Self {
        let executor = executor::for_pipeline(&project.config, pipeline);
        let max_jobs = request
            .max_jobs
            .map_or(executor.default_max_jobs(), NonZeroUsize::get);
        Self {
            project,
            folder,
            pipeline,
            executor,
            console: Console::new(request),
            streams_output: request.stream,
            reporter,
            max_jobs,
            needless_jobs: NeedlessJobs::default(),
            must_retry_cancel: false,
        }
    }

    /// Returns once every stage has its report, and the pipeline its verdict. The result is what
    /// the page shows of each stage.
    ///
    /// A new pipeline and a resumed one differ only in the jobs and results that are on disk.
    pub fn run(mut self) -> Result<Vec<StageData>> {
        let (sender, signals) = mpsc::channel();
        signals::listen(move |signal| sender.send(signal).is_ok())?;
        self.pipeline.verdict = None;
        self.pipeline.stopped = None;
        self.pipeline.triage = None;
        // The earlier process may have died before it could cancel these.
        let mut jobs = self.pipeline.jobs.iter();
        self.must_retry_cancel = jobs.any(|job| job.withdrawn && job.state == JobState::Submitted);

        let stages = self.pipeline.stages.clone();
        for stage in &stages {
            job_queue::queue_remaining_work(self.folder, self.pipeline, stage)?;
        }
        for stage in &stages {
            self.report_stage_if_done(stage)?;
        }
        if let Err(error) = self.run_jobs(&signals) {
            // Slurm's jobs would outlive this process.
            let submitted = self.pipeline.jobs_in_state(JobState::Submitted);
            self.executor.cancel(&submitted).or_log("cancel the jobs");
            return Err(error);
        }

        self.pipeline.conclude();
        let sections = self.reporter.write_pipeline_page(self.pipeline)?;
        self.folder.save(self.pipeline)?;
        Ok(sections)
    }

    /// Polls and submits jobs until all have ended.
    fn run_jobs(&mut self, signals: &Receiver<i32>) -> Result<()> {
        let mut timers = Timers {
            last_event: Instant::now(),
            last_successful_poll: Instant::now(),
            cancel_deadline: None,
        };
        let mut wait = Duration::ZERO;
        loop {
            if let Ok(signal) = signals.recv_timeout(wait) {
                timers.start_cancel_timeout();
                self.stop(Stop::Signal(signal));
                timers.last_event = Instant::now();
            } else if self.must_retry_cancel {
                self.cancel_unwanted_jobs();
            }

            let submitted = self.logs_of_submitted_jobs();
            let ended = self.poll(&submitted, &mut timers)?;
            self.show_progress(&submitted);
            for (number, end) in ended {
                self.finish_job(number, end)?;
                timers.last_event = Instant::now();
            }
            if self.pipeline.stopped.is_none() && self.withdraw_needless_jobs()? {
                timers.last_event = Instant::now();
            }

            let has_waiting_jobs = self.count_jobs(JobState::Waiting) > 0;
            if !has_waiting_jobs && self.count_jobs(JobState::Submitted) == 0 {
                return Ok(());
            }
            if has_waiting_jobs && (self.has_free_slot() || self.pipeline.stopped.is_some()) {
                self.submit_waiting_jobs(signals)?;
                wait = Duration::ZERO;
            } else {
                wait = self.executor.poll_interval(timers.last_event.elapsed());
            }
            // A signal may also have come while jobs were being submitted.
            if self.pipeline.was_stopped_by_signal() {
                timers.start_cancel_timeout();
            }
        }
    }

    fn count_jobs(&self, state: JobState) -> usize {
        let jobs = self.pipeline.jobs.iter();
        jobs.filter(|job| job.state == state).count()
    }

    fn has_free_slot(&self) -> bool {
        self.count_jobs(JobState::Submitted) < self.max_jobs
    }

    fn logs_of_submitted_jobs(&self) -> JobLogs {
        let mut logs = JobLogs::new();
        for number in self.pipeline.jobs_in_state(JobState::Submitted) {
            let stage = &self.pipeline.job(number).stage;
            logs.insert(number, self.folder.job_log(stage, number));
        }
        logs
    }

    /// Asks the executor which jobs have ended. All count as ended once a cancellation has
    /// timed out.
    fn poll(&mut self, submitted: &JobLogs, timers: &mut Timers) -> Result<EndedJobs> {
        let polled = self.executor.poll(submitted);
        if timers.cancel_has_timed_out() {
            tracing::debug!("no longer waiting for {} cancelled jobs", submitted.len());
            let numbers = submitted.keys();
            return Ok(numbers.map(|&number| (number, JobEnd::Exited)).collect());
        }
        match polled {
            Ok(ended) => {
                timers.last_successful_poll = Instant::now();
                Ok(ended)
            }
            Err(error) => {
                // An executor that has never accepted a job is more likely missing than restarting.
                let has_never_worked = self.pipeline.jobs.iter().all(|job| job.id.is_none());
                let outage = timers.last_successful_poll.elapsed();
                if has_never_worked || outage > EXECUTOR_OUTAGE_TIMEOUT {
                    return Err(error);
                }
                eprint_line(&format!(
                    "cannot ask about the jobs: {}",
                    one_line(&error.message())
                ));
                Ok(EndedJobs::new())
            }
        }
    }

    /// Prints the new lines of the jobs' logs, and any new reason why a job is held up.
    fn show_progress(&mut self, submitted: &JobLogs) {
        for (&number, log) in submitted {
            self.console
                .follow_log(number, self.pipeline.job(number), log);
        }
        self.console.show_progress(self.pipeline);
        for notice in self.executor.take_notices() {
            if submitted.contains_key(&notice.job) {
                let label = self.pipeline.job(notice.job).label();
                eprint_line(&format!("{label}: {}", one_line(&notice.message)));
            }
        }
    }

    /// Submits as many waiting jobs as there is room for. If the pipeline has stopped, ends them
    /// without running them instead.
    fn submit_waiting_jobs(&mut self, signals: &Receiver<i32>) -> Result<()> {
        let is_clean = self.pipeline.clean_commit().is_some();
        let write_times_hash = is_clean.then(|| git::hash_of_write_times(&self.project.root));
        for number in self.pipeline.jobs_in_state(JobState::Waiting) {
            if let Ok(signal) = signals.try_recv() {
                self.stop(Stop::Signal(signal));
            }
            if self.pipeline.stopped.is_some() {
                self.finish_job(number, JobEnd::Exited)?;
            } else if self.has_free_slot() {
                self.pipeline.job_mut(number).write_times_hash = write_times_hash.clone();
                self.submit(number)?;
            }
        }
        self.folder.save(self.pipeline)
    }

    fn submit(&mut self, number: JobNumber) -> Result<()> {
        let mut spec = job_setup::prepare_job(self.project, self.folder, self.pipeline, number)?;
        if self.streams_output {
            spec.argv.push("--stream".into());
        }
        // The state is saved first, so that no job can exist which `--resume` does not know of.
        self.pipeline.job_mut(number).state = JobState::Submitted;
        self.folder.save(self.pipeline)?;

        match self.executor.submit(&spec) {
            Ok(id) => {
                tracing::debug!(argv = ?spec.argv, "submitted job {number} as {id}");
                let job = self.pipeline.job_mut(number);
                eprint_line(&format!(
                    "{}: job {id}, logged in {}",
                    job.label(),
                    spec.log.display()
                ));
                job.id = Some(id);
                Ok(())
            }
            Err(error) => {
                // Slurm may have accepted the job although sbatch timed out.
                self.executor
                    .cancel(&[number])
                    .or_log("cancel a job whose submission failed");
                let cause = format!("could not be submitted: {}", error.message());
                self.finish_job(number, JobEnd::Lost(cause))
            }
        }
    }

    /// Gives up the jobs whose tests others have taken. Returns whether there were any.
    fn withdraw_needless_jobs(&mut self) -> Result<bool> {
        let needless = self.needless_jobs.find(self.folder, self.pipeline)?;
        if needless.is_empty() {
            return Ok(false);
        }
        for number in needless {
            let job = self.pipeline.job_mut(number);
            eprint_line(&format!("{}: other jobs have taken its tests", job.label()));
            job.withdrawn = true;
            if job.state == JobState::Waiting {
                self.finish_job(number, JobEnd::Withdrawn)?;
            }
        }
        // The state is saved first, or `--resume` would think that a person had cancelled the jobs.
        self.folder.save(self.pipeline)?;
        self.cancel_unwanted_jobs();
        Ok(true)
    }

    /// Takes in the results of an ended job, replaces the job if it was lost, and reports its stage
    /// if that has no other job left.
    fn finish_job(&mut self, number: JobNumber, end: JobEnd) -> Result<()> {
        let job = self.pipeline.job(number).clone();
        let mut ends = JobEnds {
            project_root: &self.project.root,
            folder: self.folder,
            pipeline: self.pipeline,
            max_resubmits: self.executor.max_resubmits(),
        };
        if ends.take_in(number, end)? == StageSoFar::Failed {
            self.apply_fail_fast(&job.stage, Verdict::Failed);
        }
        self.report_stage_if_done(&job.stage)?;
        self.folder.save(self.pipeline)?;
        // This comes last, since `--resume` needs the run of every job that is saved as live.
        supervised_run::remove_if_over(self.folder, self.pipeline, &job);
        Ok(())
    }

    fn report_stage_if_done(&mut self, stage: &str) -> Result<()> {
        if self.pipeline.live_jobs_of(stage).next().is_none() {
            let verdict = self.reporter.report_split(self.pipeline, stage)?;
            self.apply_fail_fast(stage, verdict);
        }
        Ok(())
    }

    /// Stops the pipeline after a failure. A machine fault says nothing about the code under test,
    /// so the other stages continue after one.
    fn apply_fail_fast(&mut self, stage: &str, verdict: Verdict) {
        if self.pipeline.stops_for_failure_in(stage) && verdict == Verdict::Failed {
            self.stop(Stop::FailFast);
        }
    }

    /// Stops the pipeline and cancels its jobs. Only a signal overrides an earlier reason to stop.
    fn stop(&mut self, stop: Stop) {
        if self.pipeline.stopped.is_none() || matches!(stop, Stop::Signal(_)) {
            eprint_line(&stop.reason());
            self.pipeline.stopped = Some(stop);
            self.cancel_unwanted_jobs();
        }
    }

    /// Cancels the withdrawn jobs, or all jobs once the pipeline has stopped.
    fn cancel_unwanted_jobs(&mut self) {
        let mut submitted = self.pipeline.jobs_in_state(JobState::Submitted);
        if self.pipeline.stopped.is_none() {
            submitted.retain(|&number| self.pipeline.job(number).withdrawn);
        }
        tracing::debug!(jobs = ?submitted, "cancelling jobs");
        let cancelled = self.executor.cancel(&submitted);
        self.must_retry_cancel = cancelled.is_err();
        if let Err(error) = cancelled {
            eprint_line(&format!(
                "cannot cancel the jobs: {}",
                one_line(&error.message())
            ));
        }
    }
}
