//! Runs nextest's set-up scripts: each once in a run, in the first worker with a test that needs it.
//!
//! A script may leave a service running, such as a database. That is part of its worker's process tree and cannot
//! outlive the worker. So that worker, the service's host, stays until the other workers that use the service are
//! done. A worker that comes later finds the service gone, and runs the script again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::attempts::add_run_variables;
use super::environment::Environment;
use super::listing::Listing;
use super::services;
use super::values::SlowTimeout;
use super::waiting::{Waiting, lock_file, try_lock};
use crate::runners::native::child::{Timer, killed};

const POLL: Duration = Duration::from_millis(5);

type Variables = BTreeMap<String, String>;

/// How a script ended, for all workers to read. An error is the words after the script's name.
type Record = Result<Success, String>;

#[derive(Clone, Serialize, Deserialize)]
struct Success {
    variables: Variables,
    left_service: bool,
}

pub struct Setup<'a> {
    folder: PathBuf,
    listing: &'a Listing,
    /// For each script whose service runs in this worker, the lock that says so.
    hosted: BTreeMap<String, File>,
    /// For each script whose service this worker's tests use, a share in the lock that its host waits for.
    used: BTreeMap<String, File>,
}

impl<'a> Setup<'a> {
    pub fn new(shared: &Path, listing: &'a Listing) -> Self {
        Self {
            folder: shared.join("setup"),
            listing,
            hosted: BTreeMap::new(),
            used: BTreeMap::new(),
        }
    }

    /// Sees to it that these scripts have run. Gives the variables that they export, or why a test cannot run.
    pub fn prepare(
        &mut self,
        scripts: &[String],
        environment: &Environment,
        waiting: &mut Waiting,
    ) -> io::Result<Result<Variables, String>> {
        let mut variables = Variables::new();
        for name in scripts {
            match self.ensure(name, environment, waiting)? {
                Ok(success) => variables.extend(success.variables),
                Err(cause) => return Ok(Err(format!("{} {cause}", self.title(name)))),
            }
        }
        Ok(Ok(variables))
    }

    /// Names a service of these scripts that has died with its host, which may be why a test failed.
    pub fn loss(&self, scripts: &[String]) -> io::Result<Option<String>> {
        for name in scripts.iter().filter(|&name| self.used.contains_key(name)) {
            if !self.has_host(name)? {
                return Ok(Some(format!(
                    "the processes of {} had ended with their worker",
                    self.title(name)
                )));
            }
        }
        Ok(None)
    }

    /// Gives up the services that this worker uses, and ends those that it hosts once nobody else uses them.
    pub fn leave(&mut self, waiting: &mut Waiting) -> io::Result<()> {
        // Our shares go first, or two hosts could wait for each other.
        self.used.clear();
        if self.hosted.is_empty() {
            return Ok(());
        }
        let mut unused = Vec::new();
        waiting.until(
            "the other parts to finish with the processes of a set-up script",
            || {
                // All or none: a worker that holds a share of one service may yet ask for a share of another.
                for name in self.hosted.keys() {
                    let users = lock_file(&self.path(name, "users"))?;
                    if !try_lock(&users)? {
                        unused.clear();
                        return Ok(false);
                    }
                    unused.push(users);
                }
                Ok(true)
            },
        )?;
        services::end_all()?;
        self.hosted.clear();
        Ok(())
    }

    fn title(&self, name: &str) -> String {
        format!("set-up script {name} of {}", self.listing.profile.file)
    }

    fn path(&self, name: &str, purpose: &str) -> PathBuf {
        self.folder.join(format!("{name}.{purpose}"))
    }

    fn has_host(&self, name: &str) -> io::Result<bool> {
        // A shared lock, so that two workers that look at once do not take each other for the host.
        Ok(lock_file(&self.path(name, "host"))?
            .try_lock_shared()
            .is_err())
    }

    fn ensure(
        &mut self,
        name: &str,
        environment: &Environment,
        waiting: &mut Waiting,
    ) -> io::Result<Record> {
        let reason = self.title(name);
        // The share comes before the look at the record, so that a host cannot leave between the two.
        let share = lock_file(&self.path(name, "users"))?;
        waiting.until(&reason, || Ok(share.try_lock_shared().is_ok()))?;
        let record = match self.read(name)? {
            Some(Ok(success)) => Ok(success),
            // One script runs at a time, as under nextest. A failure on record may be that of a script still running.
            _ => {
                let _turn = waiting.lock(&self.folder.join("turn"), &reason)?;
                match self.read(name)? {
                    Some(record) => record,
                    None => {
                        waiting.announce(&reason)?;
                        self.run_and_record(name, environment)?
                    }
                }
            }
        };
        if record.as_ref().is_ok_and(|success| success.left_service) {
            self.used.insert(name.to_owned(), share);
        }
        Ok(record)
    }

