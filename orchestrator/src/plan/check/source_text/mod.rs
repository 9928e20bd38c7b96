//! Checks entries and waivers against the text of test files, without importing them.
//!
//! These checks report only what the text proves. If an import could make a name valid, it is not
//! a finding. `paths.rs` says which files the caller must read first.

mod entries;
mod names;
pub mod paths;
mod scripts;
mod shadowed;
mod suites;
mod timeouts;
pub mod waivers;

use std::collections::HashSet;

use super::finding::{Code, Finding};
use super::input::CheckInput;
use crate::project::python::sources::{PathContent, Sources, SuitePath};

/// Runs all the checks of this folder, as `check --static` does.
pub fn check(input: &CheckInput, sources: &Sources) -> Vec<Finding> {
    let mut findings = entries::check(input, sources);
    findings.extend(waivers::check(input, sources));
    findings.extend(timeouts::check(input, sources));
    findings.extend(syntax_errors(input, sources));
    findings.extend(tests_that_never_run(input, sources, &HashSet::new()));
    findings
}

/// Finds the tests that a file defines but that cannot run. A collection does not show these, so
/// `check` looks for them with or without `--static`.
///
/// `collected_names` holds the names of the functions and classes that were collected, if any.
pub fn tests_that_never_run(
    input: &CheckInput,
    sources: &Sources,
    collected_names: &HashSet<&str>,
) -> Vec<Finding> {
    let mut findings = shadowed::check(sources, collected_names);
    findings.extend(scripts::check(input, sources));
    findings
}

fn syntax_errors(input: &CheckInput, sources: &Sources) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (SuitePath { suite, path }, content) in sources {
        if let PathContent::Unparsable(error) = content {
            let file_start = input.location_in_suite(suite, path, 1);
            let finding = Finding::from_diagnostic(Code::BadSyntax, error.clone(), &file_start, "");
            findings.push(finding);
        }
    }
    findings
}
