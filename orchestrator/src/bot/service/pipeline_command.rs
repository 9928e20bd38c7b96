//! Prepares a run's checkout, and the `ci-run pipeline` command that runs in it.
//!
//! The command executes the pull request's code. It therefore runs behind the policy's wrapper, and
//! without the bot's secrets.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::cleanup::remove_shared_folder;
use super::context::Service;
use crate::bot::rules::task::{ApprovedRun, Task};
use crate::bot::secrets::environment_without_secrets;
use crate::bot::state_folder::{PRIVATE_MODE, share_with_group, share_with_sticky_bit};
use crate::error::{OrMachineFault, Result};
use crate::host::binary;
use crate::host::process::tree::TreeSpec;
use crate::results::store;

/// Checks out the approved commit, and returns the command to start. The caller sets its streams.
pub fn prepare(service: &Service, task: &Task, run: &ApprovedRun) -> Result<TreeSpec> {
    let project_root = create_run_folder(service, task, run)?;
    let argv = command_line(service, task, run, &project_root)?;
    let mut spec = TreeSpec::new(argv, project_root);
    spec.base_env = Some(environment_without_secrets());
    Ok(spec)
}

/// Creates the run's folder with a fresh checkout, and returns the project's root.
fn create_run_folder(service: &Service, task: &Task, run: &ApprovedRun) -> Result<PathBuf> {
    let run_folder = service.folder.run(task);
    let pr_folder = service.folder.pull_request(task.request.pr);
    let creating = || format!("create {}", run_folder.display());

    // An earlier start of this run may have left files, which git must not trust.
    remove_shared_folder(&run_folder, &run.wrapper);
    fs::create_dir_all(&pr_folder).or_machine_fault(creating)?;
    share_with_sticky_bit(&pr_folder)?;

    // The folder is private while git works in it as the bot's user. Otherwise another run's code
    // could add a git hook, which would run outside the wrapper. Creating the folder fails if it
    // exists, so nobody else can have prepared it either.
    DirBuilder::new()
        .mode(PRIVATE_MODE)
        .create(&run_folder)
        .or_machine_fault(creating)?;
    let checkout = service.folder.run_checkout(task);
    let project_root =
        service
            .repository
            .check_out(&run.commit, run.triage_base.as_deref(), &checkout)?;
    share_with_group(&run_folder)?;
    Ok(project_root)
}

/// Returns `WRAPPER... env VARIABLES... ci-run pipeline ARGUMENTS...`.
fn command_line(
    service: &Service,
    task: &Task,
    run: &ApprovedRun,
    project_root: &Path,
) -> Result<Vec<OsString>> {
    let run_folder = service.folder.run(task);
    let mut argv: Vec<_> = run.wrapper.iter().map(OsString::from).collect();

    // The variables go through `env`, since a wrapper such as sudo drops the environment.
    argv.push("env".into());
    // The user's own checkout, in `ci-run bot comment`, keeps its usual state and git settings.
    let is_bot_checkout = project_root.starts_with(&run_folder);
    if is_bot_checkout {
        let state = service.folder.pipeline_state(task.request.pr);
        argv.push(format!("CI_RUN_STATE_DIR={}", state.display()).into());
        // git refuses to work in a checkout that belongs to another user, unless it is marked safe.
        argv.push("GIT_CONFIG_COUNT=1".into());
        argv.push("GIT_CONFIG_KEY_0=safe.directory".into());
        argv.push(format!("GIT_CONFIG_VALUE_0={}", project_root.display()).into());
    }

    argv.push(binary::for_others(&run_folder)?.into());
    argv.push("pipeline".into());
    argv.push("--lifeline".into());
    argv.push("-C".into());
    argv.push(project_root.into());
    argv.push("--out".into());
    argv.push(service.folder.run_results(task).into());
    let pull_request = is_bot_checkout.then_some(task.request.pr);
    argv.extend(store::arguments_for_bot_run(pull_request)?);
    if let Some(earlier_id) = run.repeats_failures_of {
        let earlier = service.queue.transaction(|queue| queue.task(earlier_id))?;
        argv.push("--failed".into());
        argv.push(service.folder.run_results(&earlier).into());
    }
    if let Some(base) = &run.triage_base {
        argv.push(format!("--triage-base={base}").into());
    }
    argv.extend(run.args.iter().map(OsString::from));
    Ok(argv)
}
