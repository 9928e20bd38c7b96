//! Turns what the user typed into a stage, and a choice among its tests.

use std::path::{Path, PathBuf};

use super::typed_paths;
use crate::error::{Diagnostic, Result};
use crate::host::text::one_line;
use crate::plan::select::narrow::Narrowing;
use crate::plan::select::reach::may_select_named;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::results::folder;
use crate::results::folder::files::report::read_report;
use crate::results::verdict::Report;
use crate::runners::protocol::Filter;

/// The flags that choose a stage and its tests.
#[derive(Default)]
pub struct StageChoice {
    /// `None` chooses the stage of the `failed` run, or else the only one that lists `paths`, or
    /// else the project's only one.
    pub stage: Option<String>,
    /// Patterns for ids, or paths from the working directory.
    pub tests: Vec<String>,
    /// Paths from the working directory, or patterns for ids.
    pub paths: Vec<String>,
    pub filters: Vec<Filter>,
    /// The folder of an earlier run, whose red tests are wanted.
    pub failed: Option<PathBuf>,
    pub run_waived: bool,
}

impl StageChoice {
    pub fn resolve(self, project: &Project) -> Result<(Stage, Narrowing)> {
        let mut narrowing = match &self.failed {
            Some(given) => red_tests(&read_red_report(&folder::resolve_run(project, given)?)?),
            None => Narrowing::default(),
        };
        for typed in &self.tests {
            typed_paths::add_test(project, typed, &mut narrowing);
        }
        typed_paths::add_paths(project, &self.paths, &mut narrowing);
        let stage_name = self.stage.as_deref().or(narrowing.earlier_stage.as_deref());
        let has_several_stages = project.config.stages.len() > 1;
        let stage = if stage_name.is_none() && has_several_stages && !self.paths.is_empty() {
            only_stage_with_named_tests(project, &narrowing)?
        } else {
            project.stage(stage_name)?
        };
        narrowing.filters = self.filters;
        narrowing.run_waived = self.run_waived;
        narrowing.check_filters(&project.config)?;
        Ok((stage, narrowing))
    }
}

/// Stages differ in their GPUs, servers and variables, so only the user can choose among several.
fn only_stage_with_named_tests(project: &Project, narrowing: &Narrowing) -> Result<Stage> {
    let mut candidates = Vec::new();
    for name in project.config.stages.keys() {
        let stage = project.stage(Some(name))?;
        let entries = project.entries(&stage)?;
        if may_select_named(&project.config, entries.as_deref(), narrowing) {
            candidates.push(stage);
        }
    }
    if candidates.len() == 1 {
        return Ok(candidates.remove(0));
    }
    let names: Vec<_> = candidates.iter().map(|stage| stage.name.as_str()).collect();
    let error = if names.is_empty() {
        Diagnostic::new("no stage lists these tests")
            .help("correct the path, or add it to a list; `ci-run which NAME` finds similar tests")
    } else {
        Diagnostic::new("several stages may run these tests: choose one with --stage")
            .help(format!("they are: {}", names.join(", ")))
    };
    Err(error.into())
}

/// Narrows a stage to the tests that were red in this report.
pub fn red_tests(report: &Report) -> Narrowing {
    let rows = || report.tests.iter();
    let red = rows().filter(|row| row.outcome.is_red());
    let green = rows().filter(|row| !row.outcome.is_red());
    Narrowing {
        failed: Some(red.map(|row| row.id.to_string()).collect()),
        green: green.map(|row| row.id.to_string()).collect(),
        earlier_stage: Some(report.stage.clone()),
        ..Narrowing::default()
    }
}

/// Fails if the run has no red test.
fn read_red_report(folder: &Path) -> Result<Report> {
    let report = read_report(folder)?;
    if report.tests.iter().any(|row| row.outcome.is_red()) {
        return Ok(report);
    }
    let mut error = Diagnostic::new(format!(
        "--failed: the run in {} has no red test",
        folder.display()
    ));
    error.help = report
        .faults
        .first()
        .map(|listed| format!("it has a fault: {}", one_line(&listed.fault.message)));
    Err(error.into())
}
