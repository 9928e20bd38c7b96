//! The keys of one stage, as they are written in the `stages` section.

use super::ranks::Ranks;
use std::collections::BTreeMap;
use std::hash::Hash;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::parts::StageParts;
use super::retries::Retries;
use super::severity::Severity;
use crate::project::syntax::pattern::Pattern;
use crate::project::syntax::values::Time;

/// A selection of tests, with the hardware that they need. The stage takes its tests from one list,
/// and its facts decide which blocks of that list apply.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StageConfig {
    /// The list from which the stage takes its tests, named by its top-level key, such as
    /// `l0_b200`. Default: every test of every suite.
    pub context: Option<String>,
    /// The kind of GPU, and the fact `gpu`. A device is accepted if its name has each word of this,
    /// ignoring case.
    pub gpu: Option<String>,
    /// A pattern for the names of acceptable devices, ignoring case. If set, this decides which
    /// devices are accepted, in place of `gpu`.
    pub device: Option<Pattern>,
    /// The number of GPUs, and the fact `system_gpu_count`. Default: 1 for each node if `gpu` or
    /// `device` is set, and otherwise 0.
    pub gpus: Option<u32>,
    /// The number of Slurm nodes that each part spans. `gpus` is then the total over all of them.
    /// Default: N if the stage's name has a word like `N_Nodes`, and otherwise 1.
    #[schemars(range(min = 1))]
    pub nodes: Option<u32>,
    /// Replaces the `wrapper` of every suite.
    pub wrapper: Option<Vec<String>>,
    /// Replaces the `ranks` of every suite.
    pub ranks: Option<Ranks>,
    /// Whether the stage runs before or after a merge, and the fact `stage`. Default: pre_merge.
    pub when: When,
    /// The fact `backend`, such as `pytorch`, which the conditions in lists can test.
    pub backend: Option<String>,
    /// Any other facts. Only declared facts choose blocks and waivers.
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    pub facts: IndexMap<String, Option<String>>,
    /// Arguments to add to those of every pytest suite.
    pub args: Vec<String>,
    /// More arguments for single pytest suites, by the suite's name. They come after `args`.
    pub suite_args: BTreeMap<String, Vec<String>>,
    /// Environment variables for the tests.
    pub env: IndexMap<String, String>,
    /// Commands to run in the project root before collection, after the suites' own `setup`.
    pub setup: Vec<Vec<String>>,
    /// Replaces the project's `timeout`. `--timeout` overrides this.
    pub timeout: Option<Time>,
    /// Replaces the project's `global_timeout`: the time limit for a whole run of this stage.
    pub global_timeout: Option<Time>,
    /// Replaces the project's `retries`, as far as its keys are given. `--retries` overrides this.
    pub retries: Option<Retries>,
    /// What to do when tests ran and every one of them skipped. Default: fail on real GPUs, and
    /// warn elsewhere.
    pub all_skipped: Option<Severity>,
    /// The number of CI jobs into which the stage is divided. They are named NAME-1 to NAME-N.
    #[schemars(range(min = 1))]
    pub splits: u32,
    /// The number of parts, which run side by side, in each split. `auto` takes the fewest parts
    /// that meet `target`. `--parts` overrides this. Default: 1.
    pub parts: StageParts,
    /// With `parts: auto`, the longest time that a part should be estimated to take.
    pub target: Option<Time>,
    /// If true, a pipeline runs this stage only when it is asked for by name.
    pub on_demand: bool,
    /// Globs for files. A change to a matching file adds this stage to a pipeline. A glob that
    /// starts with `!` excludes files from the globs before it.
    pub paths: Vec<String>,
    /// If true, a pipeline with a base needs this stage only for a change under its `paths` or the
    /// project's `shared_paths`, or to the project file, the waivers or the stage's list.
    pub only_if_changed: bool,
    /// If true, a pipeline runs and reports this stage, but does not fail or stop because of it.
    pub allow_failure: bool,
}

impl Default for StageConfig {
    fn default() -> Self {
        Self {
            context: None,
            gpu: None,
            device: None,
            gpus: None,
            nodes: None,
            wrapper: None,
            ranks: None,
            when: When::PreMerge,
            backend: None,
            facts: IndexMap::new(),
            args: Vec::new(),
            suite_args: BTreeMap::new(),
            env: IndexMap::new(),
            setup: Vec::new(),
            timeout: None,
            global_timeout: None,
            retries: None,
            all_skipped: None,
            splits: 1,
            parts: StageParts::Exactly(1),
            target: None,
            on_demand: false,
            paths: Vec::new(),
            only_if_changed: false,
            allow_failure: false,
        }
    }
}

impl StageConfig {
    /// The arguments that the stage adds to those of one pytest suite.
    pub fn args_for<'s>(&'s self, suite: &str) -> impl Iterator<Item = &'s String> + use<'s> {
        let suite_args = self.suite_args.get(suite).into_iter().flatten();
        self.args.iter().chain(suite_args)
    }

    /// The set-up, arguments and environment variables that the stage gives to runners, as a key
    /// for comparing stages. Two stages whose keys differ may collect different tests.
    pub fn runner_inputs(&self) -> impl Eq + Hash + '_ {
        RunnerInputs {
            setup: &self.setup,
            args: &self.args,
            suite_args: &self.suite_args,
            env: self.env.iter().collect(),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct RunnerInputs<'s> {
    setup: &'s [Vec<String>],
    args: &'s [String],
    suite_args: &'s BTreeMap<String, Vec<String>>,
    /// Sorted, so that the order in the project file makes no difference.
    env: BTreeMap<&'s String, &'s String>,
}

/// Whether a stage runs before or after a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    PreMerge,
    PostMerge,
}
