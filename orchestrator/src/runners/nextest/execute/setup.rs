//! Makes sure that each set-up script runs once, in the first worker with a test that needs it.
//!
//! A script may leave a *service* running, such as a database. The service is part of its worker's
//! process tree, and cannot outlive that worker, its *host*. The host therefore stays until the
//! other workers that use the service are done with it. A worker that comes later finds the service
//! gone, and runs the script again.
//!
//! The workers coordinate through these files in the folder `setup`:
//!
//! - `turn` is locked by the worker that is running a script.
//! - `NAME.json` holds the result of a script.
//! - `NAME.host` is locked by the host for as long as the script's service runs.
//! - `NAME.users` has a shared lock from each worker that uses the service. The host needs an
//!   exclusive lock on it before it may stop the service.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::lock_files::{open_lock_file, try_lock};
use super::waiting::Waiter;
use super::{services, setup_script};
use crate::runners::nextest::cargo::environment::{Environment, Variables};
use crate::runners::nextest::listing::Listing;

/// How a script ended. An error completes the phrase "set-up script NAME ...".
type ScriptResult = Result<Success, String>;

#[derive(Clone, Serialize, Deserialize)]
struct Success {
    /// The environment variables that the script exports to its tests.
    variables: Variables,
    left_service: bool,
}

fn has_service(result: &ScriptResult) -> bool {
    result.as_ref().is_ok_and(|success| success.left_service)
}

/// One worker's view of the suite's set-up scripts.
pub struct Setup {
    folder: PathBuf,
    listing: Rc<Listing>,
    /// The lock on `NAME.host` for each script whose service runs in this worker.
    host_locks: BTreeMap<String, File>,
    /// The shared lock on `NAME.users` for each script whose service this worker's tests use.
    user_locks: BTreeMap<String, File>,
}

impl Setup {
    pub fn new(shared_folder: &Path, listing: Rc<Listing>) -> Self {
        Self {
            folder: shared_folder.join("setup"),
            listing,
            host_locks: BTreeMap::new(),
            user_locks: BTreeMap::new(),
        }
    }

    /// Runs those of a test's scripts that have not run yet.
    ///
    /// Returns the variables that all of the scripts export, or the reason why the test cannot run.
    pub fn run_scripts(
        &mut self,
        scripts: &[String],
        environment: &Environment,
        waiter: &mut Waiter,
    ) -> io::Result<Result<Variables, String>> {
        let mut variables = Variables::new();
        for script in scripts {
            match self.use_script(script, environment, waiter)? {
                Ok(success) => variables.extend(success.variables),
                Err(cause) => return Ok(Err(format!("{} {cause}", self.describe(script)))),
            }
        }
        Ok(Ok(variables))
    }

    /// Describes a service of these scripts that has died with its host, if there is one. That may
    /// be why a test has failed.
    pub fn describe_lost_service(&self, scripts: &[String]) -> io::Result<Option<String>> {
        for script in scripts {
            if self.user_locks.contains_key(script) && !self.has_host(script)? {
                let script = self.describe(script);
                let note = format!("the processes of {script} had ended with their worker");
                return Ok(Some(note));
            }
        }
        Ok(None)
    }

    /// Stops using all services. Then waits until no other worker uses the services that this
    /// worker hosts, and terminates them.
    pub fn release_services(&mut self, waiter: &mut Waiter) -> io::Result<()> {
        // Two hosts that use each other's services would deadlock if they kept these locks.
        self.user_locks.clear();
        if self.host_locks.is_empty() {
            return Ok(());
        }
        // These locks keep new users away until the services are gone.
        let mut exclusive_locks = None;
        let reason = "the other parts to finish with the processes of a set-up script";
        waiter.wait_until(reason, || {
            exclusive_locks = self.try_lock_out_users()?;
            Ok(exclusive_locks.is_some())
        })?;
        services::terminate_all()?;
        self.host_locks.clear();
        Ok(())
    }

