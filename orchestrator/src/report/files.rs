//! The reports in a run's folder.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;

use super::junit;
use crate::error::{OrMachine, Result};
use crate::journal::Journal;
use crate::journal::file::excerpt;
use crate::journal::record::Span;
use crate::plan::format::Plan;
use crate::verdict::{Report, Scope, judge};

/// Judges the journals, whose part folders lie in `out`, and writes the reports there.
pub fn conclude(out: &Path, plan: &Plan, journals: &[Journal], scope: Scope) -> Result<Report> {
    let report = judge(plan, journals, scope);
    write(out, &report)?;
    Ok(report)
}

/// Writes `junit.xml` and `report.json`. The second comes last, so whoever finds it finds both.
pub fn write(out: &Path, report: &Report) -> Result<()> {
    fs::create_dir_all(out).or_machine(|| format!("make {}", out.display()))?;
    replace(out, "junit.xml", |file| junit::render(report, &logs(out)).serialize(file).map_err(io::Error::other))?;
    write_json(out, "report.json", report)
}

/// Replaces a file of the run's folder at one stroke.
pub fn write_json(out: &Path, name: &str, document: &impl Serialize) -> Result<()> {
    replace(out, name, |file| {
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

fn logs(out: &Path) -> impl Fn(Option<&str>, &Span) -> String {
    move |part, span| excerpt(&out.join(part.unwrap_or_default()), span)
}

fn replace(out: &Path, name: &str, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let path = out.join(name);
    let written =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(out).and_then(|file| {
            let mut buffered = BufWriter::new(file);
            fill(&mut buffered)?;
            buffered.into_inner()?.persist(&path)?;
            Ok(())
        });
    written.or_machine(|| format!("write {}", path.display()))
}
