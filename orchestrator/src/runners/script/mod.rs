//! Script suites. Each file is one test, which runs as `python FILE`.
//!
//! The Python code in `observer/` is loaded into each script, and notes whether any test really
//! ran. `worker.rs` starts the scripts, and `notes.rs` decides how each has ended.

mod notes;
mod worker;

use std::ffi::OsString;
use std::io;

use super::builtin_worker;
use super::runner::{Launch, Runner};
use crate::error::Result;
use crate::project::Project;
use crate::project::disk::script_files::script_files;
use worker::ScriptWorker;

/// The first argument that makes this binary a worker for a script suite. The interpreter and the
/// suite's `registered` globs follow it.
const WORKER_MODE: &str = "__script";

/// The runner of script suites. A test's name is the path of its file.
pub struct Script;

impl Runner for Script {
    fn name(&self) -> &'static str {
        "script"
    }

    fn command(&self, launch: &Launch) -> Result<Vec<OsString>> {
        let mut argv = builtin_worker::command(WORKER_MODE);
        argv.push(launch.python.into());
        argv.extend(launch.registered.iter().map(OsString::from));
        Ok(argv)
    }

    fn serve(&self, mode: &str) -> Option<io::Result<()>> {
        match mode {
            WORKER_MODE => Some(builtin_worker::serve::<ScriptWorker>()),
            _ => None,
        }
    }

    fn find_test_files(&self, project: &Project, suite: &str, folder: Option<&str>) -> Vec<String> {
        let root = project.path_in_suite(suite, ".");
        let globs = &project.config.suites[suite].registered;
        script_files(&root, folder.unwrap_or("."), globs)
    }

    fn runs_whole_files(&self) -> bool {
        true
    }
}