    /// `None` if the script has yet to run, or its service is gone.
    fn read(&self, name: &str) -> io::Result<Option<Record>> {
        let record: Record = match fs::read(self.path(name, "json")) {
            Ok(json) => serde_json::from_slice(&json)?,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(cause),
        };
        let is_gone =
            record.as_ref().is_ok_and(|success| success.left_service) && !self.has_host(name)?;
        Ok((!is_gone).then_some(record))
    }

    fn write(&self, name: &str, record: &Record) -> io::Result<()> {
        let draft = self.path(name, "draft");
        fs::write(&draft, serde_json::to_vec(record)?)?;
        fs::rename(draft, self.path(name, "json"))
    }

    fn run_and_record(&mut self, name: &str, environment: &Environment) -> io::Result<Record> {
        // This stands if the script takes the worker down with it.
        self.write(name, &Err("did not end".to_owned()))?;
        eprintln!("[ci-run] Running {}", self.title(name));
        let (exported, left_service) = services::detaching(|| self.run(name, environment))?;
        if left_service {
            let host = lock_file(&self.path(name, "host"))?;
            host.lock()?;
            self.hosted.insert(name.to_owned(), host);
        }
        let record = exported.map(|variables| Success {
            variables,
            left_service,
        });
        self.write(name, &record)?;
        Ok(record)
    }

    /// The script prints straight to the worker's output, which stays open for a service that it starts.
    fn run(&self, name: &str, environment: &Environment) -> Result<Variables, String> {
        let Listing { build, profile, .. } = self.listing;
        let script = &profile.setup_scripts[name];
        let words = script
            .command
            .words(&build.workspace_root, &build.target_folder);
        let (program, args) = words
            .split_first()
            .ok_or("has a command that cannot be split into words")?;
        let unable = |cause| format!("cannot run {program}: {cause}");
        let exports = tempfile::NamedTempFile::new_in(&self.folder).map_err(unable)?;

        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(&build.workspace_root)
            .stdin(Stdio::null())
            .process_group(0);
        environment.for_setup_script().apply(&mut command);
        command.envs(script.command.variables());
        add_run_variables(&mut command, self.listing);
        command.env("NEXTEST_ENV", exports.path());
        let mut process = command.spawn().map_err(unable)?;
        let mut timer = Timer::new(
            Pid::from_child(&process),
            script.slow_timeout.as_ref().and_then(SlowTimeout::limit),
        );
        let status = loop {
            if let Some(status) = process.try_wait().map_err(unable)? {
                break status;
            }
            std::thread::sleep(POLL.min(timer.enforce()));
        };

        if !timer.expired {
            check(status)?;
        } else if !script
            .slow_timeout
            .as_ref()
            .is_some_and(SlowTimeout::passes_on_timeout)
        {
            return Err("was ended by its `slow-timeout`".to_owned());
        }
        parse_exports(
            &fs::read_to_string(exports.path())
                .map_err(|cause| format!("spoilt NEXTEST_ENV: {cause}"))?,
        )
    }
}

fn check(status: ExitStatus) -> Result<(), String> {
    match status.code() {
        Some(0) => Ok(()),
        Some(code) => Err(format!("exited with status {code}")),
        None => Err(format!("was {}", killed(status))),
    }
}

/// Reads lines of `NAME=value`. An error gives only the line's number, since the line may hold a secret.
fn parse_exports(text: &str) -> Result<Variables, String> {
    let is_allowed = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
            && !name.starts_with("NEXTEST")
    };
    let mut variables = Variables::new();
    for (index, line) in text.lines().enumerate() {
        let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_allowed(name)) else {
            return Err(format!(
                "wrote line {} of NEXTEST_ENV with no `NAME=` that nextest allows",
                index + 1
            ));
        };
        variables.insert(name.to_owned(), value.to_owned());
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exports_are_read_as_nextest_reads_them() {
        let read = parse_exports("A=1\n_b=x=y z\nA=\n").unwrap();
        assert_eq!(
            Vec::from_iter(read),
            [("A".into(), String::new()), ("_b".into(), "x=y z".into())]
        );
        for line in ["", "A", "=1", "1A=1", "export A=1", "NEXTEST_A=1"] {
            assert!(
                parse_exports(&format!("A=1\n{line}\n"))
                    .unwrap_err()
                    .contains("line 2"),
                "{line}"
            );
        }
    }
}
