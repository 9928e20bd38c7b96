//! `ci-run perf upload`

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use crate::error::{Result, exit};
use crate::host::streams::print;
use crate::project::Project;
use crate::project::syntax::pattern::Pattern;
use crate::results::opensearch::{UploadRequest, upload_run};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The folder of a run or a pipeline, or `latest`
    #[arg(value_name = "RUN")]
    folder: PathBuf,
    /// The branch that was measured [default: with --accept, perf.opensearch.branch]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    branch: Option<String>,
    /// Record that the run's commit is merged into that branch
    #[arg(long, requires = "branch")]
    post_merge: bool,
    /// Make these results the baseline
    #[arg(long)]
    accept: bool,
    /// Only these tests; * is the only wildcard
    #[arg(long = "test", value_name = "PATTERN")]
    tests: Vec<Pattern>,
}

pub fn run(args: Args) -> Result<u8> {
    let request = UploadRequest {
        run: args.folder,
        tests: args.tests,
        branch: args.branch,
        post_merge: args.post_merge,
        accept: args.accept,
    };
    let summary = upload_run(&Project::find()?, request)?;
    print(&summary.text())?;
    Ok(exit::GREEN)
}
