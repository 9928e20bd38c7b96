//! The reports in a run's folder.

use std::path::Path;
use std::{fs, io};

use serde::Serialize;

use super::junit;
use crate::error::{OrMachine, Result};
use crate::journal::file::excerpt;
use crate::journal::record::Span;
use crate::project::replace_file;
use crate::verdict::Report;

/// Writes `junit.xml` and `report.json`. The second comes last, so whoever finds it finds both.
pub fn write(out: &Path, report: &Report) -> Result<()> {
    fs::create_dir_all(out).or_machine(|| format!("make {}", out.display()))?;
    replace_file(&out.join("junit.xml"), |file| {
        // Its own writer's errors would hide the cause, such as a full disk.
        let xml = junit::text(report, &logs(out)).map_err(io::Error::other)?;
        file.write_all(xml.as_bytes())
    })?;
    write_json(out, "report.json", report)
}

/// Replaces a file of the run's folder at one stroke.
pub fn write_json(out: &Path, name: &str, document: &impl Serialize) -> Result<()> {
    replace_file(&out.join(name), |file| {
        serde_json::to_writer_pretty(&mut *file, document)?;
        file.write_all(b"\n")
    })
}

/// The console's last words on a run whose folder is `out`.
pub fn summary(report: &Report, out: &Path) -> String {
    // The caller chooses the stream.
    let colour = console::colors_enabled() && console::colors_enabled_stderr();
    super::summary::render(report, &out.to_string_lossy(), &logs(out), colour)
}

pub(super) fn logs(out: &Path) -> impl Fn(Option<&str>, &Span) -> String {
    move |part, span| excerpt(&out.join(part.unwrap_or_default()), span)
}
