//! The files that only pipelines keep: `pipeline.json`, and journals joined from several jobs.

use std::path::Path;

use crate::error::{Error, Result};
use crate::host::files::{read_versioned, replace_file};
use crate::results::journal::Journal;
use crate::results::journal::record::Line;
use crate::results::pipeline::{Pipeline, VERSION};
use crate::results::run_folder::RunFolder;

/// Reads a `pipeline.json`, and checks the names of its stages.
pub fn read_pipeline(path: &Path) -> Result<Pipeline> {
    let pipeline: Pipeline = read_versioned(path, "a pipeline", VERSION)?;
    let stages_of_jobs = pipeline.jobs.iter().map(|job| &job.stage);
    for name in pipeline.stages.iter().chain(stages_of_jobs) {
        if !is_safe_folder_name(name) || !pipeline.details.contains_key(name) {
            return Err(Error::input(format!(
                "{} is damaged at stage {name:?}",
                path.display()
            )));
        }
    }
    Ok(pipeline)
}

/// The names of stages become paths, and the file that holds them may come from another machine.
pub fn is_safe_folder_name(name: &str) -> bool {
    !name.is_empty() && !name.contains('/') && !name.starts_with('.')
}

/// Replaces a part's journal file atomically.
///
/// The result is a new file, so a process that still has the old one open cannot write to it.
pub fn write_journal(journal: &Journal) -> Result<()> {
    let first_line = Line::first(journal.begin.clone());
    replace_file(&journal.folder.join(RunFolder::JOURNAL), |file| {
        for line in std::iter::once(&first_line).chain(&journal.lines) {
            serde_json::to_writer(&mut *file, line)?;
            file.write_all(b"\n")?;
        }
        Ok(())
    })
}
