//! Renders the workflow commands `::error` and `::warning`, which GitHub shows as annotations.

use super::finding::{Finding, ReportWithLogs, Subject, findings};
use crate::error::Diagnostic;
use crate::host::text::{printable, shortened};
use crate::runners::test_id::TestId;

/// GitHub keeps this many errors of a step, and as many warnings.
const MAX_PER_LEVEL: usize = 10;
/// GitHub's runner cuts a message off at 4,096 characters. The end of a traceback matters most, so
/// a long message loses its middle here instead.
const MAX_MESSAGE_BYTES: usize = 3800;
const MAX_TITLE_BYTES: usize = 200;

/// Where in the repository an annotation is shown.
pub struct SourceLocation {
    /// The path from the repository's root.
    pub file: String,
    pub line: Option<u32>,
}

/// Finds a test in the repository, given its id and its output.
pub type TestLocator<'a> = &'a dyn Fn(&TestId, &str) -> Option<SourceLocation>;

/// Turns the name of a file in a diagnostic into its path from the repository's root.
pub type FileLocator<'a> = &'a dyn Fn(&str) -> Option<String>;

struct Annotation {
    location: Option<SourceLocation>,
    title: String,
    message: String,
}

/// An error for each finding that blocks, and a warning for each other one.
pub fn of_stages(stages: &[ReportWithLogs], locate_test: TestLocator) -> String {
    let (errors, warnings): (Vec<_>, Vec<_>) =
        findings(stages).into_iter().partition(Finding::blocks);
    let annotate = |finding: &Finding| Annotation::of_finding(finding, locate_test);
    commands("error", &errors, annotate) + &commands("warning", &warnings, annotate)
}

/// An error for each diagnostic.
pub fn of_diagnostics(diagnostics: &[Diagnostic], locate_file: FileLocator) -> String {
    commands("error", diagnostics, |diagnostic| Annotation {
        location: diagnostic_location(diagnostic, locate_file),
        title: "ci-run".to_owned(),
        message: diagnostic.to_string(),
    })
}

fn diagnostic_location(diagnostic: &Diagnostic, locate: FileLocator) -> Option<SourceLocation> {
    let location = diagnostic.location.as_ref()?;
    Some(SourceLocation {
        file: locate(&location.file)?,
        // Line 0 stands for the whole file.
        line: (location.line > 0).then_some(location.line),
    })
}

/// A command for each item. If GitHub would drop some, the last command that it keeps says how many
/// more there are.
fn commands<T>(level: &str, items: &[T], annotate: impl Fn(&T) -> Annotation) -> String {
    let shown_count = if items.len() > MAX_PER_LEVEL {
        MAX_PER_LEVEL - 1
    } else {
        items.len()
    };
    let (shown, left_out) = items.split_at(shown_count);

    let mut text = String::new();
    for item in shown {
        text += &annotate(item).command(level);
    }
    if !left_out.is_empty() {
        let note = Annotation {
            location: None,
            title: "ci-run".to_owned(),
            message: format!("and {} more {level}s", left_out.len()),
        };
        text += &note.command(level);
    }
    text
}

impl Annotation {
    fn of_finding(finding: &Finding, locate_test: TestLocator) -> Self {
        let output = finding.read_output();
        let location = match finding.subject {
            Subject::Test(test) => locate_test(&test.id, &output),
            Subject::Fault(_) => None,
        };
        let kind = finding.kind();
        let stage = finding.stage_name();
        let mut title = format!("{kind} in {stage}: {}", finding.name());
        if !finding.others.is_empty() {
            title += &format!(" and {} more", finding.others.len());
        }
        Self {
            location,
            title,
            message: format!("{}\n\n{output}", finding.reason()),
        }
    }

    /// The line `::LEVEL file=FILE,line=LINE,title=TITLE::MESSAGE`.
    fn command(&self, level: &str) -> String {
        let mut properties = String::new();
        if let Some(location) = &self.location {
            properties += &format!("file={},", escape_property(&location.file));
            if let Some(line) = location.line {
                properties += &format!("line={line},");
            }
        }
        let title = shortened(&self.title, MAX_TITLE_BYTES);
        properties += &format!("title={}", escape_property(&title));

        // GitHub's runner makes no annotation of an empty message.
        let mut message = self.message.trim();
        if message.is_empty() {
            message = &self.title;
        }
        let message = shortened(&printable(message), MAX_MESSAGE_BYTES);
        format!("::{level} {properties}::{}\n", escape_message(&message))
    }
}

fn escape_message(text: &str) -> String {
    printable(text).replace('%', "%25").replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_message(text).replace(':', "%3A").replace(',', "%2C")
}
