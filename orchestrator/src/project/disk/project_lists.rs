//! A project's test lists and waivers, read from the paths that its settings give.

use std::path::{Path, PathBuf};

use super::lists::{read_lists, read_waivers};
use super::project::Project;
use super::registered::add_registered_files;
use crate::error::Result;
use crate::project::config::stage::Stage;
use crate::project::lists::condition::MissingFact;
use crate::project::lists::entry::Entry;
use crate::project::lists::test_db::{self, Lists};
use crate::project::lists::waivers::Waivers;
use crate::project::near_miss::near_misses;
use crate::project::syntax::source::fail_if_any;

impl Project {
    /// Reads the lists, and adds the test files that register themselves.
    pub fn lists(&self) -> Result<Lists> {
        self.lists_with_context(None)
    }

    /// Like [`Self::lists`], but also reads the `.txt` list of a context that no stage uses.
    pub fn lists_with_context(&self, extra_context: Option<&str>) -> Result<Lists> {
        let stages = self.config.stages.values();
        let wanted_contexts: Vec<_> = stages
            .filter_map(|stage| stage.context.as_deref())
            .chain(extra_context)
            .collect();
        let mut lists =
            match self.input_path(self.config.test_db.as_deref(), self.config.test_db_path()) {
                Some(path) => read_lists(&path, &self.root, &wanted_contexts)?,
                None => Lists::default(),
            };
        add_registered_files(self, &mut lists)?;
        Ok(lists)
    }

    /// The entries that the stage's facts select, for all its splits together.
    ///
    /// Returns `None` for a stage without a context, which runs every test.
    pub fn entries(&self, stage: &Stage) -> Result<Option<Vec<Entry>>> {
        let Some(context) = &stage.config.context else {
            return Ok(None);
        };
        let lists = self.cache.lists_or_read(|| self.lists())?;
        fail_if_any(near_misses(&self.config, stage, &lists))?;

        let blocks = &lists.context(context)?.blocks;
        let scopes = stage.scopes_of_all_splits();
        let entries = test_db::select(blocks, &stage.facts(), MissingFact::Passes, Some(&scopes));
        Ok(Some(entries.into_iter().cloned().collect()))
    }

    pub fn waivers(&self) -> Result<Waivers> {
        match self.input_path(self.config.waives.as_deref(), self.config.waives_path()) {
            Some(file) => read_waivers(&file, &self.root),
            None => Ok(Waivers::default()),
        }
    }

    /// The path to read an optional input from, if any.
    ///
    /// A configured path is always returned, so that reading fails if it is missing. The default
    /// path counts only if it exists and the project has a project file.
    fn input_path(&self, configured: Option<&Path>, default: &Path) -> Option<PathBuf> {
        if let Some(path) = configured {
            return Some(self.root.join(path));
        }
        let path = self.root.join(default);
        let applies = self.file.is_some() && path.symlink_metadata().is_ok();
        applies.then_some(path)
    }
}
