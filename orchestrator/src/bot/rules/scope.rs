//! Works out which stages a `/bot run` covers.
//!
//! A pull request can edit the project file, and so could drop the stages that it would fail, or
//! hide that a stage needs approval. The base branch's project file therefore decides which stages
//! are required and which must pass, and a stage needs approval if either file says so.

use super::command::RunArgs;
use crate::error::Diagnostic;
use crate::pipeline::rules::choose::{PipelineChoice, choose};
use crate::pipeline::rules::flags::{Flags, NameList};
use crate::pipeline::rules::required::{Evidence, required};
use crate::plan::affected::decision::Mode;
use crate::project::changes::Changes;
use crate::project::config::Config;
use crate::project::config::stage::Stage;

/// The project files on both sides of a pull request, and what the head changes.
pub struct Comparison {
    pub base: Config,
    pub head: Config,
    /// `None` if there is no base to compare with, as can happen in `ci-run bot comment`.
    pub changes: Option<Changes>,
    /// The commit at which the head has branched off, if that is known.
    pub merge_base: Option<String>,
}

impl Comparison {
    fn evidence(&self) -> Evidence<'_> {
        Evidence::from(self.changes.as_ref())
    }
}

/// The stages of a run, and what follows from them.
#[derive(Debug, Default)]
pub struct Scope {
    pub stages: Vec<String>,
    /// The required stages that the run does not include.
    pub left_out: Vec<String>,
    /// The stages with `only_if_changed` that the pull request does not concern.
    pub not_needed: Vec<String>,
    /// The run covers only some of the required tests.
    pub partial: bool,
    /// The first stage that either project file describes as multi-GPU.
    pub multi_gpu_stage: Option<String>,
    /// The first stage that either project file describes as post-merge.
    pub post_merge_stage: Option<String>,
    /// The arguments for `ci-run pipeline`.
    pub args: Vec<String>,
    pub merge_base: Option<String>,
}

/// Returns the scope of a command. `red_stages` are those of the last run, for `--failed`.
pub fn scope(
    comparison: &Comparison,
    command: &RunArgs,
    red_stages: &[String],
) -> Result<Scope, Diagnostic> {
    let Comparison { base, head, .. } = comparison;
    let mut flags = command.flags.clone();
    if command.failed && flags.stage_list.is_empty() {
        flags.stage_list = vec![NameList(red_stages.to_vec())];
    }

    let head_choice = choose(head, &flags, comparison.evidence())?;
    let required_stages = required(base, comparison.evidence());
    let enforced_stages = enforced_by_base(comparison, &flags, &required_stages);

    let mut selected = Vec::new();
    let mut unselected = Vec::new();
    for stage in head.all_splits() {
        if is_chosen(&stage, &head_choice) || has_split_of(&enforced_stages, &stage) {
            selected.push(stage);
        } else {
            unselected.push(stage);
        }
    }
    if command.failed {
        selected.retain(|stage| red_stages.contains(&stage.name));
    }

    let mut left_out = missing_required_stages(head, &required_stages, &selected, &unselected);
    left_out.extend(head_choice.left_out);
    left_out.sort();
    left_out.dedup();

    let skips_tests =
        command.failed || flags.skip_test || flags.run_waived || !flags.tests.is_empty();
    let stage_names: Vec<_> = selected.iter().map(|stage| stage.name.clone()).collect();
    let mut not_needed = head_choice.not_needed;
    not_needed.retain(|name| !stage_names.contains(name) && !left_out.contains(name));

    let mut args = pipeline_args(&stage_names, &flags);
    // An empty list of stages cannot be passed. `--skip-test` says the same but makes the pipeline
    // partial, so it is left out if the pipeline would choose no stage by itself.
    let skips_stages = stage_names.is_empty() && !needs_no_stage(comparison);
    if skips_stages {
        args.push("--skip-test".to_owned());
    }
    args.extend(list_flag("--not-needed", &not_needed));
    args.extend(list_flag(
        "--must-pass",
        &must_pass_on_base(&selected, base),
    ));
    Ok(Scope {
        partial: !left_out.is_empty() || skips_tests || skips_stages,
        multi_gpu_stage: first_by_either_branch(&selected, base, Stage::is_multi_gpu),
        post_merge_stage: first_by_either_branch(&selected, base, Stage::is_post_merge),
        args,
        merge_base: comparison.merge_base.clone(),
        stages: stage_names,
        left_out,
        not_needed,
    })
}

