//! Carries out `ci-run init`: drafts a project file for the current checkout, and writes it.

use std::path::PathBuf;

use super::inspect::inspect_checkout;
use super::project_file::{self, nearest_project_file};
use crate::error::{Diagnostic, OrMachineFault, Result};
use crate::host::files::{create_file, display_relative};
use crate::project::config::Config;
use crate::project::init::{Draft, draft_project_file};

/// A project file that has just been written.
pub struct CreatedFile {
    /// Relative to the working directory, if the file lies under it.
    pub path: String,
    pub draft: Draft,
    pub config: Config,
}

/// The text that [`create_project_file`] would write, whether or not a project file exists.
pub fn preview_project_file() -> Result<String> {
    let (_root, inspection) = inspect_checkout(&working_directory()?)?;
    Ok(draft_project_file(&inspection).text)
}

/// Fails if the project already has a project file.
pub fn create_project_file() -> Result<CreatedFile> {
    let start = working_directory()?;
    if let Some(existing) = nearest_project_file(&start)? {
        let message = format!(
            "{} exists, and is left as it is",
            display_relative(&existing.path, &start)
        );
        let help = "`ci-run init --print` shows what would be written";
        return Err(Diagnostic::new(message).help(help).into());
    }

    let (root, inspection) = inspect_checkout(&start)?;
    let draft = draft_project_file(&inspection);
    // Parsing comes first, so that an invalid draft is never written.
    let config = Config::parse(project_file::IN_ROOT, &draft.text)?;
    let file = root.join(project_file::IN_ROOT);
    create_file(&file, &draft.text)?;
    Ok(CreatedFile {
        path: display_relative(&file, &start),
        draft,
        config,
    })
}

fn working_directory() -> Result<PathBuf> {
    std::env::current_dir().or_machine_fault(|| "find the working directory")
}
