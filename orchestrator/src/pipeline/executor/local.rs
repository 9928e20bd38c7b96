//! Runs jobs as children of this process. They share the machine's GPUs through leases, as any two
//! runs do.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{
    Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal, setsid,
};

use super::interface::{EndedJobs, Executor, JobLogs, JobSpec};
use crate::error::{OrMachineFault, Result};
use crate::host::binary;
use crate::host::gpu::{Inventory, Simulated};
use crate::host::process::open_files;
use crate::pipeline::rules::jobs::JobEnd;
use crate::results::pipeline::{JobNumber, PipelineSettings};

/// By default, even the smallest machine runs this many jobs at once.
const MIN_DEFAULT_JOBS: usize = 4;

/// The executor for `--executor local`. A job's id is its pid.
pub struct LocalExecutor {
    settings: PipelineSettings,
    /// The jobs that this process has started and not yet reaped.
    children: BTreeMap<JobNumber, Child>,
}

impl LocalExecutor {
    pub fn new(settings: &PipelineSettings) -> Self {
        Self {
            settings: settings.clone(),
            children: BTreeMap::new(),
        }
    }

    fn spawn(&self, spec: &JobSpec) -> io::Result<Child> {
        // The job inherits the lock on its log and holds it until it exits. This lets `--resume`
        // wait for a job that is not its child.
        let log = File::create(&spec.log)?;
        log.lock()?;

        let mut command = Command::new(binary::FOR_CHILDREN);
        command
            .arg0(&spec.argv[0])
            .args(&spec.argv[1..])
            .env("PYTHONHASHSEED", &self.settings.seed)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let parent = getpid();
        let open_files_limit = open_files::original_limit();
        // SAFETY: only system calls run between fork and exec.
        unsafe {
            command.pre_exec(move || {
                // In a session of its own, the job receives the terminal's signals only through us.
                setsid()?;
                open_files::restore_limit(open_files_limit)?;
                set_parent_process_death_signal(Some(Signal::TERM))?;
                // If the pipeline died before that call, the signal would never come.
                if getppid() != Some(parent) {
                    return Err(io::ErrorKind::NotFound.into());
                }
                Ok(())
            });
        }
        command.spawn()
    }

    /// Returns how the job ended, or `None` if it is still running.
    fn poll_job(&mut self, number: JobNumber, log: &Path) -> Result<Option<JobEnd>> {
        let Some(child) = self.children.get_mut(&number) else {
            // An earlier process started this job.
            if is_locked(log) {
                return Ok(None);
            }
            return Ok(Some(JobEnd::Orphaned));
        };
        let Some(status) = child.try_wait().or_machine_fault(|| "wait for a job")? else {
            return Ok(None);
        };
        tracing::debug!(pid = child.id(), %status, "job {number} has exited");
        self.children.remove(&number);
        Ok(Some(JobEnd::Exited))
    }
}

impl Executor for LocalExecutor {
    fn submit(&mut self, spec: &JobSpec) -> Result<String> {
        let child = self
            .spawn(spec)
            .or_machine_fault(|| format!("start a job for {}", spec.stage.name))?;
        let pid = child.id();
        self.children.insert(spec.number, child);
        Ok(pid.to_string())
    }

    fn poll(&mut self, jobs: &JobLogs) -> Result<EndedJobs> {
        let mut ended = EndedJobs::new();
        for (&number, log) in jobs {
            if let Some(end) = self.poll_job(number, log)? {
                ended.insert(number, end);
            }
        }
        Ok(ended)
    }

    fn cancel(&mut self, jobs: &[JobNumber]) -> Result<()> {
        for number in jobs {
            // A child keeps its pid until it is reaped, so the signal cannot hit another process.
            if let Some(child) = self.children.get(number) {
                tracing::debug!(pid = child.id(), "sending SIGTERM to job {number}");
                kill_process(Pid::from_child(child), Signal::TERM)
                    .or_machine_fault(|| "terminate a job")?;
            }
        }
        Ok(())
    }

    fn poll_interval(&self, idle_time: Duration) -> Duration {
        (idle_time / 20).clamp(Duration::from_millis(10), Duration::from_millis(200))
    }

    /// A lost job is never resubmitted, since it would run on the same machine again.
    fn max_resubmits(&self) -> u32 {
        0
    }

    /// Leases already make GPU stages wait for each other. This limit only keeps a long pipeline
    /// from starting all its stages at once.
    fn default_max_jobs(&self) -> usize {
        let simulate_gpus = self.settings.simulate_gpus.as_deref();
        let simulated = simulate_gpus.and_then(|gpus| gpus.parse::<Simulated>().ok());
        let gpu_count = Inventory::discover(simulated.as_ref())
            .map_or(0, |inventory| inventory.devices().len());
        let cpu_count = std::thread::available_parallelism().map_or(1, usize::from);
        cpu_count.max(gpu_count).max(MIN_DEFAULT_JOBS)
    }
}

/// Whether a running job still holds the lock on this log.
fn is_locked(log: &Path) -> bool {
    File::open(log).is_ok_and(|file| file.try_lock().is_err())
}
