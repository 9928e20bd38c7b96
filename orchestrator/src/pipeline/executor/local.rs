//! Jobs as children of this process. They share the machine's GPUs through leases, as any two runs do.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{
    Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal, setsid,
};

use super::{Executor, Order};
use crate::error::{OrMachine, Result};
use crate::host::binary;
use crate::host::process::open_files;
use crate::pipeline::rules::jobs::End;

pub struct Local {
    seed: String,
    children: BTreeMap<usize, Child>,
}

impl Local {
    pub fn new(seed: &str) -> Self {
        Self {
            seed: seed.to_owned(),
            children: BTreeMap::new(),
        }
    }
}

impl Executor for Local {
    fn submit(&mut self, order: &Order) -> Result<String> {
        let starting = || format!("start a job for {}", order.stage.name);
        // The lock lasts as long as the job, which lets `--resume` wait for one that is not its child.
        let log = File::create(&order.log)
            .and_then(|log| log.lock().map(|()| log))
            .or_machine(starting)?;
        let mut command = Command::new(binary::FOR_CHILDREN);
        command
            .arg0(&order.argv[0])
            .args(&order.argv[1..])
            .env("PYTHONHASHSEED", &self.seed);
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone().or_machine(starting)?)
            .stderr(log);
        let parent = getpid();
        let callers_limit = open_files::callers_limit();
        // SAFETY: only system calls run between fork and exec.
        unsafe {
            command.pre_exec(move || {
                // The terminal's signals reach it only through us, and our death cancels it.
                setsid()?;
                open_files::restore_limit(callers_limit)?;
                set_parent_process_death_signal(Some(Signal::TERM))?;
                if getppid() == Some(parent) {
                    Ok(())
                } else {
                    Err(std::io::ErrorKind::NotFound.into())
                }
            });
        }
        let child = command.spawn().or_machine(starting)?;
        Ok(self
            .children
            .entry(order.number)
            .or_insert(child)
            .id()
            .to_string())
    }

    fn ended(&mut self, jobs: &BTreeMap<usize, PathBuf>) -> Result<Vec<(usize, End)>> {
        let mut ended = Vec::new();
        for (&number, log) in jobs {
            let end = match self.children.get_mut(&number) {
                Some(child) => child
                    .try_wait()
                    .or_machine(|| "wait for a job")?
                    .map(|_| End::ByItself),
                None => (!File::open(log).is_ok_and(|log| log.try_lock().is_err()))
                    .then_some(End::Orphaned),
            };
            if let Some(end) = end {
                self.children.remove(&number);
                ended.push((number, end));
            }
        }
        Ok(ended)
    }

    fn cancel(&mut self, jobs: &[usize]) -> Result<()> {
        // A child that we have not reaped keeps its pid.
        for child in jobs.iter().filter_map(|number| self.children.get(number)) {
            kill_process(Pid::from_child(child), Signal::TERM).or_machine(|| "end a job")?;
        }
        Ok(())
    }

    fn pause(&self, quiet_for: Duration) -> Duration {
        (quiet_for / 20).clamp(Duration::from_millis(10), Duration::from_millis(200))
    }

    /// The machine would be the same one.
    fn resubmits(&self) -> u32 {
        0
    }
}
