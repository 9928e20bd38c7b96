//! `ci-run list`: prints the entries that facts select, without collecting any test.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{Error, OrMachineFault, Result, exit};
use crate::host::streams::{print, print_json};
use crate::plan::list::{ListRequest, Listing};
use crate::project::lists::condition::MissingFact;
use crate::project::lists::facts::Facts;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run list --stage B200-PyTorch-1 --explain
  ci-run list -d test-db --context l0_b200 --match '{\"gpu\": \"B200\", \"stage\": \"pre_merge\"}'")]
pub struct Args {
    /// Take the context and facts from this stage
    #[arg(long, conflicts_with_all = ["lists", "context", "facts"])]
    stage: Option<String>,
    /// Read the lists in this folder, or this one list, and no project file
    #[arg(short = 'd', long = "directory", value_name = "DIR")]
    lists: Option<PathBuf>,
    /// Only this context [default: all]
    #[arg(short, long)]
    context: Option<String>,
    /// The facts, as a JSON object [default: none]
    #[arg(short = 'm', long = "match", value_name = "JSON", value_parser = Facts::from_json)]
    facts: Option<Facts>,
    /// A condition on a fact that is not given fails instead of passing; may take the facts itself
    #[arg(long, value_name = "JSON", value_parser = Facts::from_json)]
    match_exact: Option<Option<Facts>>,
    /// Accepted for compatibility with trt-test-db: entries are always printed one a line
    #[arg(long)]
    test_names: bool,
    /// Accepted for compatibility with trt-test-db
    #[arg(long, value_parser = ["v0"], hide = true)]
    interface: Option<String>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Take the waivers that --json shows from this file
    #[arg(long, value_name = "FILE")]
    waives: Option<PathBuf>,
    /// Say why each block did or did not match
    #[arg(long)]
    explain: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let absent = if args.match_exact.is_some() {
        MissingFact::Fails
    } else {
        MissingFact::Passes
    };
    let request = ListRequest {
        stage: args.stage,
        lists_path: args.lists,
        waivers_path: args.waives,
        context: args.context,
        facts: args.facts,
        exact_facts: args.match_exact.flatten(),
        absent,
        explain: args.explain,
    };
    let listing = request.read()?;
    if args.json {
        output_json(&listing, args.output.as_deref())?;
    } else {
        output_text(&listing, args.output.as_deref())?;
    }
    Ok(exit::GREEN)
}

fn output_json(listing: &Listing, output_file: Option<&Path>) -> Result<()> {
    let document = listing.to_json()?;
    match output_file {
        Some(file) => write_output_file(file, &format!("{document:#}\n")),
        None => print_json(&document),
    }
}

fn output_text(listing: &Listing, output_file: Option<&Path>) -> Result<()> {
    let text = listing.to_text()?;
    if let Some(file) = output_file {
        // Like trt-test-db's, the file has no final newline, because callers split it at each one.
        write_output_file(file, &text.entries)?;
        return print(&text.explanation);
    }
    let final_newline = if text.entries.is_empty() { "" } else { "\n" };
    print(&format!(
        "{}{}{final_newline}",
        text.explanation, text.entries
    ))
}

/// A full disk is a fault of the machine. Any other failure means that `--output` is wrong.
fn write_output_file(file: &Path, text: &str) -> Result<()> {
    let Err(cause) = std::fs::write(file, text) else {
        return Ok(());
    };
    if cause.kind() == ErrorKind::StorageFull {
        return Err(cause).or_machine_fault(|| format!("write {}", file.display()));
    }
    Err(Error::input(format!(
        "--output {}: {cause}",
        file.display()
    )))
}
