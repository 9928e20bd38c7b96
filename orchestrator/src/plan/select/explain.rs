//! The error messages for entries that cannot be resolved, with suggestions of similar names.

use super::catalog::Catalog;
use super::resolve::Problem;
use crate::error::Diagnostic;
use crate::project::lists::entry::Entry;
use crate::project::syntax::nearest::{nearest, suggest};
use crate::runners::test_id::TestId;

/// The most names that one message suggests.
const NAMES_PER_MESSAGE: usize = 3;

// `check --static` reports the same problems without a catalog.
pub const NO_SUITE_MESSAGE: &str = "no suite takes this entry";
pub const NO_SUITE_HELP: &str = "add its start to a suite's `match`";
pub const SYNTAX_HELP: &str = "write a test id, or paths and options as for the runner";

/// Only this many wrong entries get suggestions of similar names. More than that have a common
/// cause, and a search for each of them would only delay the errors.
const MAX_ERRORS_WITH_SUGGESTIONS: usize = 50;

/// Whether the error for an unknown name lists the most similar real names, which is expensive.
#[derive(Clone, Copy, PartialEq)]
pub enum Suggestions {
    Search,
    Omit,
}

impl Suggestions {
    /// The choice for an error that follows this many others.
    pub fn after(earlier_errors: usize) -> Self {
        if earlier_errors < MAX_ERRORS_WITH_SUGGESTIONS {
            Self::Search
        } else {
            Self::Omit
        }
    }
}

impl Catalog<'_> {
    /// Describes the problem of an entry.
    pub fn explain(
        &self,
        entry: &Entry,
        problem: &Problem,
        suggestions: Suggestions,
    ) -> Diagnostic {
        let error = match problem {
            Problem::NoSuite => Diagnostic::new(NO_SUITE_MESSAGE).help(NO_SUITE_HELP),
            Problem::Syntax(cause) => Diagnostic::new(cause.clone()).help(SYNTAX_HELP),
            Problem::Unknown(name) if name.starts_with('/') || name.starts_with("../") => {
                Diagnostic::new(format!("`{name}` is not a path under the suite's root"))
                    .help("start the path at the root, or give the suite a `root` that holds it")
            }
            Problem::Unknown(name) if suggestions == Suggestions::Search => {
                unknown_name_error(name, &self.similar_names(name))
            }
            Problem::Unknown(name) => unknown_name_error(name, &[]),
            Problem::NotExact(suite) => self.not_exact_error(entry, suite),
            Problem::Deselected(suite) => {
                let message =
                    format!("the options of suite {suite} deselect every test of this entry");
                Diagnostic::new(message).help(
                    "look for -m, -k or --deselect in the suite's or stage's `args`, \
                     and in pytest's addopts",
                )
            }
            Problem::Empty(count) => {
                let message = format!("its options keep none of the {count} tests under its paths");
                Diagnostic::new(message).help("correct the expression or remove the entry")
            }
        };
        error.at(entry.location.clone())
    }

    fn not_exact_error(&self, entry: &Entry, suite: &str) -> Diagnostic {
        let examples: Vec<_> = self
            .starting_with(&entry.text)
            .take(NAMES_PER_MESSAGE)
            .map(|test| self.tests[test].id.as_str())
            .collect();
        let message = format!("suite {suite} is `exact`, and this is not one test's id");
        Diagnostic::new(message).help(format!("list each test, such as:\n{}", examples.join("\n")))
    }

    /// The real names that are most similar to this one: files if it looks like a path, and
    /// otherwise ids, preferably of the same file.
    pub fn similar_names(&self, name: &str) -> Vec<&str> {
        let id = TestId::in_project(self.config, name);
        let all_ids = self.tests.iter().map(|test| &test.id);
        if id.file() == name {
            let mut files: Vec<_> = all_ids.map(TestId::file).collect();
            files.dedup();
            return nearest(name, files, NAMES_PER_MESSAGE);
        }
        let mut candidates: Vec<_> = self
            .starting_with(id.file())
            .map(|test| self.tests[test].id.as_str())
            .collect();
        if candidates.is_empty() {
            candidates = all_ids.map(TestId::as_str).collect();
            candidates.dedup();
        }
        nearest(name, candidates, NAMES_PER_MESSAGE)
    }
}

fn unknown_name_error(name: &str, similar_names: &[&str]) -> Diagnostic {
    let help = suggest(
        similar_names,
        "correct the entry or remove it; paths start at the suite's root",
    );
    Diagnostic::new(format!("no test matches `{name}`")).help(help)
}
