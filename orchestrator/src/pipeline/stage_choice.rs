//! Reads what the choice of stages depends on, from git and from an earlier pipeline, and chooses.

use std::collections::BTreeMap;

use super::request::Request;
use super::rules::choose::{PipelineChoice, choose};
use super::rules::flags::NameList;
use super::rules::required::Evidence;
use crate::error::{Error, Result};
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::plan::select::narrow::Narrowing;
use crate::project::Project;
use crate::results::folder;
use crate::results::folder::files::pipeline::read_pipeline;
use crate::results::folder::files::report::read_report;
use crate::results::run_folder::RunFolder;
use crate::run::stage_choice::red_tests;

/// The red tests of an earlier pipeline, by stage name. The map is empty without `--failed`.
pub type FailedTests = BTreeMap<String, Narrowing>;

/// Reads the red tests of the pipeline that `--failed` names. Having none is an error.
pub fn failed_tests(project: &Project, request: &Request) -> Result<FailedTests> {
    let mut failed_tests = FailedTests::new();
    let Some(argument) = &request.failed else {
        return Ok(failed_tests);
    };
    let path = folder::resolve_pipeline(project, argument)?;
    let earlier_pipeline = read_pipeline(&RunFolder(&path).pipeline())?;
    for (stage, details) in &earlier_pipeline.details {
        if details.totals.keys().any(|outcome| outcome.is_red()) {
            let report = read_report(&path.join(stage))?;
            failed_tests.insert(stage.clone(), red_tests(&report));
        }
    }
    if failed_tests.is_empty() {
        return Err(Error::input(format!(
            "--failed: the pipeline in {} has no red test",
            path.display()
        )));
    }
    Ok(failed_tests)
}

/// Chooses the stages, and prints any warnings. With `--failed`, only stages with red tests remain.
pub fn choose_for_request(
    project: &Project,
    request: &Request,
    failed_tests: &FailedTests,
) -> Result<PipelineChoice> {
    let only_failed = !failed_tests.is_empty();
    let mut flags = request.flags.clone();
    if only_failed && flags.stage_list.is_empty() {
        flags.stage_list = vec![NameList(failed_tests.keys().cloned().collect())];
    }
    let changes = project.changes_since(request.base.as_deref())?;
    let evidence = if request.not_needed.is_empty() {
        Evidence::from(changes.as_ref())
    } else {
        Evidence::NotNeeded(&request.not_needed)
    };

    let mut choice = choose(&project.config, &flags, evidence)?;
    for chosen in &mut choice.stages {
        if request.must_pass.contains(&chosen.stage.name) {
            chosen.stage.config.allow_failure = false;
        }
    }
    for warning in &choice.warnings {
        eprint_line(&format!("warning: {}", one_line(warning)));
    }
    if only_failed {
        choice
            .stages
            .retain(|chosen| failed_tests.contains_key(&chosen.stage.name));
    }
    Ok(choice)
}
