//! `pipeline --triage`: labels the red tests once the pipeline has its verdict.

use super::folder::PipelineFolder;
use super::request::Request;
use crate::error::Result;
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::project::Project;
use crate::project::disk::git_history::merge_base;
use crate::results::pipeline::Pipeline;
use crate::results::triage::Triage;
use crate::results::verdict::Verdict;
use crate::run::triage::{TriageRequest, triage};

/// The commit to compare with. Call this before any test runs, so that a wrong base costs nothing.
pub fn base_for(project: &Project, request: &Request) -> Result<Option<String>> {
    if !request.flags.triage || request.triage_base.is_some() {
        return Ok(request.triage_base.clone());
    }
    merge_base(&project.root, request.base.as_deref()).map(Some)
}

/// A failure here gives only a warning, since the verdict stands whatever the labels are.
pub fn label_red_tests(
    project: &Project,
    request: &Request,
    pipeline: &Pipeline,
    folder: &PipelineFolder,
) -> Option<Triage> {
    let base = pipeline.settings.triage_base.clone()?;
    let mut verdicts = pipeline.details.values().map(|stage| stage.verdict);
    if pipeline.was_stopped_by_signal() || verdicts.all(|verdict| verdict == Some(Verdict::Passed))
    {
        return None;
    }
    let request = TriageRequest {
        folder: folder.path(),
        base,
        budget: request.triage_budget,
        finds_commits: false,
        simulate_gpus: None,
    };
    triage(project, &request)
        .inspect_err(|error| {
            eprint_line(&format!(
                "warning: the red tests have no labels: {}",
                one_line(&error.message())
            ));
        })
        .ok()
}
