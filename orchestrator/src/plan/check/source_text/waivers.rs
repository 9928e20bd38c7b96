//! Finds waivers that name something that no file defines.

use super::names::{mistake_in_glob, mistake_in_name, unknown_declared_test};
use super::suites::{NamedSuite, suites_of_waiver};
use crate::plan::check::finding::{CORRECT_OR_REMOVE, Code, Finding};
use crate::plan::check::input::CheckInput;
use crate::project::config::Config;
use crate::project::lists::waivers::{NameGlob, Waiver};
use crate::project::python::sources::{PathContent, Sources};
use crate::runners::registry::runner_of;

pub fn check(input: &CheckInput, sources: &Sources) -> Vec<Finding> {
    input
        .waivers_of_tests()
        .filter_map(|waiver| check_waiver(input.config, waiver, sources))
        .collect()
}

/// A waiver is stale if the files of every suite prove that it names no test.
pub fn check_waiver(config: &Config, waiver: &Waiver, sources: &Sources) -> Option<Finding> {
    let mut helps = Vec::new();
    for suite in suites_of_waiver(config, &waiver.name) {
        helps.push(help_if_stale_in(suite, waiver, sources)?);
    }
    let help = helps.first().map_or(CORRECT_OR_REMOVE, String::as_str);
    Some(stale_waiver(waiver, help))
}

/// Builds the finding for a waiver that names nothing.
pub fn stale_waiver(waiver: &Waiver, help: &str) -> Finding {
    let name = &waiver.name;
    let message = format!("`{name}` names no entry and no test, so it waives nothing");
    Finding::new(Code::StaleWaiver, &waiver.location, message, help)
}

/// Returns `None` if the waiver may name a test of this suite.
fn help_if_stale_in(suite: NamedSuite, waiver: &Waiver, sources: &Sources) -> Option<String> {
    let runner = runner_of(suite.config);
    let name = suite.config.without_prefix(&waiver.name);
    if let Some(declared) = runner.declared_tests(suite.config) {
        let is_waived = |test: &&str| {
            *test == name || (!suite.config.exact && runner.covering_names(test).contains(&name))
        };
        if declared.iter().any(is_waived) {
            return None;
        }
        return Some(unknown_declared_test(suite, &waiver.name, declared).help);
    }
    if !suite.names_are_paths() {
        return None;
    }
    if let Some(PathContent::Folder) = sources.get(&suite.path(name)) {
        let help = "waive its files: a waiver covers a folder only where that is an entry";
        return Some(help.to_owned());
    }
    let mistake = match NameGlob::of(name) {
        Some(glob) => mistake_in_glob(suite, name, &glob.files, sources),
        None => mistake_in_name(suite, name, sources),
    };
    mistake.map(|mistake| mistake.help)
}
