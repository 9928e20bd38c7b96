//! Finds waivers that have expired or are listed twice.

use std::collections::HashMap;

use jiff::civil::Date;

use crate::error::Location;
use crate::plan::check::finding::{Code, Finding};
use crate::plan::check::input::CheckInput;
use crate::project::lists::entry::Entry;
use crate::project::lists::waivers::find_expiry_date;

/// Checks both the waiver file and the waivers that are written on entries.
pub fn expired(input: &CheckInput, today: Date) -> Vec<Finding> {
    let mut findings = Vec::new();
    for waiver in input.waivers() {
        if let Some(last_day) = waiver.until
            && last_day < today
        {
            findings.push(expired_waiver(&waiver.location, last_day));
        }
    }
    for entry in input.entries() {
        if let Some(last_day) = last_day_of_inline_waiver(entry)
            && last_day < today
        {
            findings.push(expired_waiver(&entry.location, last_day));
        }
    }
    findings
}

fn last_day_of_inline_waiver(entry: &Entry) -> Option<Date> {
    let reason = entry.waiver.as_ref()?.reason.as_ref()?;
    find_expiry_date(reason)?.ok()
}

fn expired_waiver(location: &Location, last_day: Date) -> Finding {
    let message = format!("this waiver was meant to last until {last_day}");
    let help = "see with --run-waived whether it passes now; \
                then remove the waiver, or set a later day";
    Finding::new(Code::ExpiredWaiver, location, message, help)
}

/// Reports each waiver that has the same scope and name as an earlier one.
pub fn duplicates(input: &CheckInput) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut latest_lines = HashMap::new();
    for waiver in input.waivers() {
        let key = (&waiver.scope, &waiver.name);
        if let Some(earlier_line) = latest_lines.insert(key, waiver.location.line) {
            findings.push(Finding::new(
                Code::DuplicateWaiver,
                &waiver.location,
                format!("`{}` is also waived on line {earlier_line}", waiver.name),
                "keep one of them; only the last counts",
            ));
        }
    }
    findings
}
