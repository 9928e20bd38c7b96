//! `ci-run triage`, which finds out whose fault each red test is.

use super::earlier::EarlierRunFlags;
use super::result::print_result;
use crate::error::{Result, exit};
use crate::project::Project;
use crate::project::disk::git_history::merge_base;
use crate::project::syntax::values::Time;
use crate::results::folder::resolve_run_or_pipeline;
use crate::results::report::{self, github, markdown};
use crate::run::triage::{DEFAULT_BUDGET, TriageRequest, triage};

const AFTER_HELP: &str = "\
Examples:
  ci-run triage latest --base origin/main
  ci-run triage downloads/results --base origin/main --culprit --budget 2h

Each red test of the run or pipeline is run again, here and in a temporary checkout of the merge
base. It gets one of the labels new, broken_on_base, flaky, needs_earlier_tests and unknown.

Exit codes: 0 every test has a label, whichever it is; 2 wrong input; 128+N stopped by signal N.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    earlier: EarlierRunFlags,
    /// Compare with the merge base of this commit and HEAD [default: origin's default branch, or
    /// else main or master]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Also find the commit that broke each test
    #[arg(long)]
    culprit: bool,
    /// Stop after this time. The tests that have no label by then are unknown
    #[arg(long, value_name = "TIME", default_value = DEFAULT_BUDGET)]
    budget: Time,
    /// Print the labels as JSON to stdout, and the summary to stderr
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let project = Project::find()?;
    let request = TriageRequest {
        base: merge_base(&project.root, args.base.as_deref())?,
        folder: &resolve_run_or_pipeline(&project, &args.earlier.folder(&project)?)?,
        budget: args.budget.0,
        finds_commits: args.culprit,
        simulate_gpus: args.earlier.simulate_gpus.as_ref(),
    };
    let result = triage(&project, &request)?;
    github::append_step_summary(|max_bytes| markdown::triage(&result, max_bytes));
    print_result(
        &result,
        &report::triage::render(&result),
        args.json,
        exit::GREEN,
    )
}
