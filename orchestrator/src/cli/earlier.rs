//! The flags that name an earlier run, which `repro` and `bisect` share.

use std::path::PathBuf;

use crate::host::gpu::Simulated;

#[derive(clap::Args)]
#[group(skip)]
pub struct EarlierRunFlags {
    /// The results of the earlier run: the folder of a run, a merge or one part, or `latest` for
    /// this project's last run
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Pretend that the machine has these GPUs, such as B200:4 [default: as in the earlier run]
    #[arg(long, value_name = "NAME:COUNT")]
    pub simulate_gpus: Option<Simulated>,
}
