//! pytest suites. The worker is the project's own pytest, started with our plugin.
//!
//! The plugin is the Python program in `worker/`. Start reading it at `ci_run_pytest/main.py`.

mod discovery;

use std::ffi::OsString;

use super::embedded::{self, EmbeddedFile, embed};
use super::protocol::Filter;
use super::runner::{Launch, Runner};
use crate::error::{OrMachineFault, Result};
use crate::project::Project;

/// Every file of the plugin. A new file must be listed here.
const WORKER_FILES: &[EmbeddedFile] = embed!(
    "worker",
    [
        "__main__.py",
        "ci_run_pytest/__init__.py",
        "ci_run_pytest/base/__init__.py",
        "ci_run_pytest/base/channel.py",
        "ci_run_pytest/base/descriptors.py",
        "ci_run_pytest/base/gc_tuning.py",
        "ci_run_pytest/base/masking.py",
        "ci_run_pytest/base/plain_data.py",
        "ci_run_pytest/base/recorder.py",
        "ci_run_pytest/compat/__init__.py",
        "ci_run_pytest/compat/benchmark.py",
        "ci_run_pytest/compat/coverage.py",
        "ci_run_pytest/compat/inline_snapshot.py",
        "ci_run_pytest/compat/report_consumers.py",
        "ci_run_pytest/compat/rerunfailures.py",
        "ci_run_pytest/compat/ties.py",
        "ci_run_pytest/compat/worker_only.py",
        "ci_run_pytest/compat/xdist_stand_in.py",
        "ci_run_pytest/controller/__init__.py",
        "ci_run_pytest/controller/detached_hooks.py",
        "ci_run_pytest/controller/plugin.py",
        "ci_run_pytest/controller/replay.py",
        "ci_run_pytest/controller/session_failures.py",
        "ci_run_pytest/controller/variable_merge.py",
        "ci_run_pytest/controller/worker_registry.py",
        "ci_run_pytest/main.py",
        "ci_run_pytest/session/__init__.py",
        "ci_run_pytest/session/capture.py",
        "ci_run_pytest/session/conftest_variables.py",
        "ci_run_pytest/session/console.py",
        "ci_run_pytest/session/file_guard.py",
        "ci_run_pytest/session/hooks.py",
        "ci_run_pytest/session/imports.py",
        "ci_run_pytest/session/options.py",
        "ci_run_pytest/session/project_hooks.py",
        "ci_run_pytest/session/reasons.py",
        "ci_run_pytest/session/results_file.py",
        "ci_run_pytest/session/usage_errors.py",
        "ci_run_pytest/worker/__init__.py",
        "ci_run_pytest/worker/collection.py",
        "ci_run_pytest/worker/controller_link.py",
        "ci_run_pytest/worker/filters.py",
        "ci_run_pytest/worker/fixture_timer.py",
        "ci_run_pytest/worker/junit_properties.py",
        "ci_run_pytest/worker/log_limit.py",
        "ci_run_pytest/worker/metrics.py",
        "ci_run_pytest/worker/outcome.py",
        "ci_run_pytest/worker/recorded_scopes.py",
        "ci_run_pytest/worker/run_loop.py",
        "ci_run_pytest/worker/selection.py",
        "ci_run_pytest/worker/session_end.py",
        "ci_run_pytest/worker/shared_teardown.py",
        "ci_run_pytest/worker/startup.py",
    ]
);

/// The runner of pytest suites.
pub struct Pytest;

impl Runner for Pytest {
    fn name(&self) -> &'static str {
        "pytest"
    }

    fn command(&self, launch: &Launch) -> Result<Vec<OsString>> {
        let shared_folder = launch.shared_folder;
        let program = shared_folder.join("pytest-worker");
        embedded::unpack_once(WORKER_FILES, &program).or_machine_fault(|| {
            format!("write the pytest plugin to {}", shared_folder.display())
        })?;
        let mut rootdir = OsString::from("--rootdir=");
        rootdir.push(launch.root);

        let mut argv: Vec<_> = launch.wrapper.iter().map(OsString::from).collect();
        argv.push(launch.python.into());
        // `-u` also unbuffers C's streams, so the output of an extension module stays with the
        // test that called it.
        argv.push("-u".into());
        argv.push(program.into());
        argv.extend(launch.args.iter().map(OsString::from));
        argv.push(rootdir);
        if launch.pdb {
            argv.push("--pdb".into());
        }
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
