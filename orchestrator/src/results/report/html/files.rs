//! The files that the page links to, and the tests that wrote them.

use std::collections::{BTreeMap, HashMap};

use index_vec::IndexSlice;
use serde::Serialize;

use super::indexes::TestIndex;
use crate::results::journal::Journal;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::ReportedTest;

/// The page links to about this many files of a stage at most, shared equally among its parts.
const MAX_LINKED_FILES: usize = 500;

/// All paths start at the stage's folder.
#[derive(Default, Serialize)]
pub struct LinkedFiles {
    listed: Vec<String>,
    /// For each part that has more files than are listed, how many more.
    left_out: BTreeMap<String, usize>,
    /// The artifacts that each test wrote, whether or not they are listed.
    by_test: BTreeMap<TestIndex, Vec<String>>,
}

impl LinkedFiles {
    /// `files_by_part` has the files that exist, by the name of their part.
    pub fn new(
        files_by_part: Vec<(&str, Vec<String>)>,
        tests: &[ReportedTest],
        journals: &[&Journal],
    ) -> Self {
        let mut linked = Self::default();
        let writers = writers_of_artifacts(IndexSlice::from_slice(tests), journals);
        let max_per_part = MAX_LINKED_FILES.div_ceil(files_by_part.len().max(1));
        for (part, mut files) in files_by_part {
            for file in &files {
                if let Some(&test) = writers.get(file) {
                    linked.by_test.entry(test).or_default().push(file.clone());
                }
            }
            // A flood of artifacts must not push the part's own logs off the list.
            files.sort_by_key(|file| file.matches('/').count() > 1);
            if files.len() > max_per_part {
                linked
                    .left_out
                    .insert(part.to_owned(), files.len() - max_per_part);
                files.truncate(max_per_part);
            }
            linked.listed.extend(files);
        }
        linked
    }
}

/// For each artifact, the test that wrote it last.
fn writers_of_artifacts(
    tests: &IndexSlice<TestIndex, [ReportedTest]>,
    journals: &[&Journal],
) -> HashMap<String, TestIndex> {
    let mut indexes = None;
    let mut writers = HashMap::new();
    for journal in journals {
        for attempt in journal
            .attempts()
            .filter(|attempt| !attempt.artifacts.is_empty())
        {
            // Most runs have no artifacts, and need not pay for this map.
            let indexes: &HashMap<_, _> = indexes.get_or_insert_with(|| {
                let ids = tests
                    .iter_enumerated()
                    .map(|(index, test)| (test.id.as_str(), index));
                ids.collect()
            });
            let Some(&index) = indexes.get(attempt.test.as_str()) else {
                continue;
            };
            for file in &attempt.artifacts {
                writers.insert(
                    format!("{}/{}/{file}", journal.begin.part, RunFolder::ARTIFACTS),
                    index,
                );
            }
        }
    }
    writers
}
