//! The reports in a run's folder.

use std::path::Path;
use std::{fs, io};

use serde::Serialize;
use walkdir::WalkDir;

use super::html::{self, Page, Sources};
use super::junit;
use crate::error::{OrMachine, Result};
use crate::host::files::replace_file;
use crate::results::folder::plan_file::read_plan;
use crate::results::journal::file::{excerpt, read_run};
use crate::results::journal::span::Span;
use crate::results::pipeline::Pipeline;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::{PartRow, Report};

/// The page links to so many files of a stage.
const LINKED_FILES: usize = 500;

/// Writes the reports of the run in `out`. One that ended early may have left no plan or journal there.
pub fn write(out: &Path, report: &Report) -> Result<()> {
    let (plan, journals) = (
        read_plan(&RunFolder(out).plan()).unwrap_or_default(),
        read_run(out).unwrap_or_default(),
    );
    write_judged(
        out,
        report,
        &Sources {
            plan: &plan,
            journals: &Vec::from_iter(&journals),
        },
    )
    .map(drop)
}

/// Writes `junit.xml`, `report.html` and `report.json`. That comes last, so whoever finds it finds all.
pub fn write_judged(out: &Path, report: &Report, sources: &Sources) -> Result<html::Stage> {
    fs::create_dir_all(out).or_machine(|| format!("make {}", out.display()))?;
    replace_file(&RunFolder(out).junit(), |file| {
        // Its own writer's errors would hide the cause, such as a full disk.
        let xml = junit::text(report, &logs(out)).map_err(io::Error::other)?;
        file.write_all(xml.as_bytes())
    })?;
    let mut stage = html::Stage::new(report, sources, &out.to_string_lossy(), &logs(out));
    stage.files = files_of_parts(out, report);
    replace_file(&RunFolder(out).page(), |file| {
        Page::of_run(&stage).write(file)
    })?;
    write_json(out, RunFolder::REPORT, report).map(|()| stage)
}

pub fn write_pipeline_page(out: &Path, pipeline: &Pipeline, stages: &[html::Stage]) -> Result<()> {
    replace_file(&RunFolder(out).page(), |file| {
        Page::of_pipeline(pipeline, stages).write(file)
    })
}

/// Logs and artifacts that hold something.
fn files_of_parts(out: &Path, report: &Report) -> Vec<String> {
    let of_part = |part: &PartRow| {
        let entries = WalkDir::new(out.join(&part.name))
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let files = entries.filter(|entry| {
            entry
                .metadata()
                .is_ok_and(|file| file.is_file() && file.len() > 0)
        });
        let names = files
            .filter_map(|entry| Some(entry.path().strip_prefix(out).ok()?.to_str()?.to_owned()));
        names.take(LINKED_FILES.div_ceil(report.parts.len()))
    };
    report.parts.iter().flat_map(of_part).collect()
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

pub fn logs(out: &Path) -> impl Fn(Option<&str>, &Span) -> String {
    move |part, span| excerpt(&out.join(part.unwrap_or_default()), span)
}
