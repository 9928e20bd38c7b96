//! Puts one collection together from several, each made with as many GPUs as its files' tests get.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;

use super::catalog::Collection;
use crate::runners::selector::path_of;

/// The files whose tests all get the same number of GPUs, by that number. `gpus_of` takes a test's name.
pub fn files_by_gpus(
    collection: &Collection,
    gpus_of: impl Fn(&str) -> u32,
) -> BTreeMap<u32, Vec<String>> {
    let mut files = IndexMap::new();
    for test in &collection.collected.tests {
        let gpus = Some(gpus_of(test));
        let agreed = files.entry(path_of(test)).or_insert(gpus);
        if *agreed != gpus {
            *agreed = None;
        }
    }
    // A file may skip itself, or fail, for the very reason that it sees too few.
    for one in collection
        .unusable
        .iter()
        .filter(|one| !one.node.is_empty())
    {
        files
            .entry(&one.node)
            .or_insert_with(|| Some(gpus_of(&format!("{}::", one.node))));
    }
    let mut by_gpus = BTreeMap::<_, Vec<_>>::new();
    for (file, gpus) in files {
        if let Some(gpus) = gpus {
            by_gpus.entry(gpus).or_default().push(file.to_owned());
        }
    }
    by_gpus
}

/// Takes these files' tests from `other`, which was collected with the same filters, and puts them last.
pub fn replace_files(collection: &mut Collection, files: &[String], other: Collection) {
    let files: HashSet<_> = files.iter().map(String::as_str).collect();
    let own = std::mem::take(&mut collection.collected.tests);
    let is_theirs = |test: &String| {
        files.contains(path_of(test))
            || test
                .match_indices('/')
                .any(|(at, _)| files.contains(&test[..at]))
    };
    let tests = &mut collection.collected.tests;
    let own_places = append(tests, own, |test| !is_theirs(test));
    let other_places = append(tests, other.collected.tests, is_theirs);

    for (kept, more) in collection
        .collected
        .kept
        .iter_mut()
        .zip(&other.collected.kept)
    {
        if let (Ok(kept), Ok(more)) = (kept, more) {
            *kept = [moved(kept, &own_places), moved(more, &other_places)].concat();
        }
    }
    let own_ties = collection
        .collected
        .ties
        .iter()
        .map(|tie| moved(tie, &own_places));
    collection.collected.ties = own_ties
        .chain(
            other
                .collected
                .ties
                .iter()
                .map(|tie| moved(tie, &other_places)),
        )
        .collect();
    collection
        .collected
        .deselected
        .extend(other.collected.deselected);
    collection
        .unusable
        .retain(|one| !files.contains(one.node.as_str()));
    for one in other.unusable {
        if collection
            .unusable
            .iter()
            .all(|known| known.node != one.node)
        {
            collection.unusable.push(one);
        }
    }
}

/// Appends the wanted tests, and returns the new place of each, if it has one.
fn append(
    all: &mut Vec<String>,
    tests: Vec<String>,
    is_wanted: impl Fn(&String) -> bool,
) -> Vec<Option<usize>> {
    let mut places = Vec::new();
    for test in tests {
        places.push(is_wanted(&test).then_some(all.len()));
        all.extend(Some(test).filter(&is_wanted));
    }
    places
}

fn moved(indexes: &[usize], places: &[Option<usize>]) -> Vec<usize> {
    indexes.iter().filter_map(|&index| places[index]).collect()
}
