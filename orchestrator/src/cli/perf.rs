//! `ci-run perf`

use std::path::{Path, PathBuf};

use super::measured::Measured;
use super::upload;
use crate::error::{Diagnostic, Error, Result, exit};
use crate::host::files::shown;
use crate::host::streams::{print, print_json, say};
use crate::project::Project;
use crate::project::disk::baselines::{read_baseline, read_metrics, store_baseline};
use crate::project::metrics::Cases;
use crate::project::syntax::pattern::Pattern;
use crate::project::syntax::values::Tolerance;
use crate::results::perf::compare;
use crate::results::report::perf::table;
use crate::results::report::text::{counted, one_line};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Judge new metrics against a base
    #[command(
        after_help = "Example:\n  ci-run perf compare ci/baselines/B200.json latest --tolerance 5%"
    )]
    Compare(Compare),
    /// Make a run's benchmarks the baselines of its hardware
    Accept {
        /// The folder of a run or a pipeline, or `latest`
        #[arg(value_name = "RUN")]
        folder: PathBuf,
        /// Only these tests; * is the one wildcard
        #[arg(long = "test", value_name = "PATTERN")]
        tests: Vec<Pattern>,
    },
    /// Measure an OpenAI-style server under a streaming load
    #[command(
        after_help = "Example:\n  ci-run perf load http://127.0.0.1:8000 --concurrency 8 --prompts 80"
    )]
    Load(super::load::Args),
    /// Send a run's benchmarks to OpenSearch
    #[command(after_help = "Example:\n  ci-run perf upload latest --branch main --post-merge")]
    Upload(upload::Args),
}

#[derive(clap::Args)]
pub struct Compare {
    /// A metrics file, pytest-benchmark's JSON, the folder of a run, or `latest`
    base: PathBuf,
    /// The same
    new: PathBuf,
    /// A smaller change is no regression: a percentage, or a factor such as 2x
    #[arg(long, value_name = "SHARE", default_value = "10%")]
    tolerance: Tolerance,
    /// Print a regression, but exit 0
    #[arg(long)]
    soft: bool,
    /// Print the comparisons as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(verb: Verb) -> Result<u8> {
    match verb {
        Verb::Compare(args) => compare(&args),
        Verb::Accept { folder, tests } => accept(&folder, &tests),
        Verb::Load(args) => super::load::run(args),
        Verb::Upload(args) => upload::run(args),
    }
}

fn compare(args: &Compare) -> Result<u8> {
    let (base, new) = (cases(&args.base)?, cases(&args.new)?);
    let comparisons =
        compare::compare(&base, &new, |_| (args.tolerance, args.soft)).map_err(Error::input)?;
    let alarm = if comparisons.iter().any(|one| one.is_bad()) {
        "REGRESSION DETECTED\n"
    } else {
        ""
    };
    if args.json {
        print_json(&serde_json::json!({"version": 1, "comparisons": comparisons}))?;
        alarm.lines().for_each(say);
    } else {
        print(&(table(&Vec::from_iter(&comparisons)) + alarm))?;
    }
    Ok(if comparisons.iter().any(|one| one.is_red()) {
        exit::RED
    } else {
        exit::GREEN
    })
}

fn cases(path: &Path) -> Result<Cases> {
    if !path.is_dir() && path != Path::new("latest") {
        return read_metrics(path);
    }
    let (measured, help) = (Measured::read(path, &[])?, "name one stage's folder");
    match Vec::from_iter(
        measured
            .by(|_, one| one.hardware.clone(), help)?
            .into_values(),
    )
    .as_slice()
    {
        [only] => Ok(only.iter().flat_map(|one| one.measured()).collect()),
        _ => Err(Diagnostic::new(format!(
            "{} has results of several kinds of hardware",
            path.display()
        ))
        .help(help)
        .into()),
    }
}

fn accept(folder: &Path, tests: &[Pattern]) -> Result<u8> {
    let (project, measured) = (Project::find()?, Measured::read(folder, tests)?);
    if project.config.perf.baseline_index().is_some() {
        let error = Diagnostic::new(
            "this project's baselines are in OpenSearch, so a file would change nothing",
        );
        return Err(error.help("use `ci-run perf upload RUN --accept`").into());
    }
    let help =
        "name one stage's folder; or, if their settings differ, put {stage} in `perf.baselines`";
    for (file, benchmarks) in measured.by(
        |stage, one| project.baseline_file(stage, &one.hardware),
        help,
    )? {
        let mut baseline = read_baseline(&file)?;
        let gone: Vec<_> = benchmarks
            .iter()
            .flat_map(|benchmark| benchmark.accept_into(&mut baseline))
            .collect();
        store_baseline(&file, baseline)?;
        let file = shown(&file, &project.root);
        print(&format!(
            "stored the baselines of {} in {file}\n",
            counted(benchmarks.len(), "test")
        ))?;
        gone.iter().try_for_each(|metric| {
            print(&format!(
                "removed {}, which was not reported\n",
                one_line(metric)
            ))
        })?;
    }
    Ok(exit::GREEN)
}
