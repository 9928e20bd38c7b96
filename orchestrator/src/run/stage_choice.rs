//! Turns what the user typed into a stage, and a choice among its tests.

use std::path::{Path, PathBuf};

use super::typed_paths;
use crate::error::{Diagnostic, Result};
use crate::host::text::one_line;
use crate::plan::select::narrow::Narrowing;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::results::folder;
use crate::results::folder::files::report::read_report;
use crate::results::verdict::Report;
use crate::runners::protocol::Filter;

/// The flags that choose a stage and its tests.
pub struct StageChoice {
    /// `None` chooses the stage of the `failed` run, or else the project's only one.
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
        let stage_name = self.stage.as_deref().or(narrowing.earlier_stage.as_deref());
        let stage = project.stage(stage_name)?;
        for typed in &self.tests {
            typed_paths::add_test(project, typed, &mut narrowing);
        }
        typed_paths::add_paths(project, &self.paths, &mut narrowing);
        narrowing.filters = self.filters;
        narrowing.run_waived = self.run_waived;
        narrowing.check_filters(&project.config)?;
        Ok((stage, narrowing))
    }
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
