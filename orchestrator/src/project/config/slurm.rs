//! The `slurm` section: how `pipeline --executor slurm` submits its jobs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::project::syntax::values::Time;

/// Settings for running a pipeline's jobs on Slurm.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    /// The partition to submit to. Default: the cluster's default partition.
    pub partition: Option<String>,
    /// The account to charge. Default: the user's default account.
    pub account: Option<String>,
    /// The time limit for each job. Default: the partition's limit.
    pub time: Option<Time>,
    /// More arguments for `sbatch`.
    pub args: Vec<String>,
    /// Arguments for `sbatch` that `--high-priority` adds to `args`.
    pub high_priority_args: Vec<String>,
    /// Maps a stage's `gpu` to Slurm's name for that GPU type. An empty name asks for any type.
    /// Default: the stage's `gpu` in lower case.
    pub gpu_types: BTreeMap<String, String>,
    /// A command to put in front of each job's command, such as `[srun, --container-image=IMAGE]`.
    pub wrapper: Vec<String>,
    /// How many times the unfinished tests of a lost job are submitted again. Default: 2.
    pub resubmits: u32,
}

impl Default for Slurm {
    fn default() -> Self {
        Self {
            partition: None,
            account: None,
            time: None,
            args: Vec::new(),
            high_priority_args: Vec::new(),
            gpu_types: BTreeMap::new(),
            wrapper: Vec::new(),
            resubmits: 2,
        }
    }
}
