//! The flags that name an earlier run, which `repro` and `bisect` share.

use std::path::PathBuf;

use crate::host::gpu::Simulated;

#[derive(clap::Args)]
#[group(skip)]
pub struct Source {
    /// The folder of a run or of a merge, or `latest`
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Pretend that the machine has these GPUs, such as B200:4 [default: as in that run]
    #[arg(long, value_name = "NAME:COUNT")]
    pub simulate_gpus: Option<Simulated>,
}
