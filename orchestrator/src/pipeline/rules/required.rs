//! Decides which stages a pipeline runs when no flag says otherwise.

use crate::project::changes::Changes;
use crate::project::config::Config;
use crate::project::config::stage::Stage;

/// What is known about the change that a pipeline tests.
#[derive(Clone, Copy)]
pub enum Evidence<'e> {
    /// There is no base to compare with, so any file may have changed.
    NoBase,
    Changes(&'e Changes),
    /// The bot has compared the commit with its base, and found that these stages are not needed.
    /// The pipeline cannot do that itself, since the bot's checkouts have no history.
    NotNeeded(&'e [String]),
}

impl<'e> From<Option<&'e Changes>> for Evidence<'e> {
    fn from(changes: Option<&'e Changes>) -> Self {
        changes.map_or(Self::NoBase, Self::Changes)
    }
}

/// Whether a pipeline runs a stage by default.
pub enum Demand {
    /// The text is the reason, in words for the user.
    Needed(String),
    /// The stage has `only_if_changed`, and the change does not concern it.
    NotNeeded,
    /// The stage runs only if a flag asks for it.
    Optional,
}

pub fn demand_for(config: &Config, stage: &Stage, evidence: Evidence) -> Demand {
    if stage.config.on_demand {
        return Demand::Optional;
    }
    if stage.config.only_if_changed {
        return demand_for_conditional(config, stage, evidence);
    }
    if !stage.is_multi_gpu() && !stage.is_post_merge() {
        return Demand::Needed("every pipeline runs it".to_owned());
    }
    if let Evidence::Changes(changes) = evidence
        && let Some(reason) = change_under_paths(config, stage, changes)
    {
        return Demand::Needed(reason);
    }
    Demand::Optional
}

fn demand_for_conditional(config: &Config, stage: &Stage, evidence: Evidence) -> Demand {
    let reason = match evidence {
        Evidence::NoBase => Some("without --base, any file may have changed".to_owned()),
        Evidence::NotNeeded(names) if names.contains(&stage.name) => None,
        Evidence::NotNeeded(_) => Some("the change concerns it".to_owned()),
        Evidence::Changes(changes) => change_under_paths(config, stage, changes).or_else(|| {
            let file = changes.first_definition_of(&stage.config)?;
            Some(format!("{file} changed, which defines it"))
        }),
    };
    reason.map_or(Demand::NotNeeded, Demand::Needed)
}

fn change_under_paths(config: &Config, stage: &Stage, changes: &Changes) -> Option<String> {
    if let Some(file) = changes.first_under(&stage.config.paths) {
        return Some(format!("{file} changed"));
    }
    let file = changes.first_under(&config.shared_paths)?;
    Some(format!("{file} changed, under `shared_paths`"))
}

/// The stages that a pipeline must run, if it is not to be partial. A stage that is allowed to fail
/// is not among them, since its result decides nothing.
pub fn required(config: &Config, evidence: Evidence) -> Vec<Stage> {
    let mut stages = config.all_splits();
    stages.retain(|stage| is_required(stage, &demand_for(config, stage, evidence)));
    stages
}

pub(super) fn is_required(stage: &Stage, demand: &Demand) -> bool {
    matches!(demand, Demand::Needed(_)) && !stage.config.allow_failure
}
