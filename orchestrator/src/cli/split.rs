//! `ci-run split`: divides test ids into parts by their recorded times, without a project file.

use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, Error, Result, exit};
use crate::host::files::{read_generated_text, read_stream, read_text};
use crate::host::streams::{eprint_line, print, print_json};
use crate::host::text::human_duration;
use crate::plan::balance::MAX_PARTS;
use crate::plan::format::Part;
use crate::plan::id_file;
use crate::plan::split::{MissedTarget, divide_ids};
use crate::plan::stage::Parts;
use crate::project::durations::Durations;
use crate::project::syntax::values::Time;
use crate::results::report::overview;
use crate::run::part_choice::{PartChoice, PartCount};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run split --durations .test_durations --parts auto --target 30m
  pytest --collect-only -q | ci-run split --durations .test_durations --parts 4 --ids - --part 0")]
pub struct Args {
    /// Recorded times, in ci-run's format or pytest-split's
    #[arg(long, value_name = "FILE")]
    durations: PathBuf,
    /// The number of parts, or auto for the fewest that meet --target [default: with --part auto,
    /// the CI system's]
    #[arg(long, value_name = "N", required_unless_present = "part")]
    parts: Option<PartCount>,
    /// With --parts auto, the longest that a part may take, such as 30m
    #[arg(long, value_name = "TIME")]
    target: Option<Time>,
    /// The tests, one id a line; - is standard input [default: all that have durations]
    #[arg(long, value_name = "FILE")]
    ids: Option<PathBuf>,
    /// Print this part's ids, one a line: 2, part2, or auto for that of the CI system's parallel
    /// job
    #[arg(long, value_name = "K")]
    part: Option<PartChoice>,
    /// Print the plan as JSON; with --part, only that part is in it
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let durations_text = read_generated_text(&args.durations)?;
    let durations = Durations::parse(&args.durations.display().to_string(), &durations_text)?;
    let ids = args.ids.as_deref().map(read_ids).transpose()?;
    let parts = requested_parts(&args)?;

    let divided = divide_ids(ids.as_deref(), &durations, parts).map_err(missed_target_error)?;

    let mut partition = divided.partition;
    if let Some(choice) = args.part {
        let number = choice.index_among(partition.parts.len())?;
        partition.parts = vec![partition.parts.swap_remove(number)];
    }
    if args.json {
        print_json(&partition)?;
    } else if args.part.is_some() {
        print_ids(&partition.parts[0])?;
    } else {
        print(&overview::of_partition(&partition, divided.guessed_count))?;
    }
    Ok(exit::GREEN)
}

/// Reads the file of `--ids`, where `-` stands for standard input.
fn read_ids(path: &Path) -> Result<Vec<String>> {
    if path == Path::new("-") {
        let name = "standard input";
        let text = read_stream(std::io::stdin(), name.as_ref())?;
        return Ok(id_file::parse(name, &text)?);
    }
    let text = read_text(path)?;
    Ok(id_file::parse(&path.display().to_string(), &text)?)
}

/// Without `--parts`, `--part auto` takes the number of parts from the CI system.
fn requested_parts(args: &Args) -> Result<Parts> {
    let ci_job_count = match args.part {
        Some(choice) => choice.parallel_job_count()?,
        None => None,
    };
    let Some(count) = args.parts.or(ci_job_count.map(PartCount::Exactly)) else {
        return Err(Error::input(
            "give --parts: nothing else says how many parts there are",
        ));
    };
    count.with_target(args.target.map(|target| target.0))
}

fn missed_target_error(missed: MissedTarget) -> Diagnostic {
    let best_time = human_duration(missed.best_seconds);
    let cause = match missed.slow_test {
        Some(id) => format!("{id} alone takes {best_time}, with its set-up"),
        None => format!("{MAX_PARTS} parts, the most there can be, take {best_time}"),
    };
    let target = human_duration(missed.target_seconds);
    Diagnostic::new(format!("no plan meets the target of {target}: {cause}")).help("raise --target")
}

fn print_ids(part: &Part) -> Result<()> {
    if part.tests.is_empty() {
        eprint_line(&format!(
            "note: {} has no tests; pytest runs every test when it is given no ids",
            part.name
        ));
    }
    let lines: String = part.tests.iter().flat_map(|id| [id, "\n"]).collect();
    print(&lines)
}
