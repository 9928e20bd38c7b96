//! Decides which objects of a store have expired.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::layout::USES;
use super::layout::{
    DURATIONS, HISTORY, KINDS, MEASURED, PASSES, PULLS, RESULTS, RUNS, TRUSTED, UPKEEP,
    holds_passes,
};
use crate::host::store::Entry;

/// Objects that expire together, when the newest of them has.
#[derive(Debug)]
pub struct Group {
    /// The prefix that holds them, or the key of an object that is alone in its group.
    pub prefix: String,
    /// Their keys, from the newest. If the deletion is cut short, a run then looks as it did at an
    /// earlier time, and never has results without their plan.
    pub keys: Vec<String>,
}

impl Group {
    pub fn is_lone_object(&self) -> bool {
        self.keys == [self.prefix.as_str()]
    }
}

/// The groups in which nothing was written since `cutoff`. Keys start after the layout's version.
pub fn expired_groups(mut entries: Vec<Entry>, cutoff: Timestamp) -> Vec<Group> {
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.modified));
    let mut last_writes = BTreeMap::new();
    for entry in &entries {
        for prefix in groups_of(&entry.name) {
            last_writes.entry(prefix).or_insert(entry.modified);
        }
    }

    // No pass may outlive a failure that cancels it, even if the deletion is cut short.
    entries.sort_by_key(|entry| !holds_passes(&entry.name));
    let mut expired: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for entry in entries {
        let widest_expired = groups_of(&entry.name)
            .into_iter()
            .find(|prefix| last_writes[prefix] < cutoff);
        if let Some(prefix) = widest_expired {
            expired.entry(prefix).or_default().push(entry.name);
        }
    }
    expired
        .into_iter()
        .map(|(prefix, keys)| Group { prefix, keys })
        .collect()
}

/// The groups that an object belongs to, from the widest. An object that is not ours has none.
fn groups_of(key: &str) -> Vec<String> {
    let names: Vec<&str> = key.split('/').collect();
    let owner_length = match names[0] {
        TRUSTED => 1,
        PULLS => 2,
        _ => return Vec::new(),
    };
    let Some([kind, first_name, deeper_names @ ..]) = names.get(owner_length..) else {
        return Vec::new();
    };
    if !KINDS.contains(kind) {
        return Vec::new();
    }

    let mut groups = Vec::new();
    if names[0] == PULLS {
        groups.push(names[..owner_length].join("/"));
    }
    if [RUNS, PASSES].contains(kind) && !deeper_names.is_empty() {
        groups.push(names[..owner_length + 2].join("/"));
    }
    let is_snapshot_or_pin =
        *kind == DURATIONS && *first_name != MEASURED && !deeper_names.is_empty();
    if [RESULTS, UPKEEP, HISTORY, USES].contains(kind) || is_snapshot_or_pin {
        groups.push(key.to_owned());
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    const CUTOFF: i64 = 100;

    fn expired_keys(objects: &[(&str, i64)]) -> Vec<String> {
        let at = |second| Timestamp::from_second(second).unwrap();
        let entries = objects.iter().map(|&(name, second)| Entry {
            name: name.to_owned(),
            modified: at(second),
        });
        let groups = expired_groups(entries.collect(), at(CUTOFF));
        groups.into_iter().flat_map(|group| group.keys).collect()
    }

    #[test]
    fn a_run_expires_whole_and_from_its_newest_object() {
        let expired = expired_keys(&[
            ("trusted/runs/old/plan", 1),
            ("trusted/runs/old/claims/0", 2),
            ("trusted/runs/old2/plan", 1),
            ("trusted/runs/old2/claims/0", CUTOFF),
        ]);
        assert_eq!(
            expired,
            ["trusted/runs/old/claims/0", "trusted/runs/old/plan"]
        );
    }

    #[test]
    fn a_pull_request_expires_whole() {
        let expired = expired_keys(&[
            ("trusted/passes/a", 1),
            ("pulls/1/passes/a", 1),
            ("pulls/12/passes/a", 1),
            ("pulls/12/results/old", 1),
            ("pulls/12/results/new", CUTOFF),
        ]);
        assert_eq!(expired, ["pulls/1/passes/a", "pulls/12/results/old"]);
    }

    #[test]
    fn a_commits_passes_expire_together_and_before_its_failures() {
        let expired = expired_keys(&[
            ("trusted/passes/old/A/A/c.1.passed", 1),
            ("trusted/passes/old/A/A/2.1.failed", 2),
            ("trusted/passes/used/A/A/2.1.failed", 1),
            ("trusted/passes/used/A/A/c.3.passed", CUTOFF),
            ("trusted/durations/measured/1-a.json", 1),
            ("trusted/durations/snapshots/a.json", 1),
        ]);
        let expected = [
            "trusted/durations/snapshots/a.json",
            "trusted/passes/old/A/A/c.1.passed",
            "trusted/passes/old/A/A/2.1.failed",
        ];
        assert_eq!(expired, expected);
    }

    #[test]
    fn other_files_never_expire() {
        let expired = expired_keys(&[
            ("notes.txt", 1),
            ("pulls", 1),
            ("pulls/notes.txt", 1),
            ("pulls/1/notes.txt", 1),
            ("pulls/1/runs", 1),
            ("pulls/1/models/weights", 1),
            ("trusted/runs/notes.txt", 1),
            ("other/runs/old/plan", 1),
        ]);
        assert!(expired.is_empty(), "{expired:?}");
    }
}
