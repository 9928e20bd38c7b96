//! `pipeline --debug`: a shell with the GPUs, servers and environment variables of one stage.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::executor::srun_command;
use super::request::Request;
use super::rules::choose::PipelineChoice;
use crate::error::{Error, OrMachineFault, Result};
use crate::host::process::tree::Exit;
use crate::host::{binary, streams};
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::results::folder;
use crate::results::journal::record::Settings;
use crate::results::pipeline::ExecutorKind;
use crate::results::store;
use crate::run::session::stage_session::{self, Session};

/// Opens the shell and waits for it to exit. On Slurm, `srun` replaces this process instead.
pub fn open(project: &Project, request: &Request, choice: &PipelineChoice) -> Result<Exit> {
    let first_split = first_split_of_only_stage(choice)?;
    if request.executor == ExecutorKind::Slurm {
        return exec_on_slurm_node(project, request, first_split);
    }

    let stage = if choice.stages.len() > 1 {
        project.stage(Some(&first_split.base))?
    } else {
        first_split.clone()
    };
    let settings = Settings {
        seed: stage_session::python_hash_seed(),
        simulate_gpus: request.simulate_gpus.clone(),
        ..Settings::default()
    };
    let session = Session::new(project, stage, settings)?;
    let claim = folder::claim_output(project, request.out.as_deref())?;
    claim.commit_unless_refused(session.shell(&claim.path))
}

/// Several splits of one stage count as one stage, since they have the same environment.
fn first_split_of_only_stage(choice: &PipelineChoice) -> Result<&Stage> {
    if let [first, others @ ..] = &choice.stages[..]
        && others
            .iter()
            .all(|other| other.stage.base == first.stage.base)
    {
        return Ok(&first.stage);
    }
    Err(Error::input(
        "--debug needs exactly one stage in --stage-list",
    ))
}

/// Runs `ci-run pipeline --debug` on a node that has the stage's GPUs. Returns only on failure.
fn exec_on_slurm_node(project: &Project, request: &Request, stage: &Stage) -> Result<Exit> {
    let srun = srun_command(&project.config, stage, request.flags.high_priority);
    let mut command = Command::new(&srun[0]);
    command.args(&srun[1..]);
    command.arg(binary::for_others(&project.state_dir()?)?);
    command.args(["pipeline", "--debug", "--stage-list", &stage.name]);
    command.args(store::arguments_for_jobs(project)?);
    if let Some(out) = &request.out {
        command.arg("--out").arg(out);
    }
    if let Some(gpus) = &request.simulate_gpus {
        command.arg(format!("--simulate-gpus={gpus}"));
    }
    tracing::debug!(args = ?command.get_args().collect::<Vec<_>>(), "running srun");
    streams::flush_stderr();
    Err(command.exec()).or_machine_fault(|| format!("run {}", srun[0]))
}
