//! Updates a durations file of pytest-split's, in such a way that pytest-split can still use it.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;

use super::keys::{file_of_node_id, possible_groups, without_wrapper};
use super::recorded::{Durations, round_for_storage};

/// The name of the file that pytest-split reads by default.
const DEFAULT_FILE_NAME: &str = ".test_durations";

/// The times in a file of pytest-split's, by their keys exactly as they are written there.
pub struct PytestSplitFile(BTreeMap<String, f64>);

/// The two formats that pytest-split reads.
#[derive(Deserialize)]
#[serde(untagged)]
enum Format {
    Object(BTreeMap<String, f64>),
    Pairs(Vec<(String, f64)>),
}

impl PytestSplitFile {
    /// Parses the file if it is pytest-split's, and returns `None` if it is in ci-run's own format.
    /// An empty file has no format yet, so its name decides.
    pub fn recognise(file_name: &str, text: &str) -> Option<Self> {
        if text.trim().is_empty() {
            let has_default_name = file_name.ends_with(DEFAULT_FILE_NAME);
            return has_default_name.then(|| Self(BTreeMap::new()));
        }
        match serde_json::from_str(text).ok()? {
            Format::Object(times) if times.contains_key("version") => None,
            Format::Object(times) => Some(Self(times)),
            Format::Pairs(pairs) => Some(Self(pairs.into_iter().collect())),
        }
    }

    /// Like `Durations::update_with`. To keep the diff small, every key keeps its spelling, and a
    /// time that does not change is not rounded.
    pub fn update_with(&mut self, measured: &Durations, is_gone: impl Fn(&str) -> bool) {
        let before = self.times_by_id();
        // The file may hold tests that are in none of our suites, so a test is removed only if
        // other tests of its file have just run.
        let files_run: HashSet<_> = measured
            .tests
            .keys()
            .map(|id| file_of_node_id(id))
            .collect();
        let mut after = Durations::of_tests(before.clone());
        after.update_with(&spread_setups_over_tests(measured), |id| {
            is_gone(id) && files_run.contains(file_of_node_id(id))
        });
        self.apply_changes(&before, after.tests);
    }

    fn times_by_id(&self) -> BTreeMap<String, f64> {
        self.0
            .iter()
            .map(|(key, &seconds)| (without_wrapper(key).to_owned(), seconds))
            .collect()
    }

    /// Removes, changes and adds keys by the difference between two tables of times by test id.
    fn apply_changes(&mut self, before: &BTreeMap<String, f64>, after: BTreeMap<String, f64>) {
        self.0
            .retain(|key, _| after.contains_key(without_wrapper(key)));
        for (key, seconds) in &mut self.0 {
            let id = without_wrapper(key);
            if after[id] != before[id] {
                *seconds = round_for_storage(after[id]);
            }
        }
        for (id, seconds) in after {
            if !before.contains_key(&id) {
                self.0.insert(id, round_for_storage(seconds));
            }
        }
    }

    /// The text in pytest-split's own layout, so that updates by either tool make small diffs.
    pub fn to_text(&self) -> String {
        let lines: Vec<_> = self
            .0
            .iter()
            .map(|(key, seconds)| format!("\n    {}: {seconds:?}", to_ascii_json(key)))
            .collect();
        format!("{{{}\n}}\n", lines.join(","))
    }
}

/// pytest-split's format has no place for the set-up of a file or class. This divides each set-up
/// evenly among the tests of its group.
fn spread_setups_over_tests(measured: &Durations) -> Durations {
    let mut group_sizes: HashMap<&str, f64> = HashMap::new();
    for id in measured.tests.keys() {
        for group in groups_with_setup(measured, id) {
            *group_sizes.entry(group).or_default() += 1.0;
        }
    }
    let mut tests = BTreeMap::new();
    for (id, seconds) in &measured.tests {
        let setup_share: f64 = groups_with_setup(measured, id)
            .map(|group| measured.setup[group] / group_sizes[group])
            .sum();
        tests.insert(without_wrapper(id).to_owned(), seconds + setup_share);
    }
    Durations::of_tests(tests)
}

fn groups_with_setup<'a>(measured: &'a Durations, id: &'a str) -> impl Iterator<Item = &'a str> {
    possible_groups(id).filter(|group| measured.setup.contains_key(*group))
}

/// A JSON string with everything but ASCII escaped, because pytest-split opens the file in the
/// locale's encoding.
fn to_ascii_json(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    let mut ascii = String::with_capacity(json.len());
    for code_unit in json.encode_utf16() {
        match u8::try_from(code_unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(char::from(byte)),
            _ => ascii.push_str(&format!("\\u{code_unit:04x}")),
        }
    }
    ascii
}
