//! Updates a file of pytest-split's, which that tool must still be able to use.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;

use super::{Durations, enclosing, rounded, unwrapped};

/// The name that pytest-split reads by default.
const ITS_NAME: &str = ".test_durations";

/// The file's values, by their keys as they are written there.
pub struct PytestSplitFile(BTreeMap<String, f64>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Form {
    Object(BTreeMap<String, f64>),
    Pairs(Vec<(String, f64)>),
}

impl PytestSplitFile {
    /// `None` for a file in our own format. One that holds nothing yet goes by its name.
    pub fn recognise(file_name: &str, text: &str) -> Option<Self> {
        if text.trim().is_empty() {
            return file_name.ends_with(ITS_NAME).then(|| Self(BTreeMap::new()));
        }
        match serde_json::from_str(text).ok()? {
            Form::Object(values) => (!values.contains_key("version")).then_some(Self(values)),
            Form::Pairs(pairs) => Some(Self(pairs.into_iter().collect())),
        }
    }

    /// As [`Durations::learn`]. A value that stays the same keeps all its digits, and every key its spelling.
    pub fn learn(&mut self, measured: &Durations, gone: impl Fn(&str) -> bool) {
        let before: BTreeMap<_, _> = self
            .0
            .iter()
            .map(|(key, &seconds)| (unwrapped(key).to_owned(), seconds))
            .collect();
        // pytest-split may know tests that no suite holds, so only a file that ran here can lose any.
        let files_run: HashSet<_> = measured.tests.keys().map(|id| file_of_key(id)).collect();
        let mut after = Durations {
            tests: before.clone(),
            setup: BTreeMap::new(),
        };
        after.learn(&with_setup_in_tests(measured), |id| {
            gone(id) && files_run.contains(file_of_key(id))
        });

        self.0
            .retain(|key, _| after.tests.contains_key(unwrapped(key)));
        for (key, seconds) in &mut self.0 {
            let id = unwrapped(key);
            if after.tests[id] != before[id] {
                *seconds = rounded(after.tests[id]);
            }
        }
        let new = after
            .tests
            .into_iter()
            .filter(|(id, _)| !before.contains_key(id));
        self.0
            .extend(new.map(|(id, seconds)| (id, rounded(seconds))));
    }

    /// Laid out as pytest-split does it, so that the two tools' updates make small diffs.
    pub fn to_text(&self) -> String {
        let line =
            |(key, seconds): (&String, &f64)| format!("\n    {}: {seconds:?}", ascii_json(key));
        format!(
            "{{{}\n}}\n",
            self.0.iter().map(line).collect::<Vec<_>>().join(",")
        )
    }
}

/// The format has no place for the set-up of a file or class, so its tests share that evenly.
fn with_setup_in_tests(measured: &Durations) -> Durations {
    let groups_of = |id: &str| {
        let groups = enclosing(id).filter_map(|group| measured.setup.get_key_value(group));
        groups
            .map(|(group, &seconds)| (group.as_str(), seconds))
            .collect::<Vec<_>>()
    };
    let mut sizes = HashMap::<&str, f64>::new();
    for (group, _) in measured.tests.keys().flat_map(|id| groups_of(id)) {
        *sizes.entry(group).or_default() += 1.0;
    }
    let tests = measured.tests.iter().map(|(id, own)| {
        let shares = groups_of(id)
            .into_iter()
            .map(|(group, seconds)| seconds / sizes[group]);
        (unwrapped(id).to_owned(), own + shares.sum::<f64>())
    });
    Durations {
        tests: tests.collect(),
        setup: BTreeMap::new(),
    }
}

/// pytest-split opens the file in the locale's encoding.
fn ascii_json(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escaped).collect()
}

/// The keys of this format are pytest's node ids, which start with their file.
fn file_of_key(key: &str) -> &str {
    key.split_once("::").map_or(key, |(file, _)| file)
}
