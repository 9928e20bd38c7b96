//! Declares the facts that upstream finds by probing a machine, and that a stage's name omits.

use super::hardware::cpu_architecture;
use crate::project::config::stage::{Stage, StageConfig};
use crate::project::lists::condition::{MissingFact, Rule};
use crate::project::lists::facts::Facts;
use crate::project::lists::test_db::Context;

/// Upstream probes the machine for every fact whose name starts with one of these.
const PROBED_FACT_PREFIXES: [&str; 10] = [
    "gpu_memory",
    "compute_capability",
    "supports_",
    "linux_",
    "host",
    "is_",
    "sysname",
    "cuda_",
    "cublas_",
    "cudnn_",
];

/// Declares the facts about the machine that the context's conditions use, as null where the value
/// is unknown. `ci-run check` can then still tell that any other undeclared fact is misspelt.
pub fn declare_probed_facts(config: &mut StageConfig, stage_name: &str, context: &Context) {
    for rule in all_rules(context) {
        if rule.fact == "cpu" {
            let context_name = config.context.as_deref().unwrap_or_default();
            let architecture = cpu_architecture(stage_name, context_name);
            config.facts.insert("cpu".into(), Some(architecture.into()));
        } else if is_probed(&rule.fact) {
            config.facts.entry(rule.fact.clone()).or_default();
        }
    }
    // A list may name a board by its chip, such as `*gb202*`, where the stage's name says RTX5090.
    // A null fact lets those conditions pass.
    if fails_every_gpu_rule(config, context) {
        config.facts.insert("gpu".into(), None);
    }
}

fn is_probed(fact: &str) -> bool {
    PROBED_FACT_PREFIXES
        .iter()
        .any(|prefix| fact.starts_with(prefix))
}

/// Whether the context has rules on the fact `gpu`, and the stage passes none of them.
fn fails_every_gpu_rule(config: &StageConfig, context: &Context) -> bool {
    let facts = facts_of(config);
    let gpu_rules: Vec<_> = all_rules(context)
        .filter(|rule| rule.fact == "gpu")
        .collect();
    let passes_any = gpu_rules
        .iter()
        .any(|rule| rule.passes(&facts, MissingFact::Passes));
    !gpu_rules.is_empty() && !passes_any
}

fn all_rules(context: &Context) -> impl Iterator<Item = &Rule> {
    context
        .blocks
        .iter()
        .flat_map(|block| &block.condition.rules)
}

/// The facts that a stage with these settings would have. They do not depend on its name.
pub fn facts_of(config: &StageConfig) -> Facts {
    let unnamed_stage = Stage {
        name: String::new(),
        base: String::new(),
        split: None,
        config: config.clone(),
    };
    unnamed_stage.facts()
}
