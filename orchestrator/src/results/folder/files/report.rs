//! Reads the `report.json` of an earlier run.

use std::path::Path;

use super::pipeline::read_pipeline;
use crate::error::Result;
use crate::host::files::read_versioned;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{Report, VERSION};

/// Reads the report in a run's folder.
pub fn read_report(folder: &Path) -> Result<Report> {
    read_versioned(&RunFolder(folder).report(), "a report", VERSION)
}

/// Reads the one report in a run's folder, or the report of each stage in a pipeline's folder.
pub fn read_reports(folder: &Path) -> Result<Vec<Report>> {
    let pipeline_file = RunFolder(folder).pipeline();
    if !pipeline_file.exists() {
        return Ok(vec![read_report(folder)?]);
    }
    let pipeline = read_pipeline(&pipeline_file)?;
    pipeline
        .stages
        .iter()
        .map(|stage| read_report(&folder.join(stage)))
        .collect()
}
