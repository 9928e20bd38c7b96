//! Turns what the user typed into a stage, and a choice among its tests.

use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, Result};
use crate::host::text::one_line;
use crate::plan::select::narrow::Narrowing;
use crate::project::Project;
use crate::project::config::Suite;
use crate::project::config::stage::Stage;
use crate::results::folder;
use crate::results::folder::files::report::read_report;
use crate::results::verdict::Report;
use crate::runners::protocol::Filter;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// The flags that choose a stage and its tests.
pub struct StageChoice {
    /// `None` chooses the stage of the `failed` run, or else the project's only one.
    pub stage: Option<String>,
    /// Patterns for ids, or paths from the working directory.
    pub tests: Vec<String>,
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
        for typed in self.tests {
            let pattern = id_of_path(project, &typed).unwrap_or(typed);
            narrowing.tests.push(pattern);
        }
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

/// Turns a path into a test id. A shell completes paths from the working directory, but ids start
/// at their suite's root.
///
/// Returns `None` for text that is already an id, or that is no path in any suite.
fn id_of_path(project: &Project, typed: &str) -> Option<String> {
    let (file, inside_file) = typed.split_at(path_of(typed).len());
    let mut suites = project.config.suites.values();
    let is_explicit_path = file.starts_with(['.', '/']);
    if !is_explicit_path && suites.any(|suite| starts_an_id(project, suite, file)) {
        return None;
    }
    let path = Path::new(file).canonicalize().ok()?;
    let (suite, from_root) = innermost_suite(project, &path)?;
    if from_root.is_empty() {
        return None;
    }
    Some(format!("{}{from_root}{inside_file}", suite.prefix))
}

/// The suite whose root is the closest folder above `path`, and the path from that root.
fn innermost_suite<'p>(project: &'p Project, path: &'p Path) -> Option<(&'p Suite, &'p str)> {
    let mut candidates = Vec::new();
    for suite in project.config.suites.values() {
        if runner_of(suite).names_are_paths()
            && let Ok(root) = project.root.join(&suite.root).canonicalize()
            && let Ok(from_root) = path.strip_prefix(root)
            && let Some(from_root) = from_root.to_str()
        {
            candidates.push((suite, from_root));
        }
    }
    candidates
        .into_iter()
        .min_by_key(|(_, from_root)| from_root.len())
}

fn starts_an_id(project: &Project, suite: &Suite, file: &str) -> bool {
    if runner_of(suite).declared_tests(suite).is_some() {
        return runner_of(suite).selects_declared_test(suite, file);
    }
    if !runner_of(suite).names_are_paths() {
        // A Rust package is often named as its folder is, and then the package is meant.
        return !file.contains(['/', '.']);
    }
    let from_root = file.strip_prefix(&suite.prefix);
    from_root.is_some_and(|path| project.root.join(&suite.root).join(path).exists())
}
