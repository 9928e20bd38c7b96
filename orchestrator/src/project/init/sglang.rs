//! SGLang's layout: scripts that name their suites in `register_*_ci` calls.

use std::collections::BTreeSet;

use super::text::{self, Proposal, free_name};
use super::{Draft, Seen};
use crate::project::config::stage::StageConfig;
use crate::project::python::registration::Registration;

pub const ROOT: &str = "test";
pub const FOLDER: &str = "registered";
pub const FILES: &str = "registered/**/*.py";

pub fn draft(registrations: &[Registration], seen: &Seen) -> Draft {
    let proposals = stages(registrations);
    let (python, needs, stages) = (
        text::python(seen),
        text::needs(seen, ""),
        text::stages(&proposals),
    );
    let text = format!(
        "
suites:
  registered:
    runner: script # python FILE
    root: {ROOT}
    registered: [\"{FILES}\"]
    args: [-f] # unittest stops at a file's first failure, as under run_suite.py
{python}    # Tests derive a fixed port from their first GPU. Where parts could meet on one, give each its own network:
    # isolate: [network]
{needs}
# One for each suite and backend that a file registers for. Nightly and weekly ones run only when named.
stages:
{stages}"
    );
    let mut next = vec!["ci-run check --static".to_owned()];
    if let Some(flag) = proposals.first().map(text::stage_flag) {
        next.extend([format!("ci-run list {flag}"), format!("ci-run {flag}")]);
    }
    Draft {
        kind: "SGLang's layout",
        text,
        next,
    }
}

/// CUDA's come first, and so keep their suites' own names.
fn stages(registrations: &[Registration]) -> Vec<Proposal> {
    let named = registrations.iter().filter(|one| !one.context.is_empty());
    let suites = BTreeSet::from_iter(
        named.map(|one| (one.hw != "cuda", &*one.hw, &*one.context, one.nightly)),
    );
    let contexts = BTreeSet::from_iter(registrations.iter().map(|one| &*one.context));
    let mut proposals = Vec::new();
    for (is_other, hw, context, nightly) in suites {
        let words: Vec<_> = context.split('-').collect();
        let mut name = vec![context];
        name.extend((is_other && !words.contains(&hw)).then_some(hw));
        name.extend((nightly && !words.contains(&"nightly")).then_some("nightly"));
        // A made-up name must not be that of another suite.
        let joint = if contexts.contains(&*name.join("-")) {
            "."
        } else {
            "-"
        };
        let count = words
            .windows(2)
            .find_map(|pair| pair[0].parse().ok().filter(|_| pair[1] == "gpu"));
        let config = StageConfig {
            context: Some(context.into()),
            // Only NVIDIA's devices can be leased.
            gpus: (hw == "cuda").then(|| count.unwrap_or(1)),
            on_demand: nightly
                || words
                    .iter()
                    .any(|word| ["nightly", "weekly"].contains(word)),
            facts: [
                ("hw".into(), Some(hw.into())),
                ("nightly".into(), Some(nightly.to_string())),
            ]
            .into(),
            ..StageConfig::default()
        };
        proposals.push(Proposal {
            name: free_name(&name.join(joint), &proposals),
            config,
            note: None,
        });
    }
    proposals
}
