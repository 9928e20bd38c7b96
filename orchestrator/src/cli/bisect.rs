//! `ci-run bisect`

use super::earlier::Source;
use crate::error::{Result, exit};
use crate::host::streams::{print, print_json, say};
use crate::project::Project;
use crate::results::report::text::printable;
use crate::run::replay::bisect::bisect;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ci-run bisect latest --test api/test_cache.py::test_evicts\n\n\
    Exit codes: 0 culprits were found, 1 the test fails alone or not at all."
)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The id of the test that failed
    #[arg(long, value_name = "ID")]
    test: String,
    /// Print the finding as JSON, and its words on standard error
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let mut project = Project::find()?;
    let answer = bisect(
        &mut project,
        &args.source.folder,
        &args.test,
        args.source.simulate_gpus.as_ref(),
    )?;
    let text: String = answer
        .words
        .iter()
        .map(|line| printable(line) + "\n")
        .collect();
    if args.json {
        print_json(&answer)?;
        say(text.trim_end());
    } else {
        print(&text)?;
    }
    Ok(if answer.culprits.is_empty() {
        exit::RED
    } else {
        exit::GREEN
    })
}
