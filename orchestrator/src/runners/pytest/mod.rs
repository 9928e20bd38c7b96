//! Starts the project's own pytest with the plugin in `worker/`, which is embedded so that users install nothing.

pub mod discovery;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::protocol::Filter;
use super::runner::{Launch, Runner};
use crate::error::{OrMachine, Result};
use crate::project::Project;

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("worker/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] = embedded![
    "__main__.py",
    "ci_run_pytest/__init__.py",
    "ci_run_pytest/benchmarks.py",
    "ci_run_pytest/capture.py",
    "ci_run_pytest/channel.py",
    "ci_run_pytest/collection.py",
    "ci_run_pytest/conftests.py",
    "ci_run_pytest/console.py",
    "ci_run_pytest/controller.py",
    "ci_run_pytest/cov.py",
    "ci_run_pytest/file_guard.py",
    "ci_run_pytest/filters.py",
    "ci_run_pytest/garbage.py",
    "ci_run_pytest/hooks.py",
    "ci_run_pytest/joining.py",
    "ci_run_pytest/logs.py",
    "ci_run_pytest/masking.py",
    "ci_run_pytest/metrics.py",
    "ci_run_pytest/options.py",
    "ci_run_pytest/outcome.py",
    "ci_run_pytest/plain_data.py",
    "ci_run_pytest/properties.py",
    "ci_run_pytest/replay.py",
    "ci_run_pytest/results.py",
    "ci_run_pytest/selection.py",
    "ci_run_pytest/startup.py",
    "ci_run_pytest/tallies.py",
    "ci_run_pytest/teardown.py",
    "ci_run_pytest/ties.py",
    "ci_run_pytest/timing.py",
    "ci_run_pytest/worker.py",
    "ci_run_pytest/xdist_stand_in.py",
];

pub struct Pytest;

impl Runner for Pytest {
    fn name(&self) -> &'static str {
        "pytest"
    }

    fn command(&self, launch: &Launch) -> Result<Vec<OsString>> {
        unpack(launch.shared)
            .or_machine(|| format!("write the pytest plugin to {}", launch.shared.display()))?;
        let mut rootdir = OsString::from("--rootdir=");
        rootdir.push(launch.root);
        let mut argv: Vec<_> = launch.wrapper.iter().map(OsString::from).collect();
        // -u also unbuffers C's streams, so what an extension prints is kept with the test that called it.
        argv.extend([
            launch.python.into(),
            "-u".into(),
            program(launch.shared).into(),
        ]);
        argv.extend(launch.args.iter().map(OsString::from));
        argv.push(rootdir);
        argv.extend(launch.pdb.then(|| "--pdb".into()));
        Ok(argv)
    }

    fn has_sessions(&self) -> bool {
        true
    }

    fn takes_stage_args(&self) -> bool {
        true
    }

    fn understands(&self, filter: &Filter) -> bool {
        matches!(filter, Filter::Keyword(_) | Filter::Marker(_))
    }

    fn find_test_files(&self, project: &Project, suite: &str, folder: Option<&str>) -> Vec<String> {
        discovery::test_files(project, suite, folder)
    }
}

fn program(shared: &Path) -> PathBuf {
    shared.join("pytest-worker")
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
