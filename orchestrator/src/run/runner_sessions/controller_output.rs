//! Turns the end of a session into faults for the report, and text for the console.

use std::path::Path;

use crate::host::streams::eprint_line;
use crate::host::text::printable;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::span::Span;
use crate::results::report::github;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::sessions::SuiteRecordings;
use crate::run::session::stage_session::Session;
use crate::run::worker::controller::SessionEnd;
use crate::runners::protocol::{Problem, ProblemCode};

/// Prints what controllers printed, such as a coverage report, to stderr.
pub fn show_controller_output(output: &str) {
    if !output.trim().is_empty() {
        github::stop_commands();
        eprint_line(printable(output).trim_matches('\n'));
    }
}

/// Also saves the controller's output in `folder`, so that the faults can refer to it.
pub fn session_faults(
    session: &Session,
    suite: &str,
    end: &SessionEnd,
    folder: &Path,
) -> Vec<Fault> {
    let log_name = RunFolder::session_log_name(session.suite_number(suite));
    let output = save_output(&end.output, folder, log_name);
    let mut faults = match &end.problems {
        Ok(problems) => problems
            .iter()
            .map(|problem| fault_for(suite, problem))
            .collect(),
        Err(failure) => vec![Fault::new(
            FaultCode::Controller,
            Severity::Error,
            format!("suite {suite}: the pytest process that ends its session {failure}"),
        )],
    };
    for fault in &mut faults {
        fault.output.clone_from(&output);
    }
    faults
}

/// Returns `None` if there is no output, or if it cannot be written.
fn save_output(output: &str, folder: &Path, file: String) -> Option<Span> {
    if output.trim().is_empty() {
        return None;
    }
    std::fs::write(folder.join(&file), output).ok()?;
    Some(Span {
        file,
        start: 0,
        end: output.len() as u64,
    })
}

fn fault_for(suite: &str, problem: &Problem) -> Fault {
    let code = match problem.code {
        ProblemCode::Session => FaultCode::Session,
        ProblemCode::Coverage => FaultCode::Coverage,
    };
    let severity = if problem.is_warning {
        Severity::Warning
    } else {
        Severity::Error
    };
    let message = format!("suite {suite}: {}", problem.message);
    Fault::new(code, severity, message)
}

/// Warns that the suite's checks on a whole session, if it has any, were not applied to a share of
/// the results. `remedy` says what does apply them.
pub fn skipped_checks_warning(
    suite: &str,
    recorded: &SuiteRecordings,
    remedy: &str,
) -> Option<Fault> {
    let checks: Vec<_> = recorded.gates.iter().map(String::as_str).collect();
    let checks = checks.join(" and ");
    if checks.is_empty() {
        return None;
    }
    let message =
        format!("suite {suite}: its {checks} was not applied to these results alone: {remedy}");
    Some(Fault::new(FaultCode::Session, Severity::Warning, message))
}
