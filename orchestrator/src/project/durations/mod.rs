//! Recorded times: of each test, and of the set-up that a group of tests shares.

mod parse;
mod pytest_split;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::lists::entry::Entry;
use crate::error::Diagnostic;

pub use pytest_split::PytestSplitFile;

const VERSION: u64 = 1;
/// The weight of a new measurement against the stored value.
const SMOOTHING: f64 = 0.5;
/// A measurement this near the stored value, as a share of it or in seconds, changes nothing.
const NOISE_SHARE: f64 = 0.2;
const NOISE_SECONDS: f64 = 0.02;
/// A shorter set-up is not worth a line in the file.
const LEAST_SETUP: f64 = 0.05;

/// Seconds by test id, and by group: a file, a `file::Class` or `server:NAME`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Durations {
    pub tests: BTreeMap<String, f64>,
    pub setup: BTreeMap<String, f64>,
}

impl Durations {
    /// Reads our format, or either of pytest-split's.
    pub fn parse(file_name: &str, text: &str) -> Result<Self, Diagnostic> {
        parse::parse(file_name, text)
    }

    /// The recorded time of a test, whose id may be wrapped as a key may.
    pub fn seconds(&self, id: &str) -> Option<f64> {
        self.tests.get(unwrapped(id)).copied()
    }

    /// Takes a registration's `est_time` for each file that has no recorded time.
    pub fn or_estimates(mut self: Arc<Self>, entries: Option<&[Entry]>) -> Arc<Self> {
        for entry in entries
            .into_iter()
            .flatten()
            .filter(|entry| entry.waiver.is_none())
        {
            if let Some(time) = entry.est_time {
                Arc::make_mut(&mut self)
                    .tests
                    .entry(entry.text.clone())
                    .or_insert(time.as_secs_f64());
            }
        }
        self
    }

    /// Our format: sorted, one value a line, rounded to a tenth of a millisecond.
    pub fn to_text(&self) -> String {
        let (tests, setup) = (object(&self.tests), object(&self.setup));
        format!("{{\n  \"version\": {VERSION},\n  \"tests\": {tests},\n  \"setup\": {setup}\n}}\n")
    }

    /// Takes in what a run measured, and forgets the tests that are `gone`. All else stays.
    pub fn learn(&mut self, measured: &Durations, gone: impl Fn(&str) -> bool) {
        let new_setups: BTreeSet<&str> = (measured.setup.iter())
            .filter(|&(group, &seconds)| seconds >= LEAST_SETUP && !self.setup.contains_key(group))
            .map(|(group, _)| group.as_str())
            .collect();
        for (id, &seconds) in &measured.tests {
            // The old time may hold a set-up that now has its own line, and would count it twice.
            if enclosing(id).any(|group| new_setups.contains(group)) {
                self.tests.remove(id);
            }
            smooth(&mut self.tests, id, seconds);
        }
        for (group, &seconds) in &measured.setup {
            if seconds < LEAST_SETUP {
                self.setup.remove(group);
            } else {
                smooth(&mut self.setup, group, seconds);
            }
        }
        // The machine that planned may lack a test that the one which ran has.
        self.tests
            .retain(|id, _| measured.tests.contains_key(id) || !gone(id));
        let inhabited: BTreeSet<&str> = self.tests.keys().flat_map(|id| enclosing(id)).collect();
        self.setup
            .retain(|group, _| group.starts_with("server:") || inhabited.contains(group.as_str()));
    }
}

/// Every name that a file or class of this test could have.
fn enclosing(id: &str) -> impl Iterator<Item = &str> {
    id.match_indices("::")
        .chain(id.match_indices(' '))
        .map(|(end, _)| &id[..end])
        .chain([id])
}

fn smooth(values: &mut BTreeMap<String, f64>, key: &str, measured: f64) {
    let stored = values.entry(key.to_owned()).or_insert(measured);
    if (measured - *stored).abs() > (*stored * NOISE_SHARE).max(NOISE_SECONDS) {
        *stored += (measured - *stored) * SMOOTHING;
    }
}

/// TensorRT-LLM runs each `unittest/` entry through one wrapper test, and records it under that test's id.
fn unwrapped(key: &str) -> &str {
    key.strip_prefix("test_unittests.py::test_unittests_v2[")
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(key)
}

fn rounded(seconds: f64) -> f64 {
    (seconds * 1e4).round() / 1e4
}

fn object(values: &BTreeMap<String, f64>) -> String {
    if values.is_empty() {
        return "{}".to_owned();
    }
    let line = |(key, seconds): (&String, &f64)| {
        format!(
            "    {}: {:?}",
            serde_json::Value::from(key.as_str()),
            rounded(*seconds)
        )
    };
    format!(
        "{{\n{}\n  }}",
        values.iter().map(line).collect::<Vec<_>>().join(",\n")
    )
}
