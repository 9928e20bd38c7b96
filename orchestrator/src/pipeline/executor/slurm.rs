//! Jobs through sbatch, squeue and scancel. They are known by name, so one is found even if its id was never stored.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use super::{Executor, Order};
use crate::error::{Error, OrMachine, Result};
use crate::pipeline::rules::jobs::End;
use crate::project::config;
use crate::project::config::stage::Stage;
use crate::results::pipeline::Pipeline;

pub struct Slurm<'c> {
    config: &'c config::Slurm,
    /// What the names of this pipeline's jobs start with.
    prefix: String,
    seed: String,
    high_priority: bool,
    /// Why each job was last seen pending, and those reasons that have not been told yet.
    reasons: BTreeMap<usize, String>,
    untold: Vec<(usize, String)>,
}

/// A job as squeue shows it.
struct Listed {
    id: String,
    state: String,
    reason: String,
}

impl<'c> Slurm<'c> {
    pub fn new(config: &'c config::Slurm, pipeline: &Pipeline) -> Self {
        let (seed, high_priority) = (
            pipeline.setting.seed.clone(),
            pipeline.setting.high_priority,
        );
        let prefix = format!("ci-run-{}-", pipeline.id);
        Self {
            config,
            prefix,
            seed,
            high_priority,
            reasons: BTreeMap::new(),
            untold: Vec::new(),
        }
    }

    /// Each of our jobs that Slurm remembers.
    fn queue(&self) -> Result<BTreeMap<usize, Listed>> {
        let listing = call(
            "squeue",
            [
                "--me",
                "--all",
                "--noheader",
                "--states=all",
                "--format=%j %i %T %r",
            ],
            b"",
        )?;
        let ours = |line: &str| {
            let [name, id, state, reason] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((
                name.strip_prefix(&self.prefix)?.parse().ok()?,
                Listed {
                    id: id.into(),
                    state: state.into(),
                    reason: reason.into(),
                },
            ))
        };
        Ok(listing.lines().filter_map(ours).collect())
    }
}

impl Executor for Slurm<'_> {
    fn submit(&mut self, order: &Order) -> Result<String> {
        let mut args = resources(self.config, &order.stage, order.gpus, self.high_priority);
        // Slurm's own requeue would run the finished tests again, and it reads `%` in a log's path as a pattern.
        args.extend(["--parsable", "--no-requeue", "--output=/dev/null"].map(String::from));
        args.push(format!("--job-name={}{}", self.prefix, order.number));
        args.push(format!(
            "--comment={}, estimated at {:.0}s",
            order.stage.name, order.estimate_s
        ));

        let words = self.config.wrapper.iter().map(OsStr::new);
        let words = words
            .chain(order.argv.iter().map(OsString::as_os_str))
            .map(OsStr::as_bytes);
        let quoting = || "quote a job's command";
        let command = shlex::bytes::try_join(words).or_machine(quoting)?;
        let log = shlex::bytes::try_quote(order.log.as_os_str().as_bytes()).or_machine(quoting)?;
        let seed = shlex::try_quote(&self.seed).or_machine(quoting)?;
        let head = format!("#!/bin/sh\nexport PYTHONHASHSEED={seed}\nexec ");
        let script = [head.as_bytes(), &command[..], b" >", &log, b" 2>&1\n"].concat();
        Ok(call("sbatch", args, &script)?
            .trim()
            .split(';')
            .next()
            .unwrap_or_default()
            .to_owned())
    }

    fn ended(&mut self, jobs: &BTreeMap<usize, PathBuf>) -> Result<Vec<(usize, End)>> {
        let queue = self.queue()?;
        for (&number, job) in queue.iter().filter(|(_, job)| job.state == "PENDING") {
            let is_usual = ["None", "Priority", "Resources"].contains(&job.reason.as_str());
            if !is_usual
                && self.reasons.insert(number, job.reason.clone()).as_ref() != Some(&job.reason)
            {
                self.untold
                    .push((number, format!("job {} waits: {}", job.id, job.reason)));
            }
        }
        let end = |&number| {
            Some((
                number,
                queue.get(&number).map_or(Some(End::Forgotten), end)?,
            ))
        };
        Ok(jobs.keys().filter_map(end).collect())
    }

    fn news(&mut self) -> Vec<(usize, String)> {
        std::mem::take(&mut self.untold)
    }

    fn cancel(&mut self, jobs: &[usize]) -> Result<()> {
        let queue = self.queue()?;
        let live = jobs
            .iter()
            .filter_map(|number| queue.get(number))
            .filter(|job| end(job).is_none());
        let ids: Vec<_> = live.map(|job| job.id.as_str()).collect();
        if ids.is_empty() {
            Ok(())
        } else {
            call("scancel", ["--quiet"].into_iter().chain(ids), b"").map(drop)
        }
    }

    /// Every question is work for the cluster's one controller.
    fn pause(&self, quiet_for: Duration) -> Duration {
        (quiet_for / 10).clamp(Duration::from_millis(500), Duration::from_secs(15))
    }

    fn resubmits(&self) -> u32 {
        self.config.resubmits
    }
}

