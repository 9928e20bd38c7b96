//! Combines several collections of one suite, each made with a different number of GPUs.
//!
//! The tests of a file can depend on how many GPUs it sees at import. Each file is therefore
//! collected with the number of GPUs that its tests will get.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;

use super::catalog::{Collection, UncollectedPath};
use crate::runners::selector::path_of;

/// Groups the files by the number of GPUs that their tests get. A file whose tests get different
/// numbers is left out. `gpus_of` takes a test's name.
pub fn files_by_gpus(
    collection: &Collection,
    gpus_of: impl Fn(&str) -> u32,
) -> BTreeMap<u32, Vec<String>> {
    // `None` marks a file whose tests disagree.
    let mut gpus_of_file = IndexMap::new();
    for test in &collection.collected.tests {
        let gpus = Some(gpus_of(test));
        let agreed = gpus_of_file.entry(path_of(test)).or_insert(gpus);
        if *agreed != gpus {
            *agreed = None;
        }
    }
    // A file may have skipped itself, or failed, precisely because it saw too few GPUs.
    for uncollected in &collection.uncollected {
        if !uncollected.is_whole_suite() {
            let any_test = format!("{}::", uncollected.path);
            gpus_of_file
                .entry(&uncollected.path)
                .or_insert_with(|| Some(gpus_of(&any_test)));
        }
    }

    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (file, gpus) in gpus_of_file {
        if let Some(gpus) = gpus {
            files.entry(gpus).or_default().push(file.to_owned());
        }
    }
    files
}

/// Replaces the tests of these files and folders with those of `replacement`, and puts them last.
///
/// Both collections must have been made with the same filters.
pub fn replace_files(collection: &mut Collection, files: &[String], replacement: Collection) {
    let files: HashSet<_> = files.iter().map(String::as_str).collect();
    let target = &mut collection.collected;
    let source = replacement.collected;

    let old_tests = std::mem::take(&mut target.tests);
    let old_positions = append_if(&mut target.tests, old_tests, |test| !is_in(&files, test));
    let source_positions = append_if(&mut target.tests, source.tests, |test| is_in(&files, test));

    // The results of the filters and the ties refer to tests by position.
    for (kept, source_kept) in target.filter_matches.iter_mut().zip(&source.filter_matches) {
        if let (Ok(kept), Ok(source_kept)) = (kept, source_kept) {
            *kept = old_positions.translate(kept);
            kept.extend(source_positions.translate(source_kept));
        }
    }
    for tie in &mut target.ties {
        *tie = old_positions.translate(tie);
    }
    for tie in &source.ties {
        target.ties.push(source_positions.translate(tie));
    }
    target.deselected.extend(source.deselected);

    replace_uncollected(&mut collection.uncollected, &files, replacement.uncollected);
}

fn replace_uncollected(
    paths: &mut Vec<UncollectedPath>,
    files: &HashSet<&str>,
    new_paths: Vec<UncollectedPath>,
) {
    paths.retain(|uncollected| !files.contains(uncollected.path.as_str()));
    for uncollected in new_paths {
        if paths.iter().all(|known| known.path != uncollected.path) {
            paths.push(uncollected);
        }
    }
}

/// Whether the test's file, or a folder above that file, is one of these paths.
fn is_in(paths: &HashSet<&str>, test: &str) -> bool {
    let mut folders = test.match_indices('/').map(|(end, _)| &test[..end]);
    paths.contains(path_of(test)) || folders.any(|folder| paths.contains(folder))
}

/// For each test of one collection, its position in the combined collection, if it was kept.
struct NewPositions(Vec<Option<usize>>);

impl NewPositions {
    fn translate(&self, old_positions: &[usize]) -> Vec<usize> {
        old_positions
            .iter()
            .filter_map(|&position| self.0[position])
            .collect()
    }
}

fn append_if(
    combined: &mut Vec<String>,
    tests: Vec<String>,
    is_wanted: impl Fn(&str) -> bool,
) -> NewPositions {
    let mut positions = Vec::new();
    for test in tests {
        if is_wanted(&test) {
            positions.push(Some(combined.len()));
            combined.push(test);
        } else {
            positions.push(None);
        }
    }
    NewPositions(positions)
}
