//! The flags that name an earlier run, which `repro`, `bisect` and `triage` share.

use crate::error::Result;
use crate::project::Project;
use crate::run::shared::observer::SharedRun;
use crate::run::shared::run_id::RunId;
use std::path::PathBuf;

use crate::host::gpu::Simulated;

#[derive(clap::Args)]
#[group(skip)]
pub struct EarlierRunFlags {
    /// The results of the earlier run: the folder of a run, a merge or one part, or `latest` for
    /// this project's last run
    #[arg(value_name = "DIR", required_unless_present = "run_id")]
    folder: Option<PathBuf>,
    /// Take the results of the shared run with this id from the store
    #[arg(long, value_name = "ID", conflicts_with = "folder")]
    run_id: Option<RunId>,
    /// The stage of the shared run [default: its only one]
    #[arg(long, value_name = "NAME", requires = "run_id")]
    stage: Option<String>,
    /// Pretend that the machine has these GPUs, such as B200:4 [default: as in the earlier run]
    #[arg(long, value_name = "NAME:COUNT")]
    pub simulate_gpus: Option<Simulated>,
}

impl EarlierRunFlags {
    /// The folder with the results, into which those of a shared run are first downloaded.
    pub fn folder(&self, project: &Project) -> Result<PathBuf> {
        let Some(run_id) = &self.run_id else {
            return Ok(self.folder.clone().unwrap_or_default());
        };
        SharedRun::open(Some(project), run_id, self.stage.as_slice())?.download_only_stage(project)
    }
}
