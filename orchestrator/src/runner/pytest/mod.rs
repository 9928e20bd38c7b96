//! Starts the project's own pytest with the plugin in `worker/`, which is embedded so that users install nothing.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::protocol::CONTROL_FD;
use super::{Command, Launch, STACK_SIGNAL};
use crate::error::{OrMachine, Result};

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("worker/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] = embedded![
    "__main__.py",
    "ci_run_pytest/__init__.py",
    "ci_run_pytest/channel.py",
    "ci_run_pytest/collection.py",
    "ci_run_pytest/conftests.py",
    "ci_run_pytest/console.py",
    "ci_run_pytest/cov.py",
    "ci_run_pytest/filters.py",
    "ci_run_pytest/garbage.py",
    "ci_run_pytest/logs.py",
    "ci_run_pytest/metrics.py",
    "ci_run_pytest/options.py",
    "ci_run_pytest/outcome.py",
    "ci_run_pytest/startup.py",
    "ci_run_pytest/timing.py",
    "ci_run_pytest/worker.py",
];

pub fn worker(launch: &Launch) -> Result<Command> {
    unpack(launch.shared).or_machine(|| format!("write the pytest plugin to {}", launch.shared.display()))?;
    let mut command = command(launch, "worker");
    command.argv.splice(0..0, launch.wrapper.iter().map(OsString::from));
    command.argv.extend(launch.pdb.then(|| "--pdb".into()));
    Ok(command)
}

/// Workers make the coverage folder only where pytest-cov is at work.
pub fn coverage_report(launch: &Launch) -> Option<Command> {
    coverage_folder(launch.shared).is_dir().then(|| command(launch, "coverage"))
}

fn command(launch: &Launch, job: &str) -> Command {
    let mut rootdir = OsString::from("--rootdir=");
    rootdir.push(launch.root);
    // -u also unbuffers C's streams, so what an extension prints is kept with the test that called it.
    let mut argv = vec![launch.python.into(), "-u".into(), program(launch.shared).into()];
    argv.extend(launch.args.iter().map(OsString::from));
    argv.push(rootdir);
    let settings = serde_json::json!({
        "job": job,
        "control_fd": CONTROL_FD,
        "stack_signal": STACK_SIGNAL,
        "folder": launch.worker_folder.to_string_lossy(),
        "coverage": coverage_folder(launch.shared).to_string_lossy(),
    });
    Command { argv, env: vec![("CI_RUN_PYTEST".into(), settings.to_string().into())] }
}

fn program(shared: &Path) -> PathBuf {
    shared.join("pytest-worker")
}

fn coverage_folder(shared: &Path) -> PathBuf {
    shared.join("coverage")
}

/// Renames a complete folder into place, so no worker sees half of it.
fn unpack(shared: &Path) -> io::Result<()> {
    let target = program(shared);
    if target.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(shared)?;
    let draft = tempfile::tempdir_in(shared)?;
    fs::create_dir(draft.path().join("ci_run_pytest"))?;
    for (name, source) in SOURCES {
        fs::write(draft.path().join(name), source)?;
    }
    match fs::rename(draft.path(), &target) {
        Err(_) if target.is_dir() => Ok(()),
        renamed => renamed,
    }
}
