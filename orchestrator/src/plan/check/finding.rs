//! A finding is one mistake that `check` reports, with its location and advice.

use crate::error::{Diagnostic, Location};

/// The kind of a finding. Findings at the same location are printed in this order.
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
    ShortTimeout,
    DuplicateEntry,
    DuplicateWaiver,
    UnmatchedPattern,
    UnmatchedPath,
}

/// Only errors make `check` fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

impl Code {
    pub fn name(self) -> &'static str {
        self.name_and_severity().0
    }

    /// Returns the severity that applies without `--strict`.
    pub fn severity(self) -> Severity {
        self.name_and_severity().1
    }

    fn name_and_severity(self) -> (&'static str, Severity) {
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
            Self::ShortTimeout => ("short-timeout", Severity::Warning),
            Self::DuplicateEntry => ("duplicate-entry", Severity::Warning),
            Self::DuplicateWaiver => ("duplicate-waiver", Severity::Warning),
            Self::UnmatchedPattern => ("unmatched-pattern", Severity::Warning),
            Self::UnmatchedPath => ("unmatched-path", Severity::Warning),
        }
    }
}

/// One mistake in the project. Findings sort by file and line.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub location: Location,
    pub code: Code,
    pub message: String,
    /// Advice on the repair. Any lines after the first are printed as a list.
    pub help: String,
}

impl Finding {
    pub fn new(
        code: Code,
        location: &Location,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self {
            location: location.clone(),
            code,
            message: message.into(),
            help: help.into(),
        }
    }

    /// The defaults apply if the diagnostic has no location or no help.
    pub fn from_diagnostic(
        code: Code,
        diagnostic: Diagnostic,
        default_location: &Location,
        default_help: &str,
    ) -> Self {
        let location = diagnostic.location.as_ref().unwrap_or(default_location);
        let help = diagnostic.help.as_deref().unwrap_or(default_help);
        Self::new(code, location, diagnostic.message, help)
    }
}

/// The help for an unknown name in an entry or waiver, if no similar name exists.
pub const CORRECT_OR_REMOVE: &str = "correct it or remove it; paths start at the suite's root";

/// A message lists this many names, unless it has a reason to list more or fewer.
pub const MAX_NAMES: usize = 5;

/// Joins the first `limit` names and counts the rest, as in "a, b and 3 more".
pub fn abbreviated_list<'n>(names: impl IntoIterator<Item = &'n str>, limit: usize) -> String {
    let names: Vec<_> = names.into_iter().collect();
    if names.len() <= limit {
        return names.join(", ");
    }
    let omitted = names.len() - limit;
    format!("{} and {omitted} more", names[..limit].join(", "))
}
