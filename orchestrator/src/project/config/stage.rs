//! Stages: a context, the facts that choose its blocks, and the hardware it needs.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Severity};
use crate::error::Diagnostic;
use crate::project::lists::facts::Facts;
use crate::project::syntax::nearest::choices;
use crate::project::syntax::pattern::Pattern;

/// A context, the facts that choose its blocks, and the hardware it needs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StageConfig {
    /// A top-level key of a test list. Default: every test of every suite.
    pub context: Option<String>,
    /// The fact `gpu`. A device suits if this is a word of its name, in any case.
    pub gpu: Option<String>,
    /// A pattern for the names of the devices that suit, in place of the rule of `gpu`.
    pub device: Option<Pattern>,
    /// The fact `system_gpu_count`. Default: 1 with `gpu` or `device`, else 0.
    pub gpus: Option<u32>,
    /// The fact `stage`. Default: pre_merge.
    pub when: When,
    /// The fact `backend`.
    pub backend: Option<String>,
    /// Any other facts. Only declared facts choose blocks and waivers.
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    pub facts: IndexMap<String, Option<String>>,
    /// Added to the arguments of its pytest suites.
    pub args: Vec<String>,
    /// Added after those, each to the one pytest suite that it names.
    pub suite_args: BTreeMap<String, Vec<String>>,
    /// Variables for the tests.
    pub env: IndexMap<String, String>,
    /// What follows when tests ran and every one skipped. Default: fail on real GPUs, and warn elsewhere.
    pub all_skipped: Option<Severity>,
    /// Yields the stages NAME-1 to NAME-N.
    #[schemars(range(min = 1))]
    pub splits: u32,
    /// The shards of each split. `--parts` overrides it.
    #[schemars(range(min = 1))]
    pub parts: u32,
    /// A pipeline runs it only when it is named.
    pub on_demand: bool,
    /// Globs: a change under one of them adds this stage to a pipeline.
    pub paths: Vec<String>,
}

impl Default for StageConfig {
    fn default() -> Self {
        Self {
            context: None,
            gpu: None,
            device: None,
            gpus: None,
            when: When::PreMerge,
            backend: None,
            facts: IndexMap::new(),
            args: Vec::new(),
            suite_args: BTreeMap::new(),
            env: IndexMap::new(),
            all_skipped: None,
            splits: 1,
            parts: 1,
            on_demand: false,
            paths: Vec::new(),
        }
    }
}

impl StageConfig {
    pub fn args_for<'s>(&'s self, suite: &str) -> impl Iterator<Item = &'s String> + use<'s> {
        self.args
            .iter()
            .chain(self.suite_args.get(suite).into_iter().flatten())
    }

    /// What it gives to runners. Stages that differ in this may collect different tests.
    pub fn given(&self) -> impl Eq + std::hash::Hash + '_ {
        (&self.args, &self.suite_args, BTreeMap::from_iter(&self.env))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    PreMerge,
    PostMerge,
}

/// One split of a configured stage, or all its splits together.
#[derive(Clone, Debug)]
pub struct Stage {
    /// As asked for: `B200-PyTorch-1` or `B200-PyTorch`.
    pub name: String,
    /// The key in the project file.
    pub base: String,
    /// Counted from 1. `None` means all.
    pub split: Option<u32>,
    pub config: StageConfig,
}

impl Stage {
    fn new(base: &str, split: Option<u32>, config: &StageConfig) -> Self {
        let name = split.map_or_else(|| base.to_owned(), |split| format!("{base}-{split}"));
        Self {
            name,
            base: base.to_owned(),
            split,
            config: config.clone(),
        }
    }

    pub fn gpus(&self) -> u32 {
        self.config.gpus.unwrap_or(u32::from(
            self.config.gpu.is_some() || self.config.device.is_some(),
        ))
    }

    pub fn is_multi_gpu(&self) -> bool {
        self.gpus() > 1
    }

    /// TensorRT-LLM's names start with the hardware.
    pub fn first_word(&self) -> &str {
        self.base.split('-').next().unwrap_or(&self.base)
    }

