//! `ci-run perf`

use std::path::{Path, PathBuf};

use super::upload;
use crate::error::{Result, exit};
use crate::host::streams::{eprint_line, print, print_json};
use crate::project::Project;
use crate::project::config::GateSettings;
use crate::project::syntax::pattern::Pattern;
use crate::project::syntax::values::Tolerance;
use crate::results::perf::accept::accept_run;
use crate::results::perf::compare_paths::compare_paths;
use crate::results::perf::rules::comparison::Comparison;
use crate::results::report::perf::table;

const REGRESSION_NOTICE: &str = "REGRESSION DETECTED";

#[derive(clap::Subcommand)]
pub enum Command {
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
        /// Only these tests; * is the only wildcard
        #[arg(long = "test", value_name = "PATTERN")]
        tests: Vec<Pattern>,
    },
    /// Measure an OpenAI-style server under a streaming load
    #[command(after_help = "Example:
  ci-run perf load http://127.0.0.1:8000 --concurrency 8 --prompts 80")]
    Load(super::load::Args),
    /// Send a run's benchmarks to OpenSearch
    #[command(after_help = "Example:\n  ci-run perf upload latest --branch main --post-merge")]
    Upload(upload::Args),
}

#[derive(clap::Args)]
pub struct Compare {
    /// A metrics file, pytest-benchmark's JSON, the folder of a run, or `latest`
    base: PathBuf,
    /// The metrics to judge, in any of the same forms
    new: PathBuf,
    /// The largest change that is not a regression: a percentage, or a factor such as 2x
    #[arg(long, value_name = "SHARE", default_value = "10%")]
    tolerance: Tolerance,
    /// Print a regression, but exit 0
    #[arg(long)]
    soft: bool,
    /// Print the comparisons as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(subcommand: Command) -> Result<u8> {
    match subcommand {
        Command::Compare(args) => compare(&args),
        Command::Accept { folder, tests } => accept(&folder, &tests),
        Command::Load(args) => super::load::run(args),
        Command::Upload(args) => upload::run(args),
    }
}

fn compare(args: &Compare) -> Result<u8> {
    let gate_settings = GateSettings {
        tolerance: args.tolerance,
        soft: args.soft,
    };
    let comparisons = compare_paths(&args.base, &args.new, gate_settings)?;

    let has_regression = comparisons.iter().any(Comparison::is_regressed_or_missing);
    if args.json {
        print_json(&serde_json::json!({"version": 1, "comparisons": comparisons}))?;
        // The notice goes to stderr, so that stdout stays valid JSON.
        if has_regression {
            eprint_line(REGRESSION_NOTICE);
        }
    } else {
        let rows: Vec<&Comparison> = comparisons.iter().collect();
        print(&table(&rows))?;
        if has_regression {
            print(&format!("{REGRESSION_NOTICE}\n"))?;
        }
    }
    if comparisons.iter().any(Comparison::is_red) {
        Ok(exit::RED)
    } else {
        Ok(exit::GREEN)
    }
}

fn accept(folder: &Path, tests: &[Pattern]) -> Result<u8> {
    let project = Project::find()?;
    accept_run(&project, folder, tests, |update| print(&update.text()))?;
    Ok(exit::GREEN)
}
