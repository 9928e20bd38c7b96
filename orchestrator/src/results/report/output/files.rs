//! Writes the reports in a run's folder, and reads the logs there that the reports quote.

use std::path::Path;
use std::{fs, io};

use serde::Serialize;
use walkdir::{DirEntry, WalkDir};

use crate::error::{OrMachineFault, Result};
use crate::host::files::replace_file;
use crate::results::causes::stacks::without_runner_frames;
use crate::results::folder::files::plan::read_plan;
use crate::results::folder::files::report::read_report;
use crate::results::journal::file::{excerpt, read_run};
use crate::results::journal::span::Span;
use crate::results::pipeline::Pipeline;
use crate::results::report::console::colour::Colouring;
use crate::results::report::console::pipeline::summary as render_pipeline;
use crate::results::report::console::summary::ShownCauses;
use crate::results::report::console::summary::render as render_summary;
use crate::results::report::html::{self, Page, Sources};
use crate::results::report::junit;
use crate::results::run_folder::RunFolder;
use crate::results::verdict::Report;
use crate::results::verdict::Verdict;

/// Writes the reports of the run in `folder`, using the plan and the journals that are there.
pub fn write(folder: &Path, report: &Report) -> Result<()> {
    // A run that ended early may have left no plan or no journals.
    let plan = read_plan(&RunFolder(folder).plan()).unwrap_or_default();
    let journals = read_run(folder).unwrap_or_default();
    let journals: Vec<_> = journals.iter().collect();
    let sources = Sources {
        plan: &plan,
        journals: &journals,
        is_in_pipeline: false,
    };
    write_with_sources(folder, report, &sources)?;
    Ok(())
}

/// Writes `junit.xml`, `report.html` and `report.json`. Returns what the page shows of the stage,
/// which a pipeline needs for its own page.
///
/// `report.json` is written last, so that a reader who finds it also finds the other two.
pub fn write_with_sources(
    folder: &Path,
    report: &Report,
    sources: &Sources,
) -> Result<html::StageData> {
    fs::create_dir_all(folder).or_machine_fault(|| format!("make {}", folder.display()))?;
    let logs = log_reader(folder);

    replace_file(&RunFolder(folder).junit(), |file| {
        // The XML is rendered in memory first. If the JUnit library wrote to the file itself, its
        // errors would hide their cause, such as a full disk.
        let xml = junit::render(report, &logs).map_err(io::Error::other)?;
        file.write_all(xml.as_bytes())
    })?;

    let mut stage = html::StageData::new(report, sources, &folder.to_string_lossy(), &logs);
    stage.files = html::LinkedFiles::new(
        files_by_part(folder, report),
        &report.tests,
        sources.journals,
    );
    replace_file(&RunFolder(folder).page(), |file| {
        Page::of_run(&stage).write(file)
    })?;

    write_json(folder, RunFolder::REPORT, report)?;
    Ok(stage)
}

/// Writes the `report.html` that covers all stages of a pipeline.
pub fn write_pipeline_page(
    folder: &Path,
    pipeline: &Pipeline,
    stages: &[html::StageData],
) -> Result<()> {
    replace_file(&RunFolder(folder).page(), |file| {
        Page::of_pipeline(pipeline, stages).write(file)
    })
}

/// Each part's logs and artifacts that are not empty, as paths from the run's folder.
fn files_by_part<'r>(folder: &Path, report: &'r Report) -> Vec<(&'r str, Vec<String>)> {
    let files_of = |part: &str| {
        WalkDir::new(folder.join(part))
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .filter(is_file_with_content)
            .filter_map(|entry| relative_path(&entry, folder))
            .collect()
    };
    let names = report.parts.iter().map(|part| part.name.as_str());
    names.map(|name| (name, files_of(name))).collect()
}

fn is_file_with_content(entry: &DirEntry) -> bool {
    entry
        .metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

/// Returns `None` for a path that is not UTF-8.
fn relative_path(entry: &DirEntry, folder: &Path) -> Option<String> {
    let path = entry.path().strip_prefix(folder).ok()?;
    path.to_str().map(str::to_owned)
}

/// Atomically replaces the file `name` in `folder` with a JSON document.
pub fn write_json(folder: &Path, name: &str, document: &impl Serialize) -> Result<()> {
    replace_file(&folder.join(name), |file| {
        serde_json::to_writer_pretty(&mut *file, document)?;
        file.write_all(b"\n")
    })
}

/// The console's summary of the run in `folder`, with excerpts from the logs there.
pub fn summary(report: &Report, folder: &Path) -> String {
    summary_after(&mut ShownCauses::default(), report, folder)
}

/// Like [`summary`], but without the output of causes that earlier stages have shown.
pub fn summary_after(shown: &mut ShownCauses, report: &Report, folder: &Path) -> String {
    let logs = log_reader(folder);
    render_summary(report, &folder.to_string_lossy(), &logs, colouring(), shown)
}

/// The console's summary of the pipeline in `folder`.
pub fn pipeline_summary(pipeline: &Pipeline, folder: &Path) -> String {
    let mut red_stages = pipeline.stages.clone();
    red_stages.retain(|stage| pipeline.details[stage].verdict != Some(Verdict::Passed));
    let reports: Vec<_> = red_stages
        .iter()
        .map(|stage| read_trimmed_report(folder, stage))
        .collect();
    render_pipeline(pipeline, &reports, folder, colouring())
}

/// The caller may print a summary to stdout or to stderr, so both must accept colour.
fn colouring() -> Colouring {
    Colouring::on_if(console::colors_enabled() && console::colors_enabled_stderr())
}

/// Reads a stage's report. To save memory, only the tests that will be shown are kept.
pub(super) fn read_trimmed_report(pipeline_folder: &Path, stage: &str) -> Report {
    // A stage with no report gets the default verdict, so it is red here as in the pipeline.
    let mut report = read_report(&pipeline_folder.join(stage)).unwrap_or_else(|_| Report {
        stage: stage.to_owned(),
        ..Report::default()
    });
    report.tests.retain(|test| test.outcome.needs_attention());
    report.tests.shrink_to_fit();
    report
}

/// A `LogReader` for the run in `folder`.
pub fn log_reader(folder: &Path) -> impl Fn(Option<&str>, &Span) -> String {
    move |part, span| without_runner_frames(excerpt(&folder.join(part.unwrap_or_default()), span))
}
