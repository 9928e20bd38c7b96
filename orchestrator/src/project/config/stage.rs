//! A stage or split that is looked up by name, with the facts, scopes and hardware that it implies.

use super::ranks::Ranks;
use super::suite::Suite;
use super::top_level::Config;
use crate::error::Diagnostic;
use crate::project::lists::facts::Facts;
use crate::project::syntax::nearest::choices;
use crate::project::syntax::template::names_in_braces;

pub use super::stage_config::{StageConfig, When};

/// One split of a configured stage, or all of its splits together.
#[derive(Clone, Debug)]
pub struct Stage {
    /// The name that was asked for: `B200-PyTorch-1` or `B200-PyTorch`.
    pub name: String,
    /// The name without a split's number, which is the stage's key in the project file.
    pub base: String,
    /// The split's number, counted from 1. `None` means all splits together.
    pub split: Option<u32>,
    pub config: StageConfig,
}

impl Stage {
    /// The name under which the stage's durations are kept: its kind of GPU, or else `cpu`.
    pub fn gpu_or_cpu(&self) -> &str {
        self.config.gpu.as_deref().unwrap_or("cpu")
    }

    /// The name by which a pipeline knows the stage. With one split, `NAME` is `NAME-1` there.
    pub fn name_in_pipelines(&self) -> String {
        if self.config.splits == 1 {
            return split_name(&self.base, 1);
        }
        self.name.clone()
    }

    /// Whether other splits have the rest of the stage's tests.
    pub fn is_one_of_several_splits(&self) -> bool {
        self.split.is_some() && self.config.splits > 1
    }

    fn new(base: &str, split: Option<u32>, config: &StageConfig) -> Self {
        let name = match split {
            Some(split) => split_name(base, split),
            None => base.to_owned(),
        };
        Self {
            name,
            base: base.to_owned(),
            split,
            config: config.clone(),
        }
    }

    /// The number of GPUs, with the default applied.
    pub fn gpus(&self) -> u32 {
        let names_hardware = self.config.gpu.is_some() || self.config.device.is_some();
        let default = if names_hardware {
            self.config.nodes.unwrap_or(1)
        } else {
            0
        };
        self.config.gpus.unwrap_or(default)
    }

    pub fn gpus_per_node(&self) -> u32 {
        self.gpus().div_ceil(self.nodes())
    }

    /// The kind of GPU that the stage asks for, for messages.
    pub fn gpu_kind(&self) -> String {
        match &self.config.device {
            Some(device) => device.to_string(),
            None => self.config.gpu.clone().unwrap_or("GPU".into()),
        }
    }

    pub fn is_multi_gpu(&self) -> bool {
        self.gpus() > 1
    }

    pub fn is_post_merge(&self) -> bool {
        self.config.when == When::PostMerge
    }

    /// The name up to its first `-`. In TensorRT-LLM's stage names, this is the hardware.
    pub fn first_word(&self) -> &str {
        self.base.split('-').next().unwrap_or(&self.base)
    }

    /// The number of machines that each part spans. TensorRT-LLM says that only in a stage's name,
    /// with a word like `2_Nodes`.
    pub fn nodes(&self) -> u32 {
        let in_name = || {
            let name = self.base.to_lowercase();
            name.split('-')
                .find_map(|word| word.strip_suffix("_nodes")?.parse().ok())
        };
        self.config.nodes.or_else(in_name).unwrap_or(1).max(1)
    }

    /// The command that goes in front of the suite's workers in this stage.
    pub fn wrapper_of<'s>(&'s self, suite: &'s Suite) -> &'s [String] {
        self.config.wrapper.as_ref().unwrap_or(&suite.wrapper)
    }

    /// How many copies of the suite's worker the wrapper starts in this stage, if that is declared.
    pub fn ranks_of(&self, suite: &Suite) -> Option<Ranks> {
        self.config.ranks.or(suite.ranks)
    }