    /// Takes an exclusive lock on `NAME.users` for all services that this worker hosts, or for
    /// none.
    ///
    /// Keeping only some could deadlock, because a worker that uses one service may yet ask for
    /// another.
    fn try_lock_out_users(&self) -> io::Result<Option<Vec<File>>> {
        let mut locks = Vec::new();
        for script in self.host_locks.keys() {
            let users_file = open_lock_file(&self.path(script, "users"))?;
            if !try_lock(&users_file)? {
                return Ok(None);
            }
            locks.push(users_file);
        }
        Ok(Some(locks))
    }

    /// Returns a script's result, and registers this worker as a user of its service, if any.
    fn use_script(
        &mut self,
        script: &str,
        environment: &Environment,
        waiter: &mut Waiter,
    ) -> io::Result<ScriptResult> {
        // The lock is taken before the result is read, so that the host cannot leave in between.
        let user_lock = open_lock_file(&self.path(script, "users"))?;
        let reason = self.describe(script);
        waiter.wait_until(&reason, || Ok(user_lock.try_lock_shared().is_ok()))?;

        let result = match self.read_result(script)? {
            Some(Ok(success)) => Ok(success),
            // A stored failure may be only the placeholder of a script that is still running.
            Some(Err(_)) | None => self.take_turn_to_run(script, environment, waiter)?,
        };
        if has_service(&result) {
            self.user_locks.insert(script.to_owned(), user_lock);
        }
        Ok(result)
    }

    /// Waits until no other script is running, since nextest also runs one at a time. Then runs
    /// this script, unless it has a result by now.
    fn take_turn_to_run(
        &mut self,
        script: &str,
        environment: &Environment,
        waiter: &mut Waiter,
    ) -> io::Result<ScriptResult> {
        let reason = self.describe(script);
        let _turn = waiter.lock(&self.folder.join("turn"), &reason)?;
        if let Some(result) = self.read_result(script)? {
            return Ok(result);
        }
        waiter.announce(&reason)?;
        self.run_and_store_result(script, environment)
    }

    fn run_and_store_result(
        &mut self,
        script: &str,
        environment: &Environment,
    ) -> io::Result<ScriptResult> {
        // This placeholder remains the result if the script kills the worker.
        self.write_result(script, &Err("did not end".to_owned()))?;
        eprintln!("[ci-run] Running {}", self.describe(script));
        let detached = services::run_detaching_orphans(|| {
            setup_script::run(script, &self.listing, environment, &self.folder)
        })?;
        let left_service = detached.left_service;
        if left_service {
            let host_lock = open_lock_file(&self.path(script, "host"))?;
            host_lock.lock()?;
            self.host_locks.insert(script.to_owned(), host_lock);
        }
        let result = detached.result.map(|variables| Success {
            variables,
            left_service,
        });
        self.write_result(script, &result)?;
        Ok(result)
    }

    /// The stored result of a script, or `None` if it has not run yet or its service is gone.
    fn read_result(&self, script: &str) -> io::Result<Option<ScriptResult>> {
        let result: ScriptResult = match fs::read(self.path(script, "json")) {
            Ok(json) => serde_json::from_slice(&json)?,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(cause),
        };
        if has_service(&result) && !self.has_host(script)? {
            return Ok(None);
        }
        Ok(Some(result))
    }

    /// Replaces the stored result atomically, since other workers read it at any time.
    fn write_result(&self, script: &str, result: &ScriptResult) -> io::Result<()> {
        let draft = self.path(script, "draft");
        fs::write(&draft, serde_json::to_vec(result)?)?;
        fs::rename(draft, self.path(script, "json"))
    }

    /// Whether some worker hosts the script's service.
    fn has_host(&self, script: &str) -> io::Result<bool> {
        let host_file = open_lock_file(&self.path(script, "host"))?;
        // With a shared lock, two workers that check at once do not take each other for the host.
        Ok(host_file.try_lock_shared().is_err())
    }

    /// Names a script for messages.
    fn describe(&self, script: &str) -> String {
        format!("set-up script {script} of {}", self.listing.profile.file)
    }

    fn path(&self, script: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{script}.{extension}"))
    }
}
