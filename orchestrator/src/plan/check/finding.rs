//! What a check reports.

use serde::Serialize;

use crate::error::{Diagnostic, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    UnknownTest,
    EmptySelector,
    ImportError,
    StaleWaiver,
    DuplicateId,
    ShadowedTest,
    PartitionGap,
    UnstableCollection,
    BadSyntax,
    NoEntryPoint,
    NearMiss,
    StaleBaseline,
    UnlistedTest,
    UnrunTest,
    UnreachableBlock,
    UnknownFact,
    ExpiredWaiver,
    DuplicateEntry,
    DuplicateWaiver,
    UnmatchedPattern,
    UnmatchedPath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

impl Code {
    pub fn describe(self) -> (&'static str, Severity) {
        match self {
            Self::UnknownTest => ("unknown-test", Severity::Error),
            Self::EmptySelector => ("empty-selector", Severity::Error),
            Self::ImportError => ("import-error", Severity::Error),
            Self::StaleWaiver => ("stale-waiver", Severity::Error),
            Self::DuplicateId => ("duplicate-id", Severity::Error),
            Self::ShadowedTest => ("shadowed-test", Severity::Error),
            Self::PartitionGap => ("partition-gap", Severity::Error),
            Self::UnstableCollection => ("unstable-collection", Severity::Error),
            Self::BadSyntax => ("bad-syntax", Severity::Error),
            Self::NoEntryPoint => ("no-entry-point", Severity::Error),
            Self::NearMiss => ("near-miss", Severity::Error),
            Self::StaleBaseline => ("stale-baseline", Severity::Error),
            Self::UnrunTest => ("unrun-test", Severity::Warning),
            Self::UnlistedTest => ("unlisted-test", Severity::Warning),
            Self::UnreachableBlock => ("unreachable-block", Severity::Warning),
            Self::UnknownFact => ("unknown-fact", Severity::Warning),
            Self::ExpiredWaiver => ("expired-waiver", Severity::Warning),
            Self::DuplicateEntry => ("duplicate-entry", Severity::Warning),
            Self::DuplicateWaiver => ("duplicate-waiver", Severity::Warning),
            Self::UnmatchedPattern => ("unmatched-pattern", Severity::Warning),
            Self::UnmatchedPath => ("unmatched-path", Severity::Warning),
        }
    }

    pub fn at(
        self,
        location: &Location,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Finding {
        Finding {
            location: location.clone(),
            code: self,
            message: message.into(),
            help: help.into(),
        }
    }

    /// `place` and `help` stand in where the diagnostic has none.
    pub fn of(self, diagnostic: Diagnostic, place: &Location, help: &str) -> Finding {
        let Diagnostic {
            location,
            message,
            help: own,
        } = diagnostic;
        self.at(
            location.as_ref().unwrap_or(place),
            message,
            own.as_deref().unwrap_or(help),
        )
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub location: Location,
    pub code: Code,
    pub message: String,
    pub help: String,
}

/// In the order of files and lines, and each once however many stages met it.
pub fn tidy(findings: &mut Vec<Finding>) {
    findings.sort();
    findings
        .dedup_by(|a, b| (&a.location, a.code, &a.message) == (&b.location, b.code, &b.message));
}

/// The first few names, and the number of the others.
pub fn some_of<'n>(names: impl IntoIterator<Item = &'n str>, shown: usize) -> String {
    let names = Vec::from_iter(names);
    match names.len().saturating_sub(shown) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..shown].join(", ")),
    }
}
