//! Sends annotations and a step summary to GitHub Actions. Outside of Actions, nothing is sent.
//!
//! Workflow commands go to stderr, which GitHub's runner also reads, so that stdout holds only the
//! command's data.

use std::env;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use super::files::log_reader;
use super::files::read_trimmed_report;
use crate::error::{Diagnostic, Error};
use crate::host::mutex::lock;
use crate::host::streams::eprint_line;
use crate::host::{random, secrets};
use crate::project::Project;
use crate::results::pipeline::Pipeline;
use crate::results::report::markup::annotations::{self, SourceLocation};
use crate::results::report::markup::finding::ReportWithLogs;
use crate::results::report::markup::{markdown, traceback};
use crate::results::verdict::Report;
use crate::runners::test_id::TestId;

/// GitHub drops a step summary that is larger than this.
const MAX_SUMMARY_BYTES: u64 = 1 << 20;
const MAX_TRIAGE_BYTES: usize = 100 << 10;
/// Separates our text from whatever the step summary already holds.
const SUMMARY_SEPARATOR: &str = "\n\n";

/// While workflow commands are stopped, this holds the token that resumes them.
static RESUME_TOKEN: Mutex<Option<String>> = Mutex::new(None);

/// Whether this process runs in a step of GitHub Actions.
pub fn is_in_actions() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Makes GitHub's runner ignore workflow commands.
///
/// Call this before text from tests or other programs reaches stderr unfiltered. It does not
/// protect stdout, because the runner keeps the order of lines only within one stream.
pub fn stop_commands() {
    let mut resume_token = lock_resume_token();
    if is_in_actions() && resume_token.is_none() {
        let token = format!("ci-run-{}", random::token());
        eprint_line(&format!("::stop-commands::{token}"));
        *resume_token = Some(token);
    }
}

/// Undoes `stop_commands`, if that was called.
pub fn resume_commands() {
    let mut resume_token = lock_resume_token();
    if let Some(token) = resume_token.take() {
        // A command must start a line, and the last output may not have ended with a line break.
        eprint_line(&format!("\n::{token}::"));
    }
}

fn lock_resume_token() -> MutexGuard<'static, Option<String>> {
    lock(&RESUME_TOKEN)
}

/// Sends annotations, and a step summary that starts with `heading`. Each report comes with the
/// folder that holds its logs. Without a project, annotations point at no file.
pub fn publish(project: Option<&Project>, heading: &str, reports: &[(&Report, PathBuf)]) {
    publish_stages(project, heading, reports, |_| false);
}

fn publish_stages(
    project: Option<&Project>,
    heading: &str,
    reports: &[(&Report, PathBuf)],
    allows_failure_of: impl Fn(&str) -> bool,
) {
    if !is_in_actions() {
        return;
    }
    let log_readers: Vec<_> = reports
        .iter()
        .map(|(_, folder)| log_reader(folder))
        .collect();
    let stages: Vec<_> = reports
        .iter()
        .zip(&log_readers)
        .map(|((report, _), logs)| ReportWithLogs {
            report,
            logs,
            allow_failure: allows_failure_of(&report.stage),
        })
        .collect();

    resume_commands();
    let commands = annotations::of_stages(&stages, &|id, output| locate_test(project?, id, output));
    send_commands(&commands);
    append_step_summary(|max_bytes| markdown::render(heading, &stages, max_bytes));
}

/// Sends annotations and a step summary for all stages of the pipeline in `folder`.
pub fn publish_pipeline(project: Option<&Project>, pipeline: &Pipeline, folder: &Path) {
    if !is_in_actions() {
        return;
    }
    let reports: Vec<_> = pipeline
        .stages
        .iter()
        .map(|stage| read_trimmed_report(folder, stage))
        .collect();
    let reports_with_folders: Vec<_> = reports
        .iter()
        .map(|report| (report, folder.join(&report.stage)))
        .collect();
    let mut heading = markdown::heading(pipeline);
    if let Some(triage) = &pipeline.triage {
        heading += &markdown::triage(triage, MAX_TRIAGE_BYTES);
    }
    publish_stages(project, &heading, &reports_with_folders, |stage| {
        pipeline.allows_failure_of(stage)
    });
}

