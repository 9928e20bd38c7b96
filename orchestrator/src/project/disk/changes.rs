//! Finds out what a checkout has changed since it branched off a base.

use super::git;
use super::project::Project;
use super::project_file::PROJECT_FILE_PATHS;
use super::python_text::read_source_text;
use crate::error::Result;
use crate::project::changes::Changes;

impl Project {
    /// Returns `None` without a base, which means that the changes are unknown.
    pub fn changes_since(&self, base: Option<&str>) -> Result<Option<Changes>> {
        let Some(base) = base else {
            return Ok(None);
        };
        let files = git::changed_files(&self.root, base)?;
        let read = |path: &str| read_source_text(&self.root.join(path));
        let changes = Changes::new(files, &self.config, &PROJECT_FILE_PATHS, &read);
        Ok(Some(changes))
    }
}
