//! What a step of GitHub Actions gets. Elsewhere, all of this does nothing.
//!
//! Workflow commands go to standard error, which the runner reads too, so that standard output stays data.

use std::env;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::annotations::{self, Place};
use super::finding::{Finding, Stage};
use super::{files, markdown};
use crate::error::{Diagnostic, Error};
use crate::host::random;
use crate::host::streams::say;
use crate::project::Project;
use crate::results::folder::report_file::read_report;
use crate::results::pipeline::Pipeline;
use crate::results::verdict::Report;
use crate::runners::test_id::TestId;

/// GitHub drops a step's summary that is any larger.
const SUMMARY_BYTES: u64 = 1 << 20;

/// The word that makes the runner heed commands again, while it does not.
static RESUME: Mutex<Option<String>> = Mutex::new(None);

pub fn is_here() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Call before others' text reaches standard error as it is. The runner keeps order only within one stream.
pub fn stop_commands() {
    let mut resume = RESUME.lock().unwrap_or_else(PoisonError::into_inner);
    if is_here() && resume.is_none() {
        let word = format!("ci-run-{}", random::token());
        say(&format!("::stop-commands::{word}"));
        *resume = Some(word);
    }
}

pub fn resume_commands() {
    if let Some(word) = RESUME.lock().unwrap_or_else(PoisonError::into_inner).take() {
        // The last output may have left its line open.
        say(&format!("\n::{word}::"));
    }
}

/// Annotations, and a step summary that starts with `heading`. Each report comes with its folder.
pub fn publish(project: Option<&Project>, heading: &str, reports: &[(&Report, PathBuf)]) {
    if !is_here() {
        return;
    }
    let logs: Vec<_> = reports
        .iter()
        .map(|(_, folder)| files::logs(folder))
        .collect();
    let stages: Vec<_> = reports
        .iter()
        .zip(&logs)
        .map(|((report, _), logs)| Stage { report, logs })
        .collect();
    resume_commands();
    annotations::of_stages(&stages, &|id, output| locate(project?, id, output))
        .lines()
        .for_each(say);
    summarise(|room| markdown::render(heading, &stages, room));
}

/// The same for the stages of the pipeline in `folder`.
pub fn publish_pipeline(project: Option<&Project>, pipeline: &Pipeline, folder: &Path) {
    if !is_here() {
        return;
    }
    let read = |stage: &String| {
        // As in the pipeline's verdict, a stage with no report is red.
        let mut report = read_report(&folder.join(stage)).unwrap_or(Report {
            stage: stage.clone(),
            ..Report::default()
        });
        report.tests.retain(Finding::is_about);
        report.tests.shrink_to_fit();
        report
    };
    let reports: Vec<_> = pipeline.stages.iter().map(read).collect();
    let reports: Vec<_> = reports
        .iter()
        .map(|report| (report, folder.join(&report.stage)))
        .collect();
    publish(project, &markdown::heading(pipeline), &reports);
}

/// Annotations for what ended a command before it had a report.
pub fn refuse(error: &Error) {
    if is_here() {
        let whole = [Diagnostic::new(error.message())];
        let diagnostics = if let Error::Input(diagnostics) = error {
            diagnostics
        } else {
            &whole[..]
        };
        // Such files are named from the project root, which is here or above.
        let locate = |file: &str| {
            env::current_dir()
                .ok()?
                .ancestors()
                .find_map(|root| in_repository(&root.join(file)))
        };
        annotations::of_diagnostics(diagnostics, &locate)
            .lines()
            .for_each(say);
    }
}

/// Adds to the step's summary what `render` makes of the bytes that are left. A failure changes no verdict.
pub fn summarise(render: impl FnOnce(usize) -> String) {
    let Some(path) =
        env::var_os("GITHUB_STEP_SUMMARY").filter(|path| is_here() && !path.is_empty())
    else {
        return;
    };
    let written = OpenOptions::new()
        .create(true)
        .append(true)
        .open(&path)
        .and_then(|mut file| {
            let room = SUMMARY_BYTES.saturating_sub(file.metadata()?.len() + 2);
            let mut text = render(room as usize);
            crate::host::secrets::mask_in_place(&mut text);
            if text.is_empty() || text.len() as u64 > room {
                Ok(())
            } else {
                file.write_all(format!("\n\n{text}").as_bytes())
            }
        });
    if let Err(cause) = written {
        say(&format!(
            "warning: cannot write the step summary to {}: {cause}",
            Path::new(&path).display()
        ));
    }
}

fn locate(project: &Project, id: &TestId, output: &str) -> Option<Place> {
    project.config.suites.values().find_map(|suite| {
        let root = project.root.join(&suite.root);
        let file = id.file().strip_prefix(&suite.prefix)?;
        let own =
            in_repository(&root.join(file)).map(|path| (path, annotations::line_in(file, output)));
        own.or_else(|| {
            let (file, line) = annotations::panic_in(output)?;
            Some((in_repository(&root.join(file))?, Some(line)))
        })
    })
}

fn in_repository(file: &Path) -> Option<String> {
    let checkout = Path::new(&env::var_os("GITHUB_WORKSPACE").unwrap_or(".".into()))
        .canonicalize()
        .ok()?;
    let file = file.canonicalize().ok().filter(|file| file.is_file())?;
    Some(file.strip_prefix(checkout).ok()?.to_str()?.to_owned())
}
