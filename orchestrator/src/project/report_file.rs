//! Reads the `report.json` of an earlier run.

use std::path::Path;

use crate::error::{Diagnostic, Result};
use crate::files::read_text;
use crate::verdict::{Report, VERSION};

pub fn read_report(folder: &Path) -> Result<Report> {
    let path = folder.join("report.json");
    let wrong = |cause: String| Diagnostic::new(format!("{} {cause}", path.display()));
    let report: Report = serde_json::from_str(&read_text(&path)?)
        .map_err(|cause| wrong(format!("is not a report of ci-run: {cause}")).help("name the folder of a run"))?;
    if report.version > VERSION {
        return Err(wrong(format!("has version {}", report.version)).help("upgrade ci-run").into());
    }
    Ok(report)
}
