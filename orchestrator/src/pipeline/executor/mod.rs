//! Executors, which start, watch and cancel a pipeline's jobs: on this machine, or on Slurm.
//!
//! An executor knows nothing about tests or results. Start with the trait in `interface.rs`.

mod interface;
mod local;
mod slurm;
mod slurm_resources;

use crate::project::config::Config;
use crate::results::pipeline::{ExecutorKind, Pipeline};

pub use interface::{EndedJobs, Executor, JobLogs, JobSpec};
pub use slurm_resources::srun_command;

/// The executor that the pipeline's settings name.
pub fn for_pipeline<'c>(config: &'c Config, pipeline: &Pipeline) -> Box<dyn Executor + 'c> {
    match pipeline.settings.executor {
        ExecutorKind::Local => Box::new(local::LocalExecutor::new(&pipeline.settings)),
        ExecutorKind::Slurm => Box::new(slurm::SlurmExecutor::new(config, pipeline)),
    }
}
