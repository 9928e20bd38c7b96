//! Invents stages for a context that no Jenkins table uses. There are enough of them to select
//! every block, and they are named as upstream would name them.

use super::facts::{declare_probed_facts, facts_of};
use super::hardware::compute_capability;
use super::nodes::nodes_for_list;
use super::stage_names::{AUTO_TRIGGER, BACKEND, ORCHESTRATOR, config_from_name};
use crate::project::config::stage::StageConfig;
use crate::project::init::proposed_stage::{ProposedStage, unused_name};
use crate::project::lists::condition::{MissingFact, Predicate, Rule};
use crate::project::lists::facts::Facts;
use crate::project::lists::test_db::{Block, Context};

/// The search for a number of GPUs that a block accepts stops here.
const MAX_GPUS: u32 = 1024;

/// A stage sets these facts through keys of its own, and not under `facts`.
const FACTS_WITH_KEYS: [&str; 4] = ["stage", "backend", "gpu", "system_gpu_count"];

/// Adds a stage for each block with entries, unless a stage that this call added selects it
/// already.
pub fn add_stages_for_blocks(
    context_name: &str,
    context: &Context,
    stages: &mut Vec<ProposedStage>,
) {
    let mut blocks: Vec<_> = context
        .blocks
        .iter()
        .filter(|block| !block.entries.is_empty())
        .collect();
    // A stage without a backend would select the blocks of every backend, so it is the last resort.
    blocks.sort_by_key(|block| first_term(block, "backend").is_none());

    let first_added = stages.len();
    for block in blocks {
        let is_selected = stages[first_added..].iter().any(|stage| {
            block
                .condition
                .matches(&facts_of(&stage.config), MissingFact::Passes)
        });
        if !is_selected {
            stages.push(stage_for_block(block, context_name, context, stages));
        }
    }
}

fn stage_for_block(
    block: &Block,
    context_name: &str,
    context: &Context,
    earlier_stages: &[ProposedStage],
) -> ProposedStage {
    let gpus = fewest_gpus(block);
    let hardware = choose_hardware(block, context_name);
    let first_word = if gpus == 0 {
        "CPU"
    } else {
        hardware.as_deref().unwrap_or("GPU")
    };
    let name = stage_name(block, context_name, first_word, gpus);

    let mut config = config_from_name(&name, context_name, gpus);
    if hardware.is_none() {
        config.gpu = None;
    }
    config.backend = first_term(block, "backend").map(Into::into);
    declare_probed_facts(&mut config, &name, context);
    satisfy_condition(&mut config, block);
    ProposedStage {
        name: unused_name(&name, earlier_stages),
        config,
        comment: None,
    }
}

/// Sets each fact that the block's condition uses, and that the stage lacks or has wrong. Such a
/// fact gets the rule's first term, or null if the rule is a range or a wildcard.
fn satisfy_condition(config: &mut StageConfig, block: &Block) {
    for rule in &block.condition.rules {
        let is_declared =
            FACTS_WITH_KEYS.contains(&&*rule.fact) || config.facts.contains_key(&rule.fact);
        if !is_declared || !rule.passes(&facts_of(config), MissingFact::Passes) {
            let value = first_term(block, &rule.fact).map(Into::into);
            config.facts.insert(rule.fact.clone(), value);
        }
    }
}

/// Builds a name such as `DGX_B200-4_GPUs-PyTorch-PerfSanity-Post-Merge`.
fn stage_name(block: &Block, context_name: &str, hardware: &str, gpus: u32) -> String {
    let mut pieces = vec![hardware.to_owned()];
    if gpus > 1 {
        pieces.push(format!("{gpus}_GPUs"));
    }
    let nodes = nodes_for_list(context_name, hardware, gpus);
    if nodes > 1 {
        pieces.push(format!("{nodes}_Nodes"));
    }
    for fact_in_name in [BACKEND, AUTO_TRIGGER, ORCHESTRATOR] {
        if let Some(value) = first_term(block, fact_in_name.fact)
            && let Some(word) = fact_in_name.word_for(value)
        {
            pieces.push(word.to_owned());
        }
    }
    let topic = topic_of_context(context_name, hardware);
    if !topic.is_empty() {
        pieces.push(topic);
    }
    if first_term(block, "stage") == Some("post_merge") {
        pieces.push("Post-Merge".to_owned());
    }
    pieces.join("-")
}

/// What a context's name says besides the hardware: `PerfSanity` for `l0_b200_perf_sanity`.
fn topic_of_context(context_name: &str, hardware: &str) -> String {
    context_name
        .split(['_', '-'])
        .filter(|word| *word != "l0" && !has_word_in_any_case(hardware, word))
        .map(capitalised)
        .collect()
}

/// Whether `wanted` is one of the words between the underscores of `name`.
fn has_word_in_any_case(name: &str, wanted: &str) -> bool {
    name.split('_')
        .any(|word| word.eq_ignore_ascii_case(wanted))
}

fn capitalised(word: &str) -> String {
    let mut capitalised = word.to_owned();
    if let Some(first_letter) = capitalised.get_mut(..1) {
        first_letter.make_ascii_uppercase();
    }
    capitalised
}

/// The smallest positive number of GPUs that the block accepts, or 0 if there is no such number.
fn fewest_gpus(block: &Block) -> u32 {
    for count in 1..=MAX_GPUS {
        let mut facts = Facts::default();
        facts.set("system_gpu_count", Some(&count.to_string()));
        if block.condition.matches(&facts, MissingFact::Passes) {
            return count;
        }
    }
    0
}

/// Chooses among the GPU models that the block accepts. The model in the context's name is
/// preferred, and then a model whose compute capability is known.
fn choose_hardware(block: &Block, context_name: &str) -> Option<String> {
    let model = accepted_gpu_models(block).into_iter().min_by_key(|model| {
        let is_in_context_name = has_word_in_any_case(context_name, model);
        let is_known = compute_capability(model).is_some();
        (!is_in_context_name, !is_known)
    })?;
    if has_word_in_any_case(context_name, "dgx") && !model.starts_with("DGX") {
        Some(format!("DGX_{model}"))
    } else {
        Some(model)
    }
}

/// The models in the block's rule on `gpu`, spelt as in a stage's name: `*h100*` gives `H100`.
fn accepted_gpu_models(block: &Block) -> Vec<String> {
    let Some(rule) = rule_on(block, "gpu") else {
        return Vec::new();
    };
    let spellings = match &rule.predicate {
        Predicate::Wildcard(globs) => globs
            .iter()
            .map(|glob| glob.as_str().to_uppercase())
            .collect(),
        Predicate::Term(terms) => terms.clone(),
        Predicate::Range(_) => Vec::new(),
    };
    let mut models = Vec::new();
    for spelling in spellings {
        let with_underscores = spelling.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let model = with_underscores.trim_matches('_');
        if !model.is_empty() {
            models.push(model.to_owned());
        }
    }
    models
}

fn rule_on<'b>(block: &'b Block, fact: &str) -> Option<&'b Rule> {
    block.condition.rules.iter().find(|rule| rule.fact == fact)
}

/// The first value that the block's `terms` accept for this fact.
fn first_term<'b>(block: &'b Block, fact: &str) -> Option<&'b str> {
    let Predicate::Term(terms) = &rule_on(block, fact)?.predicate else {
        return None;
    };
    terms.first().map(String::as_str)
}
