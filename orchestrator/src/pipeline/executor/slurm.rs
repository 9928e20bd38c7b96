//! Runs jobs on Slurm, through `sbatch`, `squeue` and `scancel`.
//!
//! Jobs are looked up by name, so a job is found even if the pipeline died before storing its id.

use super::slurm_resources::job_wrapper;
use crate::project::config::Config;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::interface::{EndedJobs, Executor, JobLogs, JobNotice, JobSpec};
use super::slurm_resources::resource_args;
use crate::error::{Error, OrMachineFault, Result};
use crate::pipeline::rules::jobs::JobEnd;
use crate::results::pipeline::{JobNumber, Pipeline, PipelineSettings};

/// Reasons for a job to be pending that are normal on a busy cluster, and not worth a notice.
const ORDINARY_PENDING_REASONS: [&str; 3] = ["None", "Priority", "Resources"];

/// The executor for `--executor slurm`.
pub struct SlurmExecutor<'c> {
    config: &'c Config,
    settings: PipelineSettings,
    /// A job's name is this prefix and the job's number.
    name_prefix: String,
    /// The last unusual reason for which each job was pending, so that it is reported only once.
    pending_reasons: BTreeMap<JobNumber, String>,
    notices: Vec<JobNotice>,
    /// The Slurm state of each job as the debug log last showed it.
    logged_states: BTreeMap<JobNumber, String>,
}

/// A job as `squeue` lists it.
struct QueueEntry {
    id: String,
    state: String,
    reason: String,
}

impl<'c> SlurmExecutor<'c> {
    pub fn new(config: &'c Config, pipeline: &Pipeline) -> Self {
        Self {
            config,
            settings: pipeline.settings.clone(),
            name_prefix: format!("ci-run-{}-", pipeline.id),
            pending_reasons: BTreeMap::new(),
            notices: Vec::new(),
            logged_states: BTreeMap::new(),
        }
    }

    fn sbatch_args(&self, spec: &JobSpec) -> Vec<String> {
        let high_priority = self.settings.high_priority;
        let mut args = Vec::new();
        // This comes first, so that it does not override an `--exclude` in `slurm.args`.
        if !spec.avoided_nodes.is_empty() {
            args.push(format!("--exclude={}", spec.avoided_nodes.join(",")));
        }
        args.extend(resource_args(
            self.config,
            &spec.stage,
            spec.gpus,
            high_priority,
        ));
        args.push("--parsable".to_owned());
        // A job that Slurm requeued by itself would run its finished tests again.
        args.push("--no-requeue".to_owned());
        // Slurm reads `%` in a log's path as a pattern, so the script redirects its own output.
        args.push("--output=/dev/null".to_owned());
        args.push(format!("--job-name={}{}", self.name_prefix, spec.number));
        args.push(format!(
            "--comment={}, estimated at {:.0}s",
            spec.stage.name, spec.estimate_s
        ));
        args
    }

    /// The script that `sbatch` reads from stdin. It is bytes because paths need not be UTF-8.
    fn batch_script(&self, spec: &JobSpec) -> Result<Vec<u8>, shlex::QuoteError> {
        let wrapper = job_wrapper(self.config, &spec.stage, spec.gpus);
        let wrapper = wrapper.iter().map(|arg| arg.as_bytes());
        let argv = spec.argv.iter().map(|arg| arg.as_bytes());
        let command = shlex::bytes::try_join(wrapper.chain(argv))?;
        let log = shlex::bytes::try_quote(spec.log.as_os_str().as_bytes())?;
        let seed = shlex::try_quote(&self.settings.seed)?;

        let start = format!("#!/bin/sh\nexport PYTHONHASHSEED={seed}\nexec ");
        Ok([start.as_bytes(), &command[..], b" >", &log, b" 2>&1\n"].concat())
    }

    /// Lists the jobs of this pipeline that Slurm still remembers, including those that have ended.
    fn read_queue(&self) -> Result<BTreeMap<JobNumber, QueueEntry>> {
        let args = [
            "--me",
            "--all",
            "--noheader",
            "--states=all",
            "--format=%j %i %T %r",
        ];
        let listing = run_slurm_command("squeue", &args, b"")?;
        let lines = listing.lines();
        Ok(lines.filter_map(|line| self.parse_line(line)).collect())
    }

    /// Returns `None` for a line of `squeue` that is not about one of this pipeline's jobs.
    fn parse_line(&self, line: &str) -> Option<(JobNumber, QueueEntry)> {
        let mut fields = line.splitn(4, ' ');
        let name = fields.next()?;
        let number = name.strip_prefix(&self.name_prefix)?.parse().ok()?;
        let entry = QueueEntry {
            id: fields.next()?.to_owned(),
            state: fields.next()?.to_owned(),
            reason: fields.next()?.to_owned(),
        };
        Some((JobNumber::new(number), entry))
    }

    /// Adds a notice if the job is pending for an unusual reason that differs from the last one.
    fn note_pending_reason(&mut self, number: JobNumber, entry: &QueueEntry) {
        if entry.state != "PENDING" || ORDINARY_PENDING_REASONS.contains(&entry.reason.as_str()) {
            return;
        }
        let previous = self.pending_reasons.insert(number, entry.reason.clone());
        if previous.as_ref() != Some(&entry.reason) {
            self.notices.push(JobNotice {
                job: number,
                message: format!("job {} waits: {}", entry.id, entry.reason),
            });
        }
    }