/// Sends annotations for an error that ended the command before it had a report.
pub fn annotate_error(error: &Error) {
    if !is_in_actions() {
        return;
    }
    let commands = match error {
        Error::Input(diagnostics) => annotations::of_diagnostics(diagnostics, &locate_project_file),
        _ => {
            let diagnostic = Diagnostic::new(error.message());
            annotations::of_diagnostics(&[diagnostic], &locate_project_file)
        }
    };
    send_commands(&commands);
}

fn send_commands(commands: &str) {
    for command in commands.lines() {
        eprint_line(command);
    }
}

/// Appends Markdown to the step summary. `render` receives the number of bytes that still fit.
/// A failure only causes a warning, and changes no verdict.
pub fn append_step_summary(render: impl FnOnce(usize) -> String) {
    let path = PathBuf::from(env::var_os("GITHUB_STEP_SUMMARY").unwrap_or_default());
    if !is_in_actions() || path.as_os_str().is_empty() {
        return;
    }
    if let Err(cause) = append_to_summary_file(&path, render) {
        eprint_line(&format!(
            "warning: cannot write the step summary to {}: {cause}",
            path.display()
        ));
    }
}

fn append_to_summary_file(path: &Path, render: impl FnOnce(usize) -> String) -> io::Result<()> {
    let mut file = OpenOptions::new().create(true).append(true).open(path)?;
    let used_bytes = file.metadata()?.len() + SUMMARY_SEPARATOR.len() as u64;
    let free_bytes = MAX_SUMMARY_BYTES.saturating_sub(used_bytes) as usize;

    let mut text = render(free_bytes);
    secrets::mask_in_place(&mut text);
    if text.is_empty() || text.len() > free_bytes {
        tracing::debug!(
            bytes = text.len(),
            free_bytes,
            "not adding to the step summary"
        );
        return Ok(());
    }
    file.write_all(format!("{SUMMARY_SEPARATOR}{text}").as_bytes())
}

/// Finds a test's file by trying each suite's root. If the id names no file that exists, the place
/// of a panic in the test's output is used instead.
fn locate_test(project: &Project, id: &TestId, output: &str) -> Option<SourceLocation> {
    for suite in project.config.suites.values() {
        let Some(test_file) = id.file().strip_prefix(&suite.prefix) else {
            continue;
        };
        let root = project.root.join(&suite.root);
        if let Some(file) = path_in_repository(&root.join(test_file)) {
            let line = traceback::first_frame_line(test_file, output);
            return Some(SourceLocation { file, line });
        }
        if let Some((panic_file, line)) = traceback::panic_location(output)
            && let Some(file) = path_in_repository(&root.join(panic_file))
        {
            let line = Some(line);
            return Some(SourceLocation { file, line });
        }
    }
    None
}

/// Finds a file that a diagnostic names. Such names start at the project's root, which is the
/// current directory or one above it.
fn locate_project_file(file: &str) -> Option<String> {
    let current_dir = env::current_dir().ok()?;
    current_dir
        .ancestors()
        .find_map(|root| path_in_repository(&root.join(file)))
}

/// The file's path from the root of GitHub's checkout, or `None` if it is no file in there.
fn path_in_repository(file: &Path) -> Option<String> {
    let workspace = env::var_os("GITHUB_WORKSPACE").unwrap_or(".".into());
    let checkout = Path::new(&workspace).canonicalize().ok()?;
    let file = file.canonicalize().ok()?;
    if !file.is_file() {
        return None;
    }
    let relative = file.strip_prefix(checkout).ok()?;
    relative.to_str().map(str::to_owned)
}
