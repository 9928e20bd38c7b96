//! Decides which stages a shared run's verdict covers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::project::config::stage::{Stage, split_name};

/// What a merge must know of a stage, so that it needs no project file. The store holds these, so
/// add fields with defaults, and change none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StageEntry {
    /// The name that the job was given.
    pub name: String,
    /// The name without a split's number.
    pub base: String,
    /// How many splits the stage has.
    pub splits: u32,
    pub gpu: Option<String>,
    pub allow_failure: bool,
}

impl StageEntry {
    pub fn of(stage: &Stage) -> Self {
        Self {
            name: stage.name.clone(),
            base: stage.base.clone(),
            splits: stage.config.splits,
            gpu: stage.config.gpu.clone(),
            allow_failure: stage.config.allow_failure,
        }
    }

    /// A stage of which nothing else is known.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            base: name.to_owned(),
            splits: 1,
            ..Self::default()
        }
    }

    /// The entries that together have all tests of this one's stage.
    pub fn with_other_splits(&self) -> Vec<Self> {
        if self.name == self.base {
            return vec![self.clone()];
        }
        let split = |number| Self {
            name: split_name(&self.base, number),
            ..self.clone()
        };
        (1..=self.splits).map(split).collect()
    }

    /// With one split, `NAME` and `NAME-1` are the same.
    fn is_whole_stage(&self, name: &str) -> bool {
        self.base == name || (self.splits == 1 && split_name(&self.base, 1) == name)
    }
}

/// The stages to judge, with the splits of each next to each other. A stage that is asked for
/// counts even if no job has joined it, and so do the splits that belong with one that is joined.
///
/// If none is asked for, all that are joined count.
pub fn stages_to_judge(
    asked_for: &[StageEntry],
    joined: &BTreeMap<String, StageEntry>,
) -> Vec<StageEntry> {
    let mut stages = Vec::new();
    if asked_for.is_empty() {
        stages.extend(joined.values().flat_map(StageEntry::with_other_splits));
    }
    for asked in asked_for {
        stages.extend(matching_entries(asked, joined));
    }
    // Of two names that differ only in their number, the shorter has the lower number.
    stages.sort_by_cached_key(|entry| (entry.base.clone(), entry.name.len(), entry.name.clone()));
    stages.dedup_by(|left, right| left.name == right.name);
    stages
}

fn matching_entries(asked: &StageEntry, joined: &BTreeMap<String, StageEntry>) -> Vec<StageEntry> {
    let mut matching = Vec::new();
    for entry in joined.values() {
        if entry.is_whole_stage(&asked.name) {
            matching.extend(entry.with_other_splits());
        } else if entry.name == asked.name {
            matching.push(entry.clone());
        }
    }
    if matching.is_empty() {
        matching.push(asked.clone());
    }
    matching
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(name: &str, base: &str, splits: u32) -> (String, StageEntry) {
        let entry = StageEntry {
            base: base.to_owned(),
            splits,
            ..StageEntry::named(name)
        };
        (name.to_owned(), entry)
    }

    #[test]
    fn a_stage_or_split_with_no_job_is_judged_too() {
        let joined = BTreeMap::from([
            entry("A-2", "A", 3),
            entry("B", "B", 1),
            entry("C-1", "C", 1),
        ]);
        let cases = [
            ("", "A-1 A-2 A-3 B C-1"),
            ("A", "A-1 A-2 A-3"),
            ("A-2", "A-2"),
            ("A-3", "A-3"),
            ("B-1 B", "B"),
            ("D C", "C-1 D"),
        ];
        for (asked_for, expected) in cases {
            let asked_for: Vec<_> = asked_for
                .split_whitespace()
                .map(StageEntry::named)
                .collect();
            let stages = stages_to_judge(&asked_for, &joined);
            let names: Vec<_> = stages.into_iter().map(|entry| entry.name).collect();
            assert_eq!(names.join(" "), expected);
        }
    }
}
