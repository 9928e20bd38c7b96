//! Completes the history of a file that once did not import.
//!
//! Such a file is recorded only when it fails. Any result of one of its tests shows that it imported.

use std::collections::BTreeMap;

use super::past_result::PastResult;
use super::store::{History, TestHistory};
use crate::error::Result;
use crate::project::config::Config;
use crate::results::verdict::Outcome;
use crate::runners::test_id::TestId;

/// For each such file, a pass for each part that ran some of its tests, by its start and stage.
pub struct Imports(BTreeMap<String, BTreeMap<(String, String), PastResult>>);

impl Imports {
    /// `stage_of` is as for [`History::read`].
    pub fn read(
        history: &History,
        config: &Config,
        stage_of: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let file_of = |id: &str| TestId::in_project(config, id).file().to_owned();
        let mut files = Vec::new();
        history.read(
            |id| file_of(id) == id,
            &stage_of,
            |file| files.push(file.id),
        )?;
        files.sort();

        let is_inside_one = |id: &str| {
            let file = file_of(id);
            file != id && files.binary_search(&file).is_ok()
        };
        let mut passes: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        history.read(is_inside_one, &stage_of, |test| {
            let of_file = passes.entry(file_of(&test.id)).or_default();
            for result in test.results {
                let part = (result.started.clone(), result.stage.clone());
                let pass = PastResult {
                    outcome: Outcome::Passed.name().to_owned(),
                    duration_s: 0.0,
                    ..result
                };
                of_file.insert(part, pass);
            }
        })?;
        Ok(Self(passes))
    }

    /// Adds the passes, if `test` is such a file.
    pub fn complete(&mut self, test: &mut TestHistory) {
        let Some(passes) = self.0.remove(&test.id) else {
            return;
        };
        // The passes go first, so that a failure of the same part comes after its pass.
        test.results.splice(..0, passes.into_values());
        test.results
            .sort_by(|left, right| left.started.cmp(&right.started));
    }
}
