//! Orders the findings of `check`, and renders them as text or JSON.

use serde_json::{Value, json};

use super::finding::{Finding, Severity};
use crate::host::text::{counted, one_line};

/// Whether warnings count as errors.
#[derive(Clone, Copy)]
pub enum Strictness {
    Normal,
    WarningsAreErrors,
}

/// The result of `check`.
pub struct CheckReport {
    findings: Vec<Finding>,
    strictness: Strictness,
}

impl CheckReport {
    /// Sorts the findings by file and line, and keeps one copy of a finding that several stages
    /// have in common.
    pub fn new(mut findings: Vec<Finding>, strictness: Strictness) -> Self {
        findings.sort();
        findings.dedup_by(|a, b| {
            a.location == b.location && a.code == b.code && a.message == b.message
        });
        Self {
            findings,
            strictness,
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|finding| self.severity_of(finding) == severity)
            .count()
    }

    pub fn to_json(&self) -> Value {
        let mut rows = Vec::new();
        for finding in &self.findings {
            rows.push(json!({
                "code": finding.code.name(),
                "severity": self.severity_of(finding).name(),
                "file": &*finding.location.file,
                "line": displayed_line(finding),
                "message": finding.message,
                "help": finding.help,
            }));
        }
        json!({"version": 1, "findings": rows})
    }

    /// Lists the findings, followed by the numbers of errors and warnings.
    pub fn to_text(&self) -> String {
        let findings: String = self
            .findings
            .iter()
            .map(|finding| render(finding, self.severity_of(finding)))
            .collect();
        let errors = counted(self.count(Severity::Error), "error");
        let warnings = counted(self.count(Severity::Warning), "warning");
        format!("{findings}{errors}, {warnings}\n")
    }

    fn severity_of(&self, finding: &Finding) -> Severity {
        match self.strictness {
            Strictness::Normal => finding.code.severity(),
            Strictness::WarningsAreErrors => Severity::Error,
        }
    }
}

fn render(finding: &Finding, severity: Severity) -> String {
    let headline = format!(
        "{}[{}] {}:{}: {}",
        severity.name(),
        finding.code.name(),
        finding.location.file,
        displayed_line(finding),
        finding.message
    );
    let mut text = format!("{}\n", one_line(&headline));

    let source_line = finding.location.text.trim();
    if !source_line.is_empty() {
        text += &format!("  | {}\n", one_line(source_line));
    }

    let help_lines: Vec<_> = finding.help.lines().map(one_line).collect();
    text += &format!("  help: {}\n", help_lines.join("\n      - "));
    text
}

/// A finding about a whole file has line 0, and is shown at the file's first line.
fn displayed_line(finding: &Finding) -> u32 {
    finding.location.line.max(1)
}