    /// From a word such as `2_Nodes` in its name.
    pub fn nodes(&self) -> u32 {
        self.base
            .to_lowercase()
            .split('-')
            .find_map(|word| word.strip_suffix("_nodes")?.parse().ok())
            .unwrap_or(1)
    }

    /// A pass on one machine would say nothing of a stage that is meant for several.
    pub fn refuse_several_nodes(&self) -> Result<(), Diagnostic> {
        match self.nodes() {
            ..=1 => Ok(()),
            nodes => Err(Diagnostic::new(format!("stage {} spans {nodes} nodes, and a part runs on one", self.name))
                .help("run it with another tool; `on_demand: true` keeps it out of pipelines that do not name it")),
        }
    }

    pub fn facts(&self) -> Facts {
        let when = match self.config.when {
            When::PreMerge => "pre_merge",
            When::PostMerge => "post_merge",
        };
        let mut facts = Facts::default();
        facts.set("stage", Some(when));
        facts.set("gpu", self.config.gpu.as_deref());
        facts.set("system_gpu_count", Some(&self.gpus().to_string()));
        facts.set("backend", self.config.backend.as_deref());
        self.config
            .facts
            .iter()
            .for_each(|(name, value)| facts.set(name, value.as_deref()));
        facts
    }

    /// Whether a device of this name is the hardware that the stage asks for. B200 is not GB200.
    pub fn suits(&self, device_name: &str) -> bool {
        match (&self.config.device, &self.config.gpu) {
            // `* B200*` means the word B200, also in a name with no maker before it, as a simulated one is.
            (Some(pattern), _) => [device_name, &format!(" {device_name}")]
                .iter()
                .any(|name| pattern.matches_in_any_case(name)),
            (None, Some(gpu)) => {
                words(gpu).all(|word| words(device_name).any(|own| own.eq_ignore_ascii_case(word)))
            }
            (None, None) => true,
        }
    }

    /// What `full:SCOPE/` may say to mean this stage.
    pub fn scopes(&self) -> Vec<String> {
        let mut scopes = vec![
            self.first_word().to_owned(),
            self.base.clone(),
            self.name.clone(),
        ];
        // With one split, the bare name and `-1` are the same stage.
        scopes.extend((self.config.splits == 1).then(|| format!("{}-1", self.base)));
        scopes.extend(self.facts().sm_scope());
        scopes
    }

    /// The scopes of all its splits. Splits must agree on the entries that they divide, or a test could be in none.
    pub fn scopes_of_all_splits(&self) -> Vec<String> {
        let mut scopes = self.scopes();
        scopes.extend((1..=self.config.splits).map(|split| format!("{}-{split}", self.base)));
        scopes
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

impl Config {
    pub fn stage(&self, name: &str) -> Result<Stage, Diagnostic> {
        if let Some(config) = self.stages.get(name) {
            return Ok(Stage::new(name, None, config));
        }
        if let Some((base, split)) = self.split_named(name) {
            return Ok(Stage::new(base, Some(split), &self.stages[base]));
        }
        let stages = self.split_stages();
        let help = choices(name, stages.iter().map(|stage| stage.name.as_str()));
        Err(Diagnostic::new(format!("no stage is named `{name}`")).help(help))
    }

    /// Without the number of a split. A name that this project lacks stays whole.
    pub fn base_name<'a>(&self, name: &'a str) -> &'a str {
        self.split_named(name)
            .filter(|_| !self.stages.contains_key(name))
            .map_or(name, |(base, _)| base)
    }

    /// Every split of every stage, in the file's order.
    pub fn split_stages(&self) -> Vec<Stage> {
        self.stages
            .iter()
            .flat_map(|(base, config)| {
                (1..=config.splits).map(move |split| Stage::new(base, Some(split), config))
            })
            .collect()
    }

    pub fn split_named<'a>(&self, name: &'a str) -> Option<(&'a str, u32)> {
        let (base, digits) = name.rsplit_once('-')?;
        let split = digits
            .parse()
            .ok()
            .filter(|split: &u32| split.to_string() == digits)?;
        (1..=self.stages.get(base)?.splits)
            .contains(&split)
            .then_some((base, split))
    }
}
