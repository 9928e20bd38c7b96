//! Reads the `report.json` of an earlier run.

use std::path::Path;

use crate::error::Result;
use crate::files::read_versioned;
use crate::verdict::{Report, VERSION};

pub fn read_report(folder: &Path) -> Result<Report> {
    read_versioned(&folder.join("report.json"), "a report", VERSION)
}
