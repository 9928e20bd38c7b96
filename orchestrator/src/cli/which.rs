//! `ci-run which`: names the stages that run a test.

use crate::error::{Error, Result, exit};
use crate::host::streams::{eprint_line, print, print_json};
use crate::project::Project;
use crate::run::inspect::which::find_stages;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run which test_generate.py::test_fills_the_context
  ci-run which 'logprobs*unicode'")]
pub struct Args {
    /// A test id, a part of one, or a pattern in which * is the only wildcard
    text: String,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let text = args.text.trim().trim_start_matches("./");
    if text.is_empty() {
        return Err(Error::input("name a test, or a part of its id"));
    }
    let answer = find_stages(&Project::find()?, text)?;

    for note in answer.notes() {
        eprint_line(&note);
    }
    if args.json {
        print_json(&answer.to_json())?;
    } else if answer.has_hits() {
        print(&answer.to_text())?;
    }
    if answer.has_hits() {
        Ok(exit::GREEN)
    } else {
        Ok(exit::RED)
    }
}