    fn log_state_change(&mut self, number: JobNumber, entry: &QueueEntry) {
        if self.logged_states.get(&number) != Some(&entry.state) {
            tracing::debug!(id = %entry.id, "Slurm shows job {number} as {}", entry.state);
            self.logged_states.insert(number, entry.state.clone());
        }
    }
}

impl Executor for SlurmExecutor<'_> {
    fn submit(&mut self, spec: &JobSpec) -> Result<String> {
        let args = self.sbatch_args(spec);
        let script = self
            .batch_script(spec)
            .or_machine_fault(|| "quote a job's command")?;
        let stdout = run_slurm_command("sbatch", &args, &script)?;
        // With `--parsable`, sbatch prints `ID` or `ID;CLUSTER`.
        let id = stdout.trim().split(';').next().unwrap_or_default();
        Ok(id.to_owned())
    }

    fn poll(&mut self, jobs: &JobLogs) -> Result<EndedJobs> {
        let queue = self.read_queue()?;
        for (&number, entry) in &queue {
            self.log_state_change(number, entry);
            self.note_pending_reason(number, entry);
        }

        let mut ended = EndedJobs::new();
        for &number in jobs.keys() {
            let end = match queue.get(&number) {
                Some(entry) => entry.end(),
                None => Some(JobEnd::Forgotten),
            };
            if let Some(end) = end {
                ended.insert(number, end);
            }
        }
        Ok(ended)
    }

    fn take_notices(&mut self) -> Vec<JobNotice> {
        std::mem::take(&mut self.notices)
    }

    fn cancel(&mut self, jobs: &[JobNumber]) -> Result<()> {
        let queue = self.read_queue()?;
        let live_ids: Vec<&str> = jobs
            .iter()
            .filter_map(|number| queue.get(number))
            .filter(|entry| entry.end().is_none())
            .map(|entry| entry.id.as_str())
            .collect();
        if live_ids.is_empty() {
            return Ok(());
        }
        let mut args = vec!["--quiet"];
        args.extend(live_ids);
        run_slurm_command("scancel", &args, b"")?;
        Ok(())
    }

    /// Polling backs off a long way, because each poll is work for the cluster's one controller.
    fn poll_interval(&self, idle_time: Duration) -> Duration {
        (idle_time / 10).clamp(Duration::from_millis(500), Duration::from_secs(15))
    }

    fn max_resubmits(&self) -> u32 {
        self.config.slurm.resubmits
    }

    /// There is no limit, since Slurm's queue decides how many jobs run.
    fn default_max_jobs(&self) -> usize {
        usize::MAX
    }
}

impl QueueEntry {
    /// How the job ended, or `None` if it is pending or running.
    fn end(&self) -> Option<JobEnd> {
        let id = &self.id;
        let end = match self.state.as_str() {
            "COMPLETED" | "FAILED" => JobEnd::Exited,
            "NODE_FAIL" | "BOOT_FAIL" => JobEnd::Lost(format!("{id} was lost with its node")),
            "PREEMPTED" => JobEnd::Lost(format!("{id} was pre-empted")),
            "TIMEOUT" | "DEADLINE" => JobEnd::OutOfTime(id.clone()),
            "OUT_OF_MEMORY" => JobEnd::Terminated(format!(
                "{id} ran out of memory: raise --mem in `slurm.args`"
            )),
            "CANCELLED" => JobEnd::Terminated(format!("{id} was cancelled")),
            _ => return None,
        };
        Some(end)
    }
}

/// Runs one of Slurm's programs and returns its stdout. Any failure is a machine fault.
fn run_slurm_command(program: &str, args: &[impl AsRef<str>], stdin: &[u8]) -> Result<String> {
    let args: Vec<&str> = args.iter().map(AsRef::as_ref).collect();
    tracing::debug!(?args, "running {program}");
    let mut command = duct::cmd(program, args)
        .stdin_bytes(stdin)
        .stdout_capture()
        .stderr_capture()
        .unchecked();
    for (name, _) in std::env::vars_os() {
        if is_interfering_variable(&name) {
            command = command.env_remove(name);
        }
    }

    let output = command
        .run()
        .or_machine_fault(|| format!("run {program}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    tracing::debug!(status = %output.status, "{program} failed");
    let message = if output.stderr.is_empty() {
        format!("{program} ended with {}", output.status)
    } else {
        String::from_utf8_lossy(&output.stderr).trim().to_owned()
    };
    Err(Error::Machine(message))
}

/// Whether this environment variable gives a Slurm program a default that would break a pipeline.
fn is_interfering_variable(name: &OsStr) -> bool {
    // Filters would hide the pipeline's jobs from squeue, or make scancel skip them.
    name.as_bytes().starts_with(b"SQUEUE_")
        || name.as_bytes().starts_with(b"SCANCEL_")
        // Each job would become an array of jobs.
        || name == "SBATCH_ARRAY_INX"
        // Jobs would lose their environment variables.
        || name == "SBATCH_EXPORT"
        // sbatch would block until the job has ended.
        || name == "SBATCH_WAIT"
}