/// None while the job is alive.
fn end(Listed { id, state, .. }: &Listed) -> Option<End> {
    match state.as_str() {
        "COMPLETED" | "FAILED" => Some(End::ByItself),
        "NODE_FAIL" | "BOOT_FAIL" => Some(End::Lost(format!("{id} was lost with its node"))),
        "PREEMPTED" => Some(End::Lost(format!("{id} was pre-empted"))),
        "TIMEOUT" | "DEADLINE" => Some(End::Ended(format!(
            "{id} ran out of time: raise `slurm.time`"
        ))),
        "OUT_OF_MEMORY" => Some(End::Ended(format!(
            "{id} ran out of memory: raise --mem in `slurm.args`"
        ))),
        "CANCELLED" => Some(End::Ended(format!("{id} was cancelled"))),
        _ => None,
    }
}

fn resources(config: &config::Slurm, stage: &Stage, gpus: u32, high_priority: bool) -> Vec<String> {
    let mut args = vec!["--nodes=1".to_owned(), "--ntasks=1".to_owned()];
    let kind = stage.config.gpu.as_ref().map(|gpu| {
        config
            .gpu_types
            .get(gpu)
            .cloned()
            .unwrap_or(gpu.to_lowercase())
    });
    let kind = kind
        .filter(|kind| !kind.is_empty())
        .map(|kind| kind + ":")
        .unwrap_or_default();
    let users_args: Vec<_> = config
        .args
        .iter()
        .chain(config.high_priority_args.iter().filter(|_| high_priority))
        .collect();
    args.extend(
        config
            .partition
            .iter()
            .map(|partition| format!("--partition={partition}")),
    );
    args.extend(
        config
            .account
            .iter()
            .map(|account| format!("--account={account}")),
    );
    args.extend(
        config
            .time
            .map(|time| format!("--time={}", time.0.as_secs().div_ceil(60))),
    );
    args.extend(users_args.iter().copied().cloned());
    // Slurm keeps only the last `--gres`, so ours joins the user's list of other resources, such as local disk.
    let others = last_gres(&users_args).unwrap_or_default();
    let names_gpus = others
        .split(',')
        .any(|resource| resource.split(':').next() == Some("gpu"));
    if gpus > 0 && !names_gpus && !asks_for_gpus(&users_args) {
        let mut resources: Vec<_> = others
            .split(',')
            .filter(|resource| !matches!(*resource, "" | "none"))
            .collect();
        let ours = format!("gpu:{kind}{gpus}");
        resources.push(&ours);
        args.push(format!("--gres={}", resources.join(",")));
    }
    args
}

fn last_gres(args: &[&String]) -> Option<String> {
    let value_at = |(place, word): (usize, &&String)| match word.as_str() {
        "--gres" => args.get(place + 1).map(|value| (*value).clone()),
        word => word.strip_prefix("--gres=").map(str::to_owned),
    };
    args.iter().enumerate().rev().find_map(value_at)
}

/// Slurm refuses `--gres` beside its other ways to ask for GPUs, or adds the two up, so the user's way replaces ours.
fn asks_for_gpus(args: &[&String]) -> bool {
    let is_request = |word: &&String| {
        word.starts_with("--gpus") || word.starts_with("-G") || word.contains("gres/gpu")
    };
    let is_default = |name: &str| name.starts_with("SBATCH_GPUS");
    args.iter().any(is_request)
        || std::env::vars_os().any(|(name, _)| is_default(&name.to_string_lossy()))
}

/// The words that put a command on a node with the stage's GPUs and the caller's terminal.
pub fn interactive(config: &config::Slurm, stage: &Stage, high_priority: bool) -> Vec<String> {
    let srun = ["srun", "--pty"].map(String::from).into_iter();
    srun.chain(resources(config, stage, stage.gpus(), high_priority))
        .chain(config.wrapper.clone())
        .collect()
}

fn call(
    program: &str,
    args: impl IntoIterator<Item = impl Into<OsString>>,
    input: &[u8],
) -> Result<String> {
    let mut command = duct::cmd(program, args)
        .stdin_bytes(input)
        .stdout_capture()
        .stderr_capture()
        .unchecked();
    // A user's defaults would hide our jobs, spare them, multiply them, strip their variables, or make sbatch wait.
    for (name, _) in std::env::vars_os() {
        let narrows = ["SQUEUE_", "SCANCEL_"]
            .iter()
            .any(|start| name.as_bytes().starts_with(start.as_bytes()));
        if narrows || name == "SBATCH_ARRAY_INX" || name == "SBATCH_EXPORT" || name == "SBATCH_WAIT"
        {
            command = command.env_remove(name);
        }
    }
    let output = command.run().or_machine(|| format!("run {program}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false if output.stderr.is_empty() => Err(Error::Machine(format!(
            "{program} ended with {}",
            output.status
        ))),
        false => Err(Error::Machine(
            String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        )),
    }
}
