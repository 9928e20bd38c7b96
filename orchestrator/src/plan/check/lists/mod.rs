//! Finds the mistakes that show in the lists, waivers and stages alone, without any test file.

mod stages;
mod undeclared;
mod unreachable;
mod waivers;

use jiff::civil::Date;

use super::finding::Finding;
use super::input::CheckInput;

pub fn check(input: &CheckInput, today: Date) -> Vec<Finding> {
    let mut findings = waivers::expired(input, today);
    findings.extend(waivers::duplicates(input));
    for stage in &input.stages {
        findings.extend(stages::check(input, stage));
    }
    if input.is_whole_project {
        findings.extend(unreachable::blocks(input));
        findings.extend(unreachable::unregistered_files(input));
        findings.extend(undeclared::facts(input));
        findings.extend(undeclared::scopes(input));
    }
    findings
}
