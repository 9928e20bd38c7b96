//! Finds scripts that leave out some or all of their tests when Python runs them.

use std::collections::HashMap;

use crate::plan::check::finding::{Code, Finding, MAX_NAMES, abbreviated_list};
use crate::plan::check::input::{CheckInput, has_skip_marker};
use crate::project::lists::entry::Action;
use crate::project::lists::waivers::StageWaivers;
use crate::project::python::entry_point::EntryPoint;
use crate::project::python::sources::{PathContent, Sources, SuitePath};

const HELP: &str = "under `if __name__ == \"__main__\":`, call `sys.exit(pytest.main([__file__]))`";

/// Checks only the scripts that are meant to run.
pub fn check(input: &CheckInput, sources: &Sources) -> Vec<Finding> {
    let enabled_scripts = EnabledScripts::new(input);
    let mut findings = Vec::new();
    for (script, content) in sources {
        let PathContent::Python(file) = content else {
            continue;
        };
        let Some(entry_point) = &file.entry_point else {
            continue;
        };
        if !enabled_scripts.contains(script) {
            continue;
        }
        if entry_point.idle {
            findings.push(no_entry_point(input, script, entry_point));
        } else {
            findings.extend(unrun_tests(entry_point));
        }
    }
    findings
}

/// Decides which scripts are meant to run.
struct EnabledScripts<'e> {
    input: &'e CheckInput<'e>,
    /// The waivers that apply to every stage.
    unscoped_waivers: StageWaivers,
    /// For each entry's text, whether at least one line lists it without `SKIP`.
    is_entry_enabled: HashMap<&'e str, bool>,
}

impl<'e> EnabledScripts<'e> {
    fn new(input: &'e CheckInput) -> Self {
        let mut is_entry_enabled = HashMap::new();
        for entry in input.entries() {
            let is_enabled = is_entry_enabled.entry(entry.text.as_str()).or_insert(false);
            *is_enabled |= !has_skip_marker(entry);
        }
        Self {
            input,
            unscoped_waivers: input.waivers.for_scopes(&[]),
            is_entry_enabled,
        }
    }

    fn contains(&self, script: &SuitePath) -> bool {
        let prefix = &self.input.config.suites[&script.suite].prefix;
        let id = format!("{prefix}{}", script.path);
        let waiver = self.unscoped_waivers.for_entry(&id);
        if waiver.is_some_and(|waiver| waiver.action == Action::Skip) {
            return false;
        }
        match self.is_entry_enabled.get(id.as_str()) {
            Some(&is_enabled) => is_enabled,
            // No entry names the script, but it may run as part of a folder or of its whole suite.
            None => !self.input.lists.unregistered.contains_key(&id),
        }
    }
}

fn no_entry_point(input: &CheckInput, script: &SuitePath, entry_point: &EntryPoint) -> Finding {
    let path = &script.path;
    let names = entry_point.unrun.iter().map(|(name, _)| name.as_str());
    let names = abbreviated_list(names, MAX_NAMES);
    let message = if names.is_empty() {
        format!("`python {path}` runs no test")
    } else {
        format!("`python {path}` runs none of its tests: {names}")
    };
    let file_start = input.location_in_suite(&script.suite, path, 1);
    let location = entry_point.guard.as_ref().unwrap_or(&file_start);
    Finding::new(Code::NoEntryPoint, location, message, HELP)
}

fn unrun_tests(entry_point: &EntryPoint) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, location) in &entry_point.unrun {
        let message = format!("`__main__` never runs `{name}`");
        findings.push(Finding::new(Code::UnrunTest, location, message, HELP));
    }
    for (name, location) in &entry_point.called_by_hand {
        let message = format!("`__main__` never runs the parameters of `{name}`");
        findings.push(Finding::new(Code::UnrunTest, location, message, HELP));
    }
    findings
}
