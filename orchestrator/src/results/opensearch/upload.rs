//! `perf upload`: sends the benchmarks of an earlier run or pipeline to OpenSearch.

use std::path::PathBuf;

use super::bulk::store_records;
use super::record::{Record, UploadLabels};
use crate::error::{Diagnostic, Result};
use crate::host::text::counted;
use crate::project::Project;
use crate::project::syntax::pattern::Pattern;
use crate::results::journal::Journal;
use crate::results::journal::file::read_run;
use crate::results::perf::measured::MeasuredRun;
use crate::results::run_folder::RunFolder;

/// What to upload, and how to label it.
pub struct UploadRequest {
    /// The folder of a run or a pipeline, or `latest`.
    pub run: PathBuf,
    /// The patterns that select the tests. With none, all benchmarks are uploaded.
    pub tests: Vec<Pattern>,
    /// The branch that was measured. With `accept`, the default is the project's baseline branch.
    pub branch: Option<String>,
    /// The run's commit is merged into `branch`.
    pub post_merge: bool,
    /// Make the results the baseline.
    pub accept: bool,
}

/// What an upload did.
pub struct UploadSummary {
    index: String,
    record_count: usize,
    /// How many of the records the index did not have before.
    new_count: usize,
    /// The branch whose baselines the records now are, if they were accepted.
    accepted_for_branch: Option<String>,
}

pub fn upload_run(project: &Project, request: UploadRequest) -> Result<UploadSummary> {
    let Some(config) = &project.config.perf.opensearch else {
        let error = Diagnostic::new("the project file names no OpenSearch")
            .help("add `perf: {opensearch: {url: URL, index: NAME}}`");
        return Err(error.into());
    };
    let run = MeasuredRun::read(&request.run, &request.tests)?;
    let may_become_baseline = request.accept || request.post_merge;
    if may_become_baseline {
        // This only checks that no two stages measured the same test on the same hardware.
        run.group_by_hardware("they would share a baseline: name one stage's folder")?;
    }
    let records = records_of(&run)?;

    let mut labels = UploadLabels {
        branch: request.branch,
        post_merge: request.post_merge,
        accepted_at: None,
    };
    let mut accepted_for_branch = None;
    if request.accept {
        let branch = labels.branch.get_or_insert_with(|| config.branch.clone());
        accepted_for_branch = Some(branch.clone());
        labels.accepted_at = Some(jiff::Timestamp::now());
    }
    let new_count = store_records(config, &records, &labels)?;
    Ok(UploadSummary {
        index: config.index.clone(),
        record_count: records.len(),
        new_count,
        accepted_for_branch,
    })
}

fn records_of(run: &MeasuredRun) -> Result<Vec<Record>> {
    let is_pipeline = RunFolder(&run.folder).pipeline().exists();
    let mut records = Vec::new();
    for report in &run.reports {
        let stage_folder = if is_pipeline {
            run.folder.join(&report.stage)
        } else {
            run.folder.clone()
        };
        let journals = read_run(&stage_folder)?;
        for benchmark in &report.benchmarks {
            let test = &benchmark.test;
            let Some(journal) = journals.iter().find(|journal| has_benchmark(journal, test)) else {
                let message = format!("{} has no journal of {test}", stage_folder.display());
                let help = "name the run's whole folder, with its part folders";
                return Err(Diagnostic::new(message).help(help).into());
            };
            // A record's id depends on its part's start time, which a merge does not change. It is
            // therefore harmless to upload both a part and a merge that includes it.
            let started = &journal.begin.started;
            records.extend(Record::from_benchmark(benchmark, report, started));
        }
    }
    Ok(records)
}

fn has_benchmark(journal: &Journal, test: &str) -> bool {
    journal
        .attempts()
        .any(|attempt| attempt.test == test && attempt.benchmark.is_some())
}

impl UploadSummary {
    /// The lines that tell the user about the upload.
    pub fn text(&self) -> String {
        let mut text = format!(
            "{} has {} of this run, {} of them new\n",
            self.index,
            counted(self.record_count, "record"),
            self.new_count
        );
        if let Some(branch) = &self.accepted_for_branch {
            text += &format!("they are now baselines of {branch}\n");
        }
        text
    }
}
