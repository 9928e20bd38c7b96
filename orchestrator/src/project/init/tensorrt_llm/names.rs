//! What TensorRT-LLM's pipeline reads from a stage's name.

use crate::project::config::stage::{StageConfig, When};
use crate::project::syntax::pattern::Pattern;

/// A word between dashes, and the fact's value. The first that a name holds wins.
type Words = &'static [(&'static str, &'static str)];

pub const BACKENDS: Words = &[
    ("PyTorch", "pytorch"),
    ("TensorRT", "tensorrt"),
    ("CPP", "cpp"),
    ("Triton", "triton"),
    ("FMHA", "fmha"),
    ("AutoDeploy", "autodeploy"),
    ("Verl", "verl"),
    ("Generic", "generic"),
];
/// Facts that every stage has, each with its value when the name holds none of its words.
pub const ALWAYS: [(&str, Words, &str); 2] = [
    (
        "auto_trigger",
        &[("DeepSeek", "deepseek"), ("GptOss", "gpt_oss")],
        "others",
    ),
    ("orchestrator", &[("Ray", "ray")], "mpi"),
];

/// Upstream probes the compute capability, which `full:smNN/` waivers need. A plan may not, so it is looked up.
const CAPABILITIES: [(&str, &[&str]); 8] = [
    ("8.0", &["A30", "A100", "A100X"]),
    ("8.6", &["A10", "A40"]),
    ("8.9", &["L4", "L20", "L40", "L40S"]),
    ("9.0", &["H20", "H100", "H200", "GH200"]),
    ("10.0", &["B100", "B200", "GB200"]),
    ("10.3", &["B300", "GB300"]),
    ("12.0", &["RTX5080", "RTX5090", "RTXPro6000", "RTXPro6000D"]),
    ("12.1", &["GB10"]),
];
/// These come only with an Arm CPU.
const GRACE: [&str; 4] = ["GH200", "GB200", "GB300", "GB10"];

pub fn stage(name: &str, context: &str, gpus: u32) -> StageConfig {
    let words: Vec<_> = name.split('-').collect();
    let has = |word: &str| words[1..].contains(&word);
    let value = |table: Words| {
        table
            .iter()
            .find(|(word, _)| has(word))
            .map(|(_, value)| *value)
    };
    let mut config = StageConfig {
        context: Some(context.into()),
        when: if name.contains("Post-Merge") {
            When::PostMerge
        } else {
            When::PreMerge
        },
        backend: value(BACKENDS).map(Into::into),
        facts: ALWAYS
            .map(|(fact, table, other)| (fact.into(), Some(value(table).unwrap_or(other).into())))
            .into(),
        args: Vec::from_iter(has("Ray").then(|| "--run-ray".into())),
        on_demand: has("OnDemand"),
        ..StageConfig::default()
    };
    let mut mark = |expression: &str| {
        config
            .suite_args
            .insert("unittest".into(), vec!["-m".into(), expression.into()])
    };
    if words[0] == "CPU" {
        mark("cpu_only");
        return config;
    } else if name.contains("SanityCheck") {
        mark("");
    }
    config.gpus = Some(count(name, "_GPUs").unwrap_or(gpus));
    config.gpu = Some(words[0].into());
    config.device = device(words[0]).map(Pattern::new);
    config.facts.extend(
        capability(words[0]).map(|known| ("compute_capability".into(), Some(known.into()))),
    );
    config
}

/// The N of a word such as `N_GPUs`.
pub fn count(name: &str, unit: &str) -> Option<u32> {
    name.split('-')
        .find_map(|word| word.strip_suffix(unit)?.parse().ok())
}

pub fn cpu(name: &str, context: &str) -> &'static str {
    let both = format!("{name}-{context}").to_lowercase();
    let says_arm = both
        .split(['-', '_'])
        .any(|word| ["arm", "arm64", "aarch64", "sbsa"].contains(&word));
    if says_arm || GRACE.contains(&model(name)) {
        "aarch64"
    } else {
        "x86_64"
    }
}

pub fn capability(hardware: &str) -> Option<&'static str> {
    CAPABILITIES
        .iter()
        .find(|(_, models)| models.contains(&model(hardware)))
        .map(|(capability, _)| *capability)
}

/// `B200` of `DGX_B200` or `B200_PCIe`.
fn model(hardware: &str) -> &str {
    hardware
        .split(['_', '-'])
        .find(|word| word.contains(|c: char| c.is_ascii_digit()))
        .unwrap_or(hardware)
}

/// A pattern for the driver's name of the device, where `gpu` alone would not find it.
fn device(hardware: &str) -> Option<String> {
    match hardware.strip_prefix("RTX") {
        Some(rest) => Some(format!(
            "*RTX*{}*",
            rest.trim_matches(|c: char| !c.is_ascii_digit())
        )),
        None => (model(hardware) != hardware).then(|| format!("* {}*", model(hardware))),
    }
}
