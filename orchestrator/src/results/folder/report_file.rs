//! Reads the `report.json` of an earlier run.

use std::path::Path;

use super::pipeline_files::read_pipeline;
use crate::error::Result;
use crate::host::files::read_versioned;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{Report, VERSION};

pub fn read_report(folder: &Path) -> Result<Report> {
    read_versioned(&RunFolder(folder).report(), "a report", VERSION)
}

/// The report of a run's folder, or those of a pipeline's.
pub fn read_reports(folder: &Path) -> Result<Vec<Report>> {
    if !RunFolder(folder).pipeline().exists() {
        return Ok(vec![read_report(folder)?]);
    }
    read_pipeline(&RunFolder(folder).pipeline())?
        .stages
        .iter()
        .map(|stage| read_report(&folder.join(stage)))
        .collect()
}
