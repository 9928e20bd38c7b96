//! What pipelines keep on disk: `pipeline.json` and stitched journals.

use std::path::Path;

use crate::error::{Error, Result};
use crate::host::files::{read_versioned, replace_file};
use crate::results::journal::Journal;
use crate::results::journal::record::{Line, Record};
use crate::results::pipeline::{Pipeline, VERSION};
use crate::results::run_folder::RunFolder;

pub fn read_pipeline(path: &Path) -> Result<Pipeline> {
    let pipeline: Pipeline = read_versioned(path, "a pipeline", VERSION)?;
    // The names become paths, and the file may come from another machine.
    let is_sound = |name: &String| {
        pipeline.details.contains_key(name) && !name.contains('/') && !name.starts_with('.')
    };
    match pipeline
        .stages
        .iter()
        .chain(pipeline.jobs.iter().map(|job| &job.stage))
        .find(|name| name.is_empty() || !is_sound(name))
    {
        Some(name) => Err(Error::input(format!(
            "{} is damaged at stage {name:?}",
            path.display()
        ))),
        None => Ok(pipeline),
    }
}

/// The file is a new one, out of reach of any process that had the old one open.
pub fn write_journal(journal: &Journal) -> Result<()> {
    let first = Line {
        at: 0.0,
        record: Record::Begin(Box::new(journal.begin.clone())),
    };
    replace_file(&journal.folder.join(RunFolder::JOURNAL), |file| {
        [&first]
            .into_iter()
            .chain(&journal.lines)
            .try_for_each(|line| {
                serde_json::to_writer(&mut *file, line)?;
                file.write_all(b"\n")
            })
    })
}
