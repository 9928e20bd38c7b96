//! Creates the state of a new pipeline: its id, its settings, and the checkout that it tests.

use std::path::Path;

use jiff::Timestamp;

use super::request::Request;
use super::rules::choose::PipelineChoice;
use crate::host::hash::hash;
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::project::Project;
use crate::project::disk::git::{self, Checkout};
use crate::results::pipeline::{Pipeline, PipelineSettings, VERSION};
use crate::run::session::stage_session;

/// A pipeline that has no stages or jobs yet. Warns if the checkout is too dirty for reuse.
pub fn new_pipeline(project: &Project, request: &Request, choice: &PipelineChoice) -> Pipeline {
    let flags = &request.flags;
    let now = Timestamp::now();
    let checkout = git::checkout(&project.root);

    let dirty_reason = why_dirty(&project.root, checkout.as_ref());
    if let Some(reason) = &dirty_reason
        && !flags.disable_reuse_test
    {
        eprint_line(&format!("no pass is reused or kept for reuse: {reason}"));
    }
    let changes_hash = checkout
        .is_some()
        .then(|| git::hash_of_changes(&project.root));
    let is_partial = !choice.left_out.is_empty()
        || !flags.tests.is_empty()
        || request.failed.is_some()
        || flags.run_waived
        || flags.skip_test;

    Pipeline {
        version: VERSION,
        id: new_id(now, &project.root),
        started: now.to_string(),
        changes_hash,
        commit: checkout.map(|checkout| checkout.commit),
        dirty: dirty_reason.is_some(),
        partial: is_partial,
        degraded: request.simulate_gpus.is_some() && !choice.stages.is_empty(),
        fail_fast: !flags.disable_fail_fast,
        left_out: choice.left_out.clone(),
        not_needed: choice.not_needed.clone(),
        settings: PipelineSettings {
            executor: request.executor,
            simulate_gpus: request.simulate_gpus.clone(),
            seed: stage_session::python_hash_seed(),
            high_priority: flags.high_priority,
            no_steal: request.no_steal,
            triage_base: None,
        },
        ..Pipeline::default()
    }
}

/// The date and time, with a suffix that tells apart pipelines which start in the same second.
fn new_id(now: Timestamp, root: &Path) -> String {
    let suffix = hash(&(now.as_nanosecond().to_string(), std::process::id(), root));
    format!("{}-{}", now.strftime("%Y%m%d-%H%M%S"), &suffix[..6])
}

/// Why results from this checkout would not describe its commit, or `None` if they would.
fn why_dirty(root: &Path, checkout: Option<&Checkout>) -> Option<String> {
    if let Some(path) = git::first_untracked_path(root) {
        return Some(format!(
            "git neither tracks nor ignores {}",
            one_line(&path)
        ));
    }
    if checkout.is_some_and(|checkout| checkout.dirty) {
        return Some("files differ from the commit".to_owned());
    }
    None
}
