//! Derives a stage's settings from its name, as TensorRT-LLM's pipeline does.
//!
//! A name consists of words between hyphens, as in `DGX_B200-4_GPUs-PyTorch-Post-Merge`. The first
//! word is the hardware.

use super::hardware::{compute_capability, device_pattern};
use crate::project::config::stage::{StageConfig, When};
use crate::project::syntax::pattern::Pattern;

/// A fact whose value is given by a word in the stage's name.
pub struct FactInName {
    pub fact: &'static str,
    /// Each word, and the value that it stands for. If a name has several, the first here wins.
    value_by_word: &'static [(&'static str, &'static str)],
    /// The value when the name has none of the words.
    default: Option<&'static str>,
}

pub const BACKEND: FactInName = FactInName {
    fact: "backend",
    value_by_word: &[
        ("PyTorch", "pytorch"),
        ("TensorRT", "tensorrt"),
        ("CPP", "cpp"),
        ("Triton", "triton"),
        ("FMHA", "fmha"),
        ("AutoDeploy", "autodeploy"),
        ("Verl", "verl"),
        ("Generic", "generic"),
    ],
    default: None,
};

pub const AUTO_TRIGGER: FactInName = FactInName {
    fact: "auto_trigger",
    value_by_word: &[("DeepSeek", "deepseek"), ("GptOss", "gpt_oss")],
    default: Some("others"),
};

pub const ORCHESTRATOR: FactInName = FactInName {
    fact: "orchestrator",
    value_by_word: &[("Ray", "ray")],
    default: Some("mpi"),
};

impl FactInName {
    fn value_in(&self, stage_name: &str) -> Option<String> {
        let named_value = self
            .value_by_word
            .iter()
            .find(|(word, _)| has_word(stage_name, word))
            .map(|(_, value)| *value);
        named_value.or(self.default).map(str::to_owned)
    }

    /// The word that stands for this value in a name.
    pub fn word_for(&self, wanted_value: &str) -> Option<&'static str> {
        self.value_by_word
            .iter()
            .find(|(_, value)| *value == wanted_value)
            .map(|(word, _)| *word)
    }
}

/// The settings of the stage with this name. `default_gpus` applies if the name gives no number.
pub fn config_from_name(name: &str, context: &str, default_gpus: u32) -> StageConfig {
    let mut config = StageConfig {
        context: Some(context.into()),
        backend: BACKEND.value_in(name),
        on_demand: has_word(name, "OnDemand"),
        ..StageConfig::default()
    };
    if name.contains("Post-Merge") {
        config.when = When::PostMerge;
    }
    for fact_in_name in [AUTO_TRIGGER, ORCHESTRATOR] {
        config
            .facts
            .insert(fact_in_name.fact.into(), fact_in_name.value_in(name));
    }
    if has_word(name, "Ray") {
        config.args.push("--run-ray".into());
    }

    let hardware = name.split('-').next().unwrap_or(name);
    if hardware == "CPU" {
        set_unit_test_markers(&mut config, "cpu_only");
        return config;
    }
    if name.contains("SanityCheck") {
        set_unit_test_markers(&mut config, "");
    }
    config.gpus = Some(count_in_name(name, "_GPUs").unwrap_or(default_gpus));
    config.gpu = Some(hardware.into());
    config.device = device_pattern(hardware).map(Pattern::new);
    if let Some(capability) = compute_capability(hardware) {
        config
            .facts
            .insert("compute_capability".into(), Some(capability.into()));
    }
    config
}

/// Overrides the `-m "not cpu_only"` of the unit tests' suite. An empty expression selects all.
fn set_unit_test_markers(config: &mut StageConfig, expression: &str) {
    let args = vec!["-m".into(), expression.into()];
    config.suite_args.insert("unittest".into(), args);
}

/// Whether the name has this word after the hardware.
fn has_word(name: &str, wanted: &str) -> bool {
    name.split('-').skip(1).any(|word| word == wanted)
}

/// Returns 4 for a name with the word `4_GPUs`, if `suffix` is `_GPUs`.
pub fn count_in_name(name: &str, suffix: &str) -> Option<u32> {
    name.split('-')
        .find_map(|word| word.strip_suffix(suffix)?.parse().ok())
}
