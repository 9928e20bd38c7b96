//! The names of the objects that hold passes and failures. A listing alone shows which ones count.

use std::collections::BTreeMap;

use crate::host::hash::is_commit_hash;
use crate::host::store::Entry;

/// The prefix under which all splits of the stage have their objects.
///
/// A merge may have no project file to say which stage a split belongs to. So the family is the
/// name without any `-NUMBER` at its end, and several stages may share it.
pub fn family_prefix(commit: &str, split: &str) -> String {
    // The commit may come from another machine's journal, so it is not trusted as a key.
    let commit = if is_commit_hash(commit) {
        commit
    } else {
        "unknown"
    };
    let mut family = split;
    while let Some((rest, number)) = family.rsplit_once('-')
        && !rest.is_empty()
        && number.parse::<u32>().is_ok()
    {
        family = rest;
    }
    format!("passes/{commit}/{family}")
}

pub const OPEN: &str = "open";
pub const FAILED: &str = "failed";
pub const NONE: &str = "none";

/// The name of an object with a run's failures, taken apart.
#[derive(Clone, Copy)]
pub struct FailuresName<'n> {
    pub whole: &'n str,
    pub split: &'n str,
    pub run: &'n str,
    pub sequence: u32,
    /// [`OPEN`], [`FAILED`] or [`NONE`].
    pub state: &'n str,
}

impl<'n> FailuresName<'n> {
    fn parse(whole: &'n str) -> Option<Self> {
        let (split, rest) = whole.split_once('/')?;
        let (rest, state) = rest.rsplit_once('.')?;
        let (run, sequence) = rest.rsplit_once('.')?;
        if ![OPEN, FAILED, NONE].contains(&state) {
            return None;
        }
        Some(Self {
            whole,
            split,
            run,
            sequence: sequence.parse().ok()?,
            state,
        })
    }
}

/// The latest object of each run in a family's listing.
pub fn latest_failures(listing: &[Entry]) -> Vec<FailuresName<'_>> {
    let mut names: Vec<_> = listing
        .iter()
        .filter_map(|entry| FailuresName::parse(&entry.name))
        .collect();
    // Of two objects with one number, the one that cancels more comes last, and so counts.
    names.sort_by_key(|name| (name.sequence, name.state != NONE, name.state == OPEN));
    let mut by_run = BTreeMap::new();
    for name in names {
        by_run.insert((name.split, name.run), name);
    }
    by_run.into_values().collect()
}
