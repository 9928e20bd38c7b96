//! `ci-run history`

use crate::error::{Result, exit};
use crate::host::streams::{eprint_line, print, print_json};
use crate::project::Project;
use crate::results::history::query::{self, Query, Ranking};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run history 'test_generate.py::test_stop_words'
  ci-run history --stage B200-PyTorch --slowest
  ci-run history --flaky >> waives.txt")]
pub struct Args {
    /// A test, function, class, file or pattern; or a stage [default: each
    /// stage's results by commit]
    test: Option<String>,
    /// Only this stage. A name without a split's number selects all of its splits
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Rank the flaky tests, as lines that can be added to the waivers file
    #[arg(long)]
    flaky: bool,
    /// Rank the tests by their mean time
    #[arg(long, conflicts_with = "flaky")]
    slowest: bool,
    /// How many tests to show, and how many commits of each
    #[arg(long, value_name = "N", default_value = "20")]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let ranking = if args.flaky {
        Some(Ranking::Flakiest)
    } else if args.slowest {
        Some(Ranking::Slowest)
    } else {
        None
    };
    let query = Query {
        test: args.test,
        stage: args.stage,
        ranking,
        limit: args.limit,
    };
    let answer = query::answer(&Project::find()?, query)?;
    if args.json {
        print_json(&answer.json)?;
    } else if answer.text.is_empty() {
        eprint_line("the history has no such results");
    } else {
        print(&answer.text)?;
    }
    Ok(exit::GREEN)
}
