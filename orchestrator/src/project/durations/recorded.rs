//! The table of recorded times, and its text in ci-run's own format.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::keys::without_wrapper;
use crate::project::lists::entry::Entry;

/// The version of ci-run's own format.
pub const VERSION: u64 = 1;

/// Times in seconds, either from a durations file or as one run measured them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Durations {
    /// The time of each test, by id.
    pub tests: BTreeMap<String, f64>,
    /// The time of each shared set-up, by group: a file, a `file::Class` or `server:NAME`.
    pub setup: BTreeMap<String, f64>,
}

impl Durations {
    /// Times of tests only, with no shared set-up.
    pub(super) fn of_tests(tests: BTreeMap<String, f64>) -> Self {
        Self {
            tests,
            setup: BTreeMap::new(),
        }
    }

    /// The recorded time of a test. Like a key, the id may be that of TensorRT-LLM's wrapper test.
    pub fn seconds(&self, id: &str) -> Option<f64> {
        self.tests.get(without_wrapper(id)).copied()
    }

    /// Adds the `est_time` of each registered file that has no recorded time and no waiver.
    pub fn with_estimates(mut self: Arc<Self>, entries: Option<&[Entry]>) -> Arc<Self> {
        for entry in entries.unwrap_or_default() {
            if entry.waiver.is_none()
                && let Some(estimate) = entry.est_time
            {
                let tests = &mut Arc::make_mut(&mut self).tests;
                tests
                    .entry(entry.text.clone())
                    .or_insert(estimate.as_secs_f64());
            }
        }
        self
    }

    /// The text in ci-run's own format: sorted and rounded, with one value a line.
    pub fn to_text(&self) -> String {
        let tests = format_table(&self.tests);
        let setup = format_table(&self.setup);
        format!("{{\n  \"version\": {VERSION},\n  \"tests\": {tests},\n  \"setup\": {setup}\n}}\n")
    }
}

/// Rounds to a tenth of a millisecond.
pub fn round_for_storage(seconds: f64) -> f64 {
    (seconds * 1e4).round() / 1e4
}

fn format_table(times: &BTreeMap<String, f64>) -> String {
    if times.is_empty() {
        return "{}".to_owned();
    }
    let mut lines = Vec::new();
    for (key, &seconds) in times {
        let quoted_key = serde_json::Value::from(key.as_str());
        let seconds = round_for_storage(seconds);
        lines.push(format!("    {quoted_key}: {seconds:?}"));
    }
    format!("{{\n{}\n  }}", lines.join(",\n"))
}
