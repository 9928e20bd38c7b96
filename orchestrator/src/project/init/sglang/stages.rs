//! Proposes a stage for each suite and backend for which files register.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::hardware::{Gpus, gpus_for};
use super::workflows::Workflows;
use crate::project::config::stage::StageConfig;
use crate::project::init::inspection::SglangCheckout;
use crate::project::init::proposed_stage::{ProposedStage, unused_name};
use crate::project::python::registration::Registration;
use crate::project::syntax::values::{MAX_TIME, Time};

/// `run_suite.py --timeout-from-est-time` gives a file its estimate and half as much again, but at
/// least this much more.
const MIN_TIMEOUT_SLACK: Duration = Duration::from_secs(1800);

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

pub fn propose_stages(checkout: &SglangCheckout) -> Vec<ProposedStage> {
    let registrations = &checkout.registrations;
    let workflows = Workflows::read(checkout);
    let mut longest_estimates: BTreeMap<Target, Duration> = BTreeMap::new();
    for registration in registrations {
        if !registration.context.is_empty() {
            let longest = longest_estimates
                .entry(Target::of(registration))
                .or_default();
            *longest = registration.est_time.max(*longest);
        }
    }
    let all_contexts: BTreeSet<_> = registrations
        .iter()
        .map(|registration| registration.context.as_str())
        .collect();

    let mut stages = Vec::new();
    for (target, longest_estimate) in longest_estimates {
        let gpus = target.gpus(&workflows);
        let config = StageConfig {
            gpu: gpus.as_ref().and_then(|gpus| gpus.model.clone()),
            gpus: gpus.as_ref().map(|gpus| gpus.count.unwrap_or(1)),
            timeout: Some(target.timeout(longest_estimate, &workflows)),
            ..target.stage_config()
        };
        stages.push(ProposedStage {
            name: unused_name(&target.stage_name(&all_contexts), &stages),
            config,
            comment: gpus.as_ref().and_then(note_on_guess),
        });
    }
    stages
}

fn note_on_guess(gpus: &Gpus) -> Option<String> {
    let note = match (&gpus.model, gpus.count) {
        (Some(_), Some(_)) => return None,
        (Some(_), None) => "the number of GPUs is a guess",
        (None, Some(_)) => "any model of GPU passes until you add `gpu`",
        (None, None) => "the number of GPUs is a guess, and any model passes until you add `gpu`",
    };
    Some(note.to_owned())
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

    /// A time limit that is long enough for each of the target's files, in whole minutes.
    fn timeout(&self, longest_estimate: Duration, workflows: &Workflows) -> Time {
        let derived = longest_estimate + MIN_TIMEOUT_SLACK.max(longest_estimate / 2);
        let in_workflow = workflows.timeout_per_file(self.hardware, self.context);
        let limit = derived.max(in_workflow.unwrap_or_default()).min(MAX_TIME);
        Time::seconds(limit.as_secs().div_ceil(60) * 60)
    }

    fn gpus(&self, workflows: &Workflows) -> Option<Gpus> {
        let mut names = vec![self.context];
        names.extend(workflows.runner_labels(self.hardware, self.context));
        gpus_for(self.hardware, &names)
    }

    /// The settings that select the target's files.
    fn stage_config(&self) -> StageConfig {
        let is_periodic =
            self.is_nightly || self.context_has_word("nightly") || self.context_has_word("weekly");
        let facts = [
            ("hw".into(), Some(self.hardware.into())),
            ("nightly".into(), Some(self.is_nightly.to_string())),
        ];
        StageConfig {
            context: Some(self.context.into()),
            on_demand: is_periodic,
            facts: facts.into(),
            ..StageConfig::default()
        }
    }

    fn context_has_word(&self, wanted: &str) -> bool {
        self.context.split('-').any(|word| word == wanted)
    }
}
