//! `ci-run split`

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, Error, Result, exit};
use crate::host::files::{read_own_text, read_stream, read_text};
use crate::host::streams::{print, print_json, say};
use crate::plan::balance::{Item, MAX_PARTS, Unreachable, balance, fewest_parts};
use crate::plan::estimate::{Estimate, estimate};
use crate::plan::format::{Layout, Part};
use crate::plan::id_file;
use crate::plan::stage::Parts;
use crate::project::durations::Durations;
use crate::project::syntax::values::Time;
use crate::results::report::overview;
use crate::results::report::text::time;
use crate::run::part_choice::{PartChoice, PartCount};
use crate::runners::test_id::TestId;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run split --durations .test_durations --parts auto --target 30m
  pytest --collect-only -q | ci-run split --durations .test_durations --parts 4 --ids - --part 0")]
pub struct Args {
    /// Recorded times, in ci-run's format or pytest-split's
    #[arg(long, value_name = "FILE")]
    durations: PathBuf,
    /// The number of parts, or auto for the fewest that meet --target [default: with --part auto, the CI system's]
    #[arg(long, value_name = "N", required_unless_present = "part")]
    parts: Option<PartCount>,
    /// With --parts auto, the longest that a part may take, such as 30m
    #[arg(long, value_name = "TIME")]
    target: Option<Time>,
    /// The tests, one id a line; - is standard input [default: all that have durations]
    #[arg(long, value_name = "FILE")]
    ids: Option<PathBuf>,
    /// Print this part's ids, one a line: 2, part2, or auto for that of the CI system's parallel job
    #[arg(long, value_name = "K")]
    part: Option<PartChoice>,
    /// Print the plan as JSON; with --part, only that part is in it
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let durations = Durations::parse(
        &args.durations.display().to_string(),
        &read_own_text(&args.durations)?,
    )?;
    let listed = args.ids.as_deref().map(read_ids).transpose()?;
    let listed = listed
        .map(|(name, text)| id_file::parse(&name, &text))
        .transpose()?;
    let ids: Vec<_> = match &listed {
        Some(ids) => ids.iter().map(|id| TestId::guess(id)).collect(),
        None => durations.tests.keys().map(|id| TestId::guess(id)).collect(),
    };
    let ids: Vec<_> = ids.iter().collect();
    let (items, setup) = items(&ids, &durations);
    let plan = balance(&items, &setup, count_parts(&args, &ids, &items, &setup)?);
    let owned = |&index: &usize| ids[index].to_string();
    let parts =
        (plan.parts.iter().zip(plan.estimates).enumerate()).map(|(number, (members, seconds))| {
            Part::new(number, seconds, members.iter().map(owned).collect())
        });
    let mut layout = Layout::new(
        parts.collect(),
        plan.lower_bound,
        plan.bound_by.as_ref().map(owned),
    );

    if let Some(name) = args.part {
        layout.parts = vec![layout.parts.swap_remove(name.among(layout.parts.len())?)];
    }
    match (args.json, args.part) {
        (true, _) => print_json(&layout),
        (false, Some(_)) => print_ids(&layout.parts[0]),
        (false, None) => print(&overview::of_layout(
            &layout,
            items.iter().filter(|item| !item.recorded).count(),
        )),
    }?;
    Ok(exit::GREEN)
}

/// The name to use in messages, and the text.
fn read_ids(path: &Path) -> Result<(String, String)> {
    if path != Path::new("-") {
        return Ok((path.display().to_string(), read_text(path)?));
    }
    let name = "standard input";
    Ok((
        name.to_owned(),
        read_stream(std::io::stdin(), name.as_ref())?,
    ))
}

/// Ids alone say nothing of servers or GPUs, so the groups are files and classes.
fn items(ids: &[&TestId], durations: &Durations) -> (Vec<Item>, Vec<f64>) {
    let (mut numbers, mut setup) = (HashMap::new(), Vec::new());
    let mut items = Vec::with_capacity(ids.len());
    for (id, Estimate { seconds, recorded }) in ids.iter().zip(estimate(ids, durations)) {
        let number = |group| {
            *numbers.entry(group).or_insert_with(|| {
                setup.push(durations.setup.get(group).copied().unwrap_or(0.0));
                setup.len() as u32 - 1
            })
        };
        let groups = id.setup_groups().map(number).collect();
        items.push(Item {
            seconds,
            recorded,
            groups,
            gpus: 0,
        });
    }
    (items, setup)
}

fn count_parts(args: &Args, ids: &[&TestId], items: &[Item], setup: &[f64]) -> Result<usize> {
    let jobs = args.part.map(PartChoice::total).transpose()?.flatten();
    let parts = args.parts.or(jobs.map(PartCount::Exactly));
    let parts = parts
        .ok_or_else(|| Error::input("give --parts: nothing else says how many parts there are"))?;
    let target = match parts.with_target(args.target.map(|time| time.0))? {
        Parts::Exactly(count) => return Ok(count),
        Parts::Within(target) => target.as_secs_f64(),
    };
    fewest_parts(items, setup, target).map_err(|Unreachable { seconds, item }| {
        let cause = match item {
            Some(index) => format!(
                "{} alone takes {}, with its set-up",
                ids[index],
                time(seconds)
            ),
            None => format!(
                "{MAX_PARTS} parts, the most there can be, take {}",
                time(seconds)
            ),
        };
        let message = format!("no plan meets the target of {}: {cause}", time(target));
        Diagnostic::new(message).help("raise --target").into()
    })
}

fn print_ids(part: &Part) -> Result<()> {
    if part.tests.is_empty() {
        say(&format!(
            "note: {} has no tests; pytest runs every test when it is given no ids",
            part.name
        ));
    }
    print(
        &part
            .tests
            .iter()
            .flat_map(|id| [id, "\n"])
            .collect::<String>(),
    )
}
