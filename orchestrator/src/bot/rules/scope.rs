//! What a `/bot run` covers. The base branch says which stages are required, whatever the pull request makes of them.

use super::command::Run;
use crate::error::Diagnostic;
use crate::pipeline::rules::choose::{choose, required};
use crate::pipeline::rules::flags::{Flags, Names};
use crate::project::config::Config;
use crate::project::config::stage::{Stage, When};

pub struct Change<'c> {
    pub base: &'c Config,
    pub head: &'c Config,
    pub paths: &'c [String],
}

#[derive(Debug, Default)]
pub struct Scope {
    pub stages: Vec<String>,
    pub left_out: Vec<String>,
    pub partial: bool,
    /// The first stage of each kind, by either branch's description of it.
    pub multi_gpu: Option<String>,
    pub post_merge: Option<String>,
    pub args: Vec<String>,
}

/// `red` are the stages that `--failed` is about.
pub fn scope(
    Change { base, head, paths }: &Change,
    command: &Run,
    red: &[String],
) -> Result<Scope, Diagnostic> {
    let mut flags = command.flags.clone();
    if command.failed && flags.stage_list.is_empty() {
        flags.stage_list = vec![Names(red.to_vec())];
    }
    let (own, required) = (choose(head, &flags, paths)?, required(base, paths));
    let by_base = choose(base, &flags, paths)
        .map(|choice| choice.stages)
        .unwrap_or_default();
    let is_chosen = |stage: &Stage| {
        let is_due =
            required.iter().any(|one| one.base == stage.base) && flags.stage_list.is_empty();
        own.stages.iter().any(|one| one.stage.name == stage.name)
            || is_due && by_base.iter().any(|one| one.stage.base == stage.base)
    };
    let (mut stages, unchosen): (Vec<_>, Vec<_>) =
        head.split_stages().into_iter().partition(is_chosen);
    stages.retain(|stage| !command.failed || red.contains(&stage.name));

    // The pull request may cut a stage into other splits, but all of them must run.
    let is_missing = |stage: &&Stage| match head.stage(&stage.name) {
        Ok(_) if !stages.iter().any(|one| one.name == stage.name) => true,
        _ => !head.stages.contains_key(&stage.base),
    };
    let mut left_out: Vec<_> = required
        .iter()
        .filter(is_missing)
        .map(|stage| stage.name.clone())
        .collect();
    let new_splits = unchosen
        .iter()
        .filter(|stage| required.iter().any(|one| one.base == stage.base));
    left_out.extend(
        new_splits
            .map(|stage| stage.name.clone())
            .chain(own.left_out),
    );
    left_out.sort();
    left_out.dedup();

    let first = |is: &dyn Fn(&Stage) -> bool| {
        let in_either =
            |stage: &&Stage| is(stage) || base.stage(&stage.base).is_ok_and(|theirs| is(&theirs));
        stages
            .iter()
            .find(in_either)
            .map(|stage| stage.name.clone())
    };
    let names: Vec<_> = stages.iter().map(|stage| stage.name.clone()).collect();
    Ok(Scope {
        partial: !left_out.is_empty()
            || command.failed
            || flags.skip_test
            || !flags.tests.is_empty(),
        multi_gpu: first(&Stage::is_multi_gpu),
        post_merge: first(&|stage| stage.config.when == When::PostMerge),
        args: args(&names, &flags),
        stages: names,
        left_out,
    })
}

/// The stages go by name, so that the pipeline runs what was approved and no more.
fn args(stages: &[String], flags: &Flags) -> Vec<String> {
    let switches = [
        (stages.is_empty(), "--skip-test"),
        (flags.disable_fail_fast, "--disable-fail-fast"),
        (flags.disable_reuse_test, "--disable-reuse-test"),
        (flags.detailed_log, "--detailed-log"),
        (flags.high_priority, "--high-priority"),
    ];
    let mut args: Vec<_> = switches
        .into_iter()
        .filter(|(on, _)| *on)
        .map(|(_, flag)| flag.to_owned())
        .collect();
    args.extend((!stages.is_empty()).then(|| format!("--stage-list={}", stages.join(","))));
    args.extend(
        flags
            .reuse_test
            .iter()
            .flatten()
            .map(|id| format!("--reuse-test={id}")),
    );
    args.extend(flags.tests.iter().map(|test| format!("--test={test}")));
    args
}
