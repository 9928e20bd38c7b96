//! What a pipeline asks of an executor.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::error::Result;
use crate::pipeline::rules::jobs::JobEnd;
use crate::project::config::stage::Stage;
use crate::results::pipeline::JobNumber;

/// A job that is ready to be submitted.
pub struct JobSpec {
    pub number: JobNumber,
    pub stage: Stage,
    /// How many GPUs to ask for. This is 0 for a job that runs all parts, which leases its own.
    pub gpus: u32,
    /// The estimated duration of the job's part, or 0 for a job that runs all parts.
    pub estimate_s: f64,
    pub avoided_nodes: Vec<String>,
    /// The command line. Its paths are absolute.
    pub argv: Vec<OsString>,
    /// The file for the job's stdout and stderr.
    pub log: PathBuf,
}

/// Some jobs, each with the path of its log.
pub type JobLogs = BTreeMap<JobNumber, PathBuf>;

/// Some jobs, each with how it ended.
pub type EndedJobs = BTreeMap<JobNumber, JobEnd>;

/// A message for the user about why a job has not started.
pub struct JobNotice {
    pub job: JobNumber,
    pub message: String,
}

/// A place where jobs run.
pub trait Executor {
    /// Starts or queues a job, and returns the executor's own id for it.
    fn submit(&mut self, spec: &JobSpec) -> Result<String>;

    /// Returns those of the jobs that have ended. After `--resume`, they include jobs that an
    /// earlier process submitted.
    fn poll(&mut self, jobs: &JobLogs) -> Result<EndedJobs>;

    /// Returns the notices that have arisen since the last call.
    fn take_notices(&mut self) -> Vec<JobNotice> {
        Vec::new()
    }

    /// Asks the jobs to terminate, without waiting for them to do so.
    fn cancel(&mut self, jobs: &[JobNumber]) -> Result<()>;

    /// How long to wait before the next poll, when nothing has happened for `idle_time`.
    fn poll_interval(&self, idle_time: Duration) -> Duration;

    /// How many times the unfinished tests of a lost job are submitted again.
    fn max_resubmits(&self) -> u32;

    /// How many jobs may run at once if the user has not given `--jobs`.
    fn default_max_jobs(&self) -> usize;
}
