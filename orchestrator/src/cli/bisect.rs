//! `ci-run bisect`, which finds the earlier tests that make a test fail.

use super::earlier::EarlierRunFlags;
use crate::error::{Result, exit};
use crate::host::streams::{eprint_line, print, print_json};
use crate::host::text::printable;
use crate::project::Project;
use crate::run::replay::bisect::{Finding, bisect};

const AFTER_HELP: &str = "\
Example:
  ci-run bisect latest --test api/test_cache.py::test_evicts

Use this for a test that fails in its part but passes alone. It runs the test after fewer and fewer
of the tests and imports that came before it, until only those that cause the failure are left.

Exit codes: 0 culprits were found; 1 the test fails alone, never, or at random; 2 wrong input;
3 the machine is at fault.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    earlier: EarlierRunFlags,
    /// The whole id of the test that failed, as the report shows it
    #[arg(long, value_name = "ID")]
    test: String,
    /// Print the result as JSON to stdout, and the explanation to stderr
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let mut project = Project::find()?;
    let folder = args.earlier.folder(&project)?;
    let result = bisect(
        &mut project,
        &folder,
        &args.test,
        args.earlier.simulate_gpus.as_ref(),
    )?;

    let lines = result.lines();
    let text: String = lines.iter().map(|line| printable(line) + "\n").collect();
    if args.json {
        print_json(&result)?;
        eprint_line(text.trim_end());
    } else {
        print(&text)?;
    }
    if result.finding == Finding::Found {
        Ok(exit::GREEN)
    } else {
        Ok(exit::RED)
    }
}
