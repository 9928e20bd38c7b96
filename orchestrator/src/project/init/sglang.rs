//! Drafts the project file for SGLang's layout, where scripts register themselves with
//! `register_*_ci` calls. What SGLang calls a suite is a context here.

use std::collections::BTreeSet;

use super::draft::Draft;
use super::inspection::Inspection;
use super::proposed_stage::{ProposedStage, unused_name};
use super::yaml::{self, TestIds};
use crate::project::config::stage::StageConfig;
use crate::project::python::registration::Registration;

/// The folder by which this layout is recognised.
pub const REGISTERED_FOLDER: &str = "test/registered";
pub const SUITE_ROOT: &str = "test";
/// Relative to [`SUITE_ROOT`].
pub const REGISTERED_GLOB: &str = "registered/**/*.py";

pub fn draft(registrations: &[Registration], inspection: &Inspection) -> Draft {
    let stages = propose_stages(registrations);
    let python = yaml::python_line(&inspection.python);
    let needs = yaml::needs_section(&inspection.mask_setters, TestIds::PerFile);
    let stage_lines = yaml::stage_lines(&stages);
    let text = format!(
        "
suites:
  registered:
    runner: script # python FILE
    root: {SUITE_ROOT}
    registered: [\"{REGISTERED_GLOB}\"]
    args: [-f] # unittest stops at a file's first failure, as under run_suite.py
{python}    # Tests derive a fixed port from their first GPU. Where parts could meet on one, \
      give each its own network:
    # isolate: [network]
{needs}
# One for each suite and backend that a file registers for. \
  Nightly and weekly ones run only when named.
stages:
{stage_lines}"
    );

    let mut next_commands = vec!["ci-run check --static".to_owned()];
    if let Some(stage) = stages.first() {
        let stage_flag = stage.stage_flag();
        next_commands.push(format!("ci-run list {stage_flag}"));
        next_commands.push(format!("ci-run {stage_flag}"));
    }
    Draft {
        layout_name: "SGLang's layout",
        text,
        next_commands,
    }
}

/// What a file can register for. Each distinct target becomes a stage.
///
/// Targets sort by the order of these fields. CUDA's therefore come first, and their stages get the
/// unchanged names of their contexts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Target<'r> {
    is_not_cuda: bool,
    hardware: &'r str,
    context: &'r str,
    is_nightly: bool,
}

fn propose_stages(registrations: &[Registration]) -> Vec<ProposedStage> {
    let targets: BTreeSet<_> = registrations
        .iter()
        .filter(|registration| !registration.context.is_empty())
        .map(Target::of)
        .collect();
    let all_contexts: BTreeSet<_> = registrations
        .iter()
        .map(|registration| registration.context.as_str())
        .collect();

    let mut stages = Vec::new();
    for target in targets {
        stages.push(ProposedStage {
            name: unused_name(&target.stage_name(&all_contexts), &stages),
            config: target.stage_config(),
            comment: None,
        });
    }
    stages
}

impl<'r> Target<'r> {
    fn of(registration: &'r Registration) -> Self {
        Self {
            is_not_cuda: registration.hw != "cuda",
            hardware: &registration.hw,
            context: &registration.context,
            is_nightly: registration.nightly,
        }
    }

    /// The context's name, followed by the hardware and `nightly` unless it already says those.
    fn stage_name(&self, all_contexts: &BTreeSet<&str>) -> String {
        let mut pieces = vec![self.context];
        if self.is_not_cuda && !self.context_has_word(self.hardware) {
            pieces.push(self.hardware);
        }
        if self.is_nightly && !self.context_has_word("nightly") {
            pieces.push("nightly");
        }
        // An extended name must not be the name of another context.
        let hyphenated = pieces.join("-");
        if all_contexts.contains(hyphenated.as_str()) {
            pieces.join(".")
        } else {
            hyphenated
        }
    }

    fn stage_config(&self) -> StageConfig {
        // Only NVIDIA's devices can be leased.
        let gpus = if self.is_not_cuda {
            None
        } else {
            Some(self.gpu_count_in_name().unwrap_or(1))
        };
        let is_periodic =
            self.is_nightly || self.context_has_word("nightly") || self.context_has_word("weekly");
        let facts = [
            ("hw".into(), Some(self.hardware.into())),
            ("nightly".into(), Some(self.is_nightly.to_string())),
        ];
        StageConfig {
            context: Some(self.context.into()),
            gpus,
            on_demand: is_periodic,
            facts: facts.into(),
            ..StageConfig::default()
        }
    }

    fn context_has_word(&self, wanted: &str) -> bool {
        self.context.split('-').any(|word| word == wanted)
    }

    /// Returns 2 for the context `base-b-test-2-gpu-large`.
    fn gpu_count_in_name(&self) -> Option<u32> {
        let name_words: Vec<_> = self.context.split('-').collect();
        name_words
            .windows(2)
            .filter(|pair| pair[1] == "gpu")
            .find_map(|pair| pair[0].parse().ok())
    }
}
