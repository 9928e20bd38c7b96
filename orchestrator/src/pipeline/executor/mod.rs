//! Carries a pipeline out. Every job is `ci-run run --plan`; an executor only starts, watches and ends it.

mod console;
pub mod drive;
mod fold;
pub mod folder;
mod local;
pub mod passes;
pub mod planning;
pub mod resume;
mod slurm;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::rules::jobs::End;
use crate::error::Result;
use crate::project::config::Config;
use crate::project::config::stage::Stage;
use crate::results::pipeline::{Kind, Pipeline};

pub use console::Console;
pub use slurm::interactive;

/// One job, ready to start.
pub struct Order {
    pub number: usize,
    pub stage: Stage,
    pub gpus: u32,
    pub estimate_s: f64,
    /// With absolute paths.
    pub argv: Vec<OsString>,
    pub log: PathBuf,
}

trait Executor {
    /// Returns its own id for the job.
    fn submit(&mut self, order: &Order) -> Result<String>;
    /// Those of these jobs, each with its log, that are over. An earlier process may have submitted them.
    fn ended(&mut self, jobs: &BTreeMap<usize, PathBuf>) -> Result<Vec<(usize, End)>>;
    /// What has come to hold jobs up since the last call.
    fn news(&mut self) -> Vec<(usize, String)> {
        Vec::new()
    }
    fn cancel(&mut self, jobs: &[usize]) -> Result<()>;
    /// How long to wait before asking again, after so long with no change.
    fn pause(&self, quiet_for: Duration) -> Duration;
    /// How often the unfinished tests of a lost job are submitted again.
    fn resubmits(&self) -> u32;
}

fn executor<'c>(config: &'c Config, pipeline: &Pipeline) -> Box<dyn Executor + 'c> {
    match pipeline.setting.executor {
        Kind::Local => Box::new(local::Local::new(&pipeline.setting.seed)),
        Kind::Slurm => Box::new(slurm::Slurm::new(&config.slurm, pipeline)),
    }
}
