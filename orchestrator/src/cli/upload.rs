//! `ci-run perf upload`

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use super::measured::Measured;
use crate::error::{Diagnostic, Result, exit};
use crate::host::streams::print;
use crate::project::Project;
use crate::project::syntax::pattern::Pattern;
use crate::results::journal::file::read_run;
use crate::results::journal::{Journal, record};
use crate::results::opensearch::{self, Origin, Record};
use crate::results::report::text::counted;
use crate::results::run_folder::RunFolder;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The folder of a run or a pipeline, or `latest`
    #[arg(value_name = "RUN")]
    folder: PathBuf,
    /// The branch that was measured [default: with --accept, perf.opensearch.branch]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    branch: Option<String>,
    /// The run's commit is merged into that branch
    #[arg(long, requires = "branch")]
    post_merge: bool,
    /// Make these results the baseline
    #[arg(long)]
    accept: bool,
    /// Only these tests; * is the one wildcard
    #[arg(long = "test", value_name = "PATTERN")]
    tests: Vec<Pattern>,
}

pub fn run(args: Args) -> Result<u8> {
    let project = Project::find()?;
    let config = project.config.perf.opensearch.as_ref().ok_or_else(|| {
        Diagnostic::new("the project file names no OpenSearch")
            .help("add `perf: {opensearch: {url: URL, index: NAME}}`")
    })?;
    let measured = Measured::read(&args.folder, &args.tests)?;
    if args.accept || args.post_merge {
        measured.by(
            |_, one| one.hardware.clone(),
            "they would share a baseline: name one stage's folder",
        )?;
    }
    let records = records(&measured)?;
    let origin = Origin {
        branch: args.branch.or(args.accept.then(|| config.branch.clone())),
        post_merge: args.post_merge,
        accepted: args.accept.then(jiff::Timestamp::now),
    };
    let new = opensearch::upload(config, &records, &origin)?;
    print(&format!(
        "{} has {} of this run, {new} of them new\n",
        config.index,
        counted(records.len(), "record")
    ))?;
    if let Some(branch) = origin.branch.filter(|_| args.accept) {
        print(&format!("they are now baselines of {branch}\n"))?;
    }
    Ok(exit::GREEN)
}

fn records(Measured { folder, reports }: &Measured) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for report in reports {
        let run = if RunFolder(folder).pipeline().exists() {
            folder.join(&report.stage)
        } else {
            folder.to_owned()
        };
        let journals = read_run(&run)?;
        for benchmark in &report.benchmarks {
            // Its part's start is the same in a merge, so uploading both adds nothing twice.
            let journal = journals
                .iter()
                .find(|journal| holds(journal, &benchmark.test))
                .ok_or_else(|| {
                    Diagnostic::new(format!(
                        "{} has no journal of {}",
                        run.display(),
                        benchmark.test
                    ))
                    .help("name the run's whole folder, with its part folders")
                })?;
            records.extend(Record::of(benchmark, report, &journal.begin.started));
        }
    }
    Ok(records)
}

fn holds(journal: &Journal, test: &str) -> bool {
    let mut records = journal.lines.iter().map(|line| &line.record);
    records.any(|one| matches!(one, record::Record::End(end) if end.test == test && end.benchmark.is_some()))
}
