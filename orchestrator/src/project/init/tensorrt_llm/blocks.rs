//! Stages for a context that no table names: enough to reach each block, named as upstream would name them.

use super::names::{self, ALWAYS, BACKENDS};
use super::{declare_probed, facts};
use crate::project::init::text::{Proposal, free_name};
use crate::project::lists::condition::{Absent, Rule, Test};
use crate::project::lists::facts::Facts;
use crate::project::lists::test_db::{Block, Context};

const MOST_GPUS: u32 = 1024;
/// The facts that a stage has keys for.
const KEYS: [&str; 4] = ["stage", "backend", "gpu", "system_gpu_count"];

pub fn add_stages(name: &str, context: &Context, proposals: &mut Vec<Proposal>) {
    let first = proposals.len();
    let mut blocks: Vec<_> = context
        .blocks
        .iter()
        .filter(|block| !block.entries.is_empty())
        .collect();
    // A stage with no backend would take the blocks of every backend, so it is the last resort.
    blocks.sort_by_key(|block| term(block, "backend").is_none());
    for block in blocks {
        if !proposals[first..]
            .iter()
            .any(|one| block.condition.matches(&facts(&one.config), Absent::Passes))
        {
            proposals.push(reaching(block, name, context, proposals));
        }
    }
}

fn reaching(block: &Block, context_name: &str, context: &Context, taken: &[Proposal]) -> Proposal {
    let (gpus, hardware) = (gpus(block), hardware(block, context_name));
    let start = if gpus == 0 {
        "CPU"
    } else {
        hardware.as_deref().unwrap_or("GPU")
    };
    let name = name(block, context_name, start, gpus);
    let mut config = names::stage(&name, context_name, gpus);
    config.gpu = config.gpu.filter(|_| hardware.is_some());
    config.backend = term(block, "backend").map(Into::into);
    declare_probed(&mut config, &name, context);
    for rule in &block.condition.rules {
        let open = !KEYS.contains(&&*rule.fact) && !config.facts.contains_key(&rule.fact);
        if open || !rule.passes(&facts(&config), Absent::Passes) {
            config
                .facts
                .insert(rule.fact.clone(), term(block, &rule.fact).map(Into::into));
        }
    }
    Proposal {
        name: free_name(&name, taken),
        config,
        note: None,
    }
}

fn name(block: &Block, context: &str, hardware: &str, gpus: u32) -> String {
    let mut words = vec![hardware.to_owned()];
    words.extend((gpus > 1).then(|| format!("{gpus}_GPUs")));
    for (fact, table) in [("backend", BACKENDS)]
        .into_iter()
        .chain(ALWAYS.map(|(fact, table, _)| (fact, table)))
    {
        words.extend(
            table
                .iter()
                .find(|(_, value)| Some(*value) == term(block, fact))
                .map(|(word, _)| (*word).into()),
        );
    }
    // What the context adds to the hardware: `PerfSanity` of `l0_b200_perf_sanity`.
    let is_said = |word: &str| {
        word == "l0"
            || hardware
                .split('_')
                .any(|own| own.eq_ignore_ascii_case(word))
    };
    let topic: String = context
        .split(['_', '-'])
        .filter(|word| !is_said(word))
        .map(capitalised)
        .collect();
    words.extend(Some(topic).filter(|topic| !topic.is_empty()));
    words.extend((term(block, "stage") == Some("post_merge")).then(|| "Post-Merge".into()));
    words.join("-")
}

fn capitalised(word: &str) -> String {
    word.char_indices()
        .map(|(at, c)| if at == 0 { c.to_ascii_uppercase() } else { c })
        .collect()
}

/// The fewest that the block allows, and none only if it allows no other number.
fn gpus(block: &Block) -> u32 {
    let allows = |count: &u32| {
        let mut facts = Facts::default();
        facts.set("system_gpu_count", Some(&count.to_string()));
        block.condition.matches(&facts, Absent::Passes)
    };
    (1..=MOST_GPUS).find(allows).unwrap_or(0)
}

/// Of the GPUs that the block allows, the one in the context's name, or else one that is known.
fn hardware(block: &Block, context: &str) -> Option<String> {
    let allowed = match &rule(block, "gpu")?.test {
        Test::Wildcard(globs) => globs
            .iter()
            .map(|glob| glob.as_str().to_uppercase())
            .collect(),
        Test::Term(terms) => terms.clone(),
        Test::Range(_) => Vec::new(),
    };
    let words = |text: &String| {
        text.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            .trim_matches('_')
            .to_owned()
    };
    let models = allowed.iter().map(words).filter(|model| !model.is_empty());
    let named = |model: &str| {
        context
            .split('_')
            .any(|word| word.eq_ignore_ascii_case(model))
    };
    let model = models.min_by_key(|model| (!named(model), names::capability(model).is_none()))?;
    Some(if named("dgx") && !model.starts_with("DGX") {
        format!("DGX_{model}")
    } else {
        model
    })
}

fn rule<'b>(block: &'b Block, fact: &str) -> Option<&'b Rule> {
    block.condition.rules.iter().find(|rule| rule.fact == fact)
}

fn term<'b>(block: &'b Block, fact: &str) -> Option<&'b str> {
    let Test::Term(terms) = &rule(block, fact)?.test else {
        return None;
    };
    terms.first().map(String::as_str)
}