    /// Whether `{test_list}` appears in what the suite's runner gets in this stage.
    pub fn gives_test_list_to(&self, suite_name: &str, suite: &Suite) -> bool {
        let args = suite.args.iter().chain(self.config.args_for(suite_name));
        let env_values = suite.env.values().chain(self.config.env.values());
        args.chain(env_values)
            .chain(self.wrapper_of(suite))
            .any(|text| names_in_braces(text).any(|name| name == "test_list"))
    }

    /// The facts that conditions test. The key `facts` overrides those that other keys declare.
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
        for (name, value) in &self.config.facts {
            facts.set(name, value.as_deref());
        }
        facts
    }

    /// Whether a device with this name is the hardware that the stage asks for.
    pub fn accepts_device(&self, device_name: &str) -> bool {
        if let Some(pattern) = &self.config.device {
            // `* B200*` means the word B200. The added space lets that pattern match a name that
            // does not start with a vendor, such as the name of a simulated device.
            return pattern.matches_ignoring_case(device_name)
                || pattern.matches_ignoring_case(&format!(" {device_name}"));
        }
        match &self.config.gpu {
            // Whole words are compared, so that B200 does not accept a GB200.
            Some(gpu) => words(gpu).all(|word| has_word(device_name, word)),
            None => true,
        }
    }

    /// The values of SCOPE for which a line that starts with `full:SCOPE/` applies to this stage.
    pub fn scopes(&self) -> Vec<String> {
        let mut scopes = vec![
            self.first_word().to_owned(),
            self.base.clone(),
            self.name.clone(),
        ];
        // With one split, `NAME` and `NAME-1` are the same stage.
        if self.config.splits == 1 {
            scopes.push(split_name(&self.base, 1));
        }
        if let Some(architecture) = self.facts().sm_scope() {
            scopes.push(architecture);
        }
        scopes
    }

    /// The scopes of all the stage's splits, for selecting entries. Every split must select the
    /// same entries before they are divided, or a test could end up in no split.
    pub fn scopes_of_all_splits(&self) -> Vec<String> {
        let mut scopes = self.scopes();
        for split in 1..=self.config.splits {
            scopes.push(split_name(&self.base, split));
        }
        scopes
    }
}

pub fn split_name(base: &str, split: u32) -> String {
    format!("{base}-{split}")
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

fn has_word(name: &str, wanted: &str) -> bool {
    words(name).any(|word| word.eq_ignore_ascii_case(wanted))
}

impl Config {
    /// Looks up a stage, such as `B200-PyTorch`, or one split, such as `B200-PyTorch-2`.
    pub fn stage(&self, name: &str) -> Result<Stage, Diagnostic> {
        if let Some(config) = self.stages.get(name) {
            return Ok(Stage::new(name, None, config));
        }
        if let Some((base, split)) = self.parse_split_name(name) {
            return Ok(Stage::new(base, Some(split), &self.stages[base]));
        }
        let splits = self.all_splits();
        let help = choices(name, splits.iter().map(|split| split.name.as_str()));
        Err(Diagnostic::new(format!("no stage is named `{name}`")).help(help))
    }

    /// The name without a split's number. A name that is not one of this project's splits is
    /// returned unchanged.
    pub fn base_name<'a>(&self, name: &'a str) -> &'a str {
        if self.stages.contains_key(name) {
            return name;
        }
        match self.parse_split_name(name) {
            Some((base, _)) => base,
            None => name,
        }
    }

    /// Every split of every stage, in the order of the project file.
    pub fn all_splits(&self) -> Vec<Stage> {
        let mut splits = Vec::new();
        for (base, config) in &self.stages {
            for split in 1..=config.splits {
                splits.push(Stage::new(base, Some(split), config));
            }
        }
        splits
    }

    /// Takes `NAME-2` apart into the stage's name and the split's number, if that split exists.
    pub fn parse_split_name<'a>(&self, name: &'a str) -> Option<(&'a str, u32)> {
        let (base, digits) = name.rsplit_once('-')?;
        let split: u32 = digits.parse().ok()?;
        // `01` and `+1` also parse as 1, but a split has only one name.
        let is_canonical = split.to_string() == digits;
        let exists = (1..=self.stages.get(base)?.splits).contains(&split);
        (is_canonical && exists).then_some((base, split))
    }
}