fn needs_no_stage(comparison: &Comparison) -> bool {
    let default_choice = choose(&comparison.head, &Flags::default(), comparison.evidence());
    default_choice.is_ok_and(|choice| choice.stages.is_empty())
}

/// Returns the required stages that these flags would select on the base branch. They run even if
/// the pull request has made them optional, unless the command lists its stages by name.
fn enforced_by_base(comparison: &Comparison, flags: &Flags, required: &[Stage]) -> Vec<Stage> {
    if !flags.stage_list.is_empty() {
        return Vec::new();
    }
    // The flags may name a stage that only the head has, which is no error.
    let Ok(base_choice) = choose(&comparison.base, flags, comparison.evidence()) else {
        return Vec::new();
    };
    base_choice
        .stages
        .into_iter()
        .map(|chosen| chosen.stage)
        .filter(|stage| has_split_of(required, stage))
        .collect()
}

/// Returns the names of what the base branch requires and the run lacks. A name may occur twice.
fn missing_required_stages(
    head: &Config,
    required: &[Stage],
    selected: &[Stage],
    unselected: &[Stage],
) -> Vec<String> {
    let mut missing = Vec::new();
    for stage in required {
        let is_selected = selected.iter().any(|other| other.name == stage.name);
        let is_skipped = head.stage(&stage.name).is_ok() && !is_selected;
        let is_removed = !head.stages.contains_key(&stage.base);
        if is_skipped || is_removed {
            missing.push(stage.name.clone());
        }
    }
    // The pull request may change a required stage's number of splits, but all of them must run.
    for stage in unselected {
        if has_split_of(required, stage) {
            missing.push(stage.name.clone());
        }
    }
    missing
}

/// Returns the stages that the head allows to fail and the base does not. A pull request could
/// otherwise pass by adding `allow_failure` to the stage that it breaks.
fn must_pass_on_base(selected: &[Stage], base: &Config) -> Vec<String> {
    let mut names = Vec::new();
    for stage in selected {
        let on_base = base.stages.get(&stage.base);
        if stage.config.allow_failure && on_base.is_some_and(|config| !config.allow_failure) {
            names.push(stage.name.clone());
        }
    }
    names
}

fn is_chosen(stage: &Stage, choice: &PipelineChoice) -> bool {
    choice
        .stages
        .iter()
        .any(|chosen| chosen.stage.name == stage.name)
}

/// Whether `stages` holds any split of the stage that `split` belongs to.
fn has_split_of(stages: &[Stage], split: &Stage) -> bool {
    stages.iter().any(|stage| stage.base == split.base)
}

/// Returns the name of the first of the head's stages that has the property, by its description in
/// either project file. A pull request thus cannot avoid a gate by describing a stage differently.
fn first_by_either_branch(
    stages: &[Stage],
    base: &Config,
    has_property: fn(&Stage) -> bool,
) -> Option<String> {
    let first = stages.iter().find(|stage| {
        has_property(stage)
            || base
                .stage(&stage.base)
                .is_ok_and(|on_base| has_property(&on_base))
    })?;
    Some(first.name.clone())
}

/// The stages are passed by name, and the flags that selected them are not passed at all, so that
/// the pipeline runs what was approved and no more. Each value is joined to its flag with `=`, so
/// that a commenter's text cannot be taken for another flag.
fn pipeline_args(stages: &[String], flags: &Flags) -> Vec<String> {
    let switches = [
        ("--disable-fail-fast", flags.disable_fail_fast),
        ("--disable-reuse-test", flags.disable_reuse_test),
        ("--run-waived", flags.run_waived),
        ("--triage", flags.triage),
        ("--detailed-log", flags.detailed_log),
        ("--high-priority", flags.high_priority),
    ];
    let mut args = Vec::new();
    for (switch, is_set) in switches {
        if is_set {
            args.push(switch.to_owned());
        }
    }
    args.extend(list_flag("--stage-list", stages));
    if let Some(Some(pipeline_id)) = &flags.reuse_test {
        args.push(format!("--reuse-test={pipeline_id}"));
    }
    match flags.affected {
        Some(Mode::Reuse) => args.push("--affected".to_owned()),
        Some(Mode::Audit) => args.push("--affected=audit".to_owned()),
        None => {}
    }
    for pattern in &flags.tests {
        args.push(format!("--test={pattern}"));
    }
    args
}

/// Returns `FLAG=A,B`, or nothing for an empty list.
fn list_flag(flag: &str, names: &[String]) -> Option<String> {
    if names.is_empty() {
        return None;
    }
    Some(format!("{flag}={}", names.join(",")))
}
