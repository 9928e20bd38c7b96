//! How `pipeline --executor slurm` asks for its jobs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::project::syntax::values::Time;

/// Settings for running on Slurm.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    /// Default: the cluster's.
    pub partition: Option<String>,
    /// Default: the user's.
    pub account: Option<String>,
    /// The limit for each job. Default: the partition's.
    pub time: Option<Time>,
    /// Further arguments for sbatch.
    pub args: Vec<String>,
    /// Added to those under `--high-priority`.
    pub high_priority_args: Vec<String>,
    /// Slurm's name for each stage's `gpu`; an empty one asks for any type. Default: that `gpu` in lower case.
    pub gpu_types: BTreeMap<String, String>,
    /// Goes in front of each job's command, as `[srun, --container-image=IMAGE]` does.
    pub wrapper: Vec<String>,
    /// How often the unfinished tests of a lost job are submitted again. Default: 2.
    pub resubmits: u32,
}

impl Default for Slurm {
    fn default() -> Self {
        let (partition, account, time, args, high_priority_args, gpu_types, wrapper) =
            Default::default();
        Self {
            partition,
            account,
            time,
            args,
            high_priority_args,
            gpu_types,
            wrapper,
            resubmits: 2,
        }
    }
}
