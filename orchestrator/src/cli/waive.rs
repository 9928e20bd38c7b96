//! `ci-run waive`, which adds a waiver or removes those that are no longer needed.

use std::path::PathBuf;

use jiff::civil::Date;

use crate::error::{Result, exit};
use crate::host::streams::print;
use crate::host::text::{counted, one_line};
use crate::project::Project;
use crate::project::lists::entry::Action;
use crate::project::lists::waivers::edit::NewWaiver;
use crate::results::folder::resolve_run_or_pipeline;
use crate::run::waive;

const AFTER_HELP: &str = "\
Examples:
  ci-run waive test_cache.py::test_evicts --reason https://bugs.example.org/12
  ci-run waive test_moe.py --reason 'races' --action unstable --scope B200 --until 2030-06-30
  ci-run --stage B200-PyTorch --run-waived --repeat 5; ci-run waive --remove-passing latest

Like `plan`, this runs the suites' setup commands and collects the tests.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[group(skip)]
pub struct Args {
    /// A test, function, class or file as the report names it, or an entry of a list
    #[arg(required_unless_present = "remove_passing", requires = "reason")]
    id: Option<String>,
    /// Why it is waived, such as the address of a bug
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// What the waiver does
    #[arg(long, default_value = "skip", ignore_case = true)]
    action: Action,
    /// Waive it only in this stage, or in those whose name starts with this word
    #[arg(long)]
    scope: Option<String>,
    /// The last day on which `check` accepts the waiver
    #[arg(long, value_name = "YYYY-MM-DD")]
    until: Option<Date>,
    /// Remove the waivers whose tests passed every time in these runs or pipelines, or in `latest`
    #[arg(long, value_name = "DIR", num_args = 1..)]
    #[arg(conflicts_with_all = ["id", "reason", "action", "scope", "until"])]
    remove_passing: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<u8> {
    let project = Project::find()?;
    let Some(name) = args.id else {
        return remove_passing(&project, &args.remove_passing);
    };
    let new = NewWaiver {
        name: name.trim().to_owned(),
        action: args.action,
        reason: args.reason.unwrap_or_default(),
        scope: args.scope,
        until: args.until,
    };
    let added = waive::add(&project, &new)?;
    print(&format!(
        "added to {}: {}\nit covers {} in {}\n",
        one_line(&added.file),
        one_line(&added.line),
        counted(added.test_count, "test"),
        one_line(&added.stages.join(", "))
    ))?;
    Ok(exit::GREEN)
}

fn remove_passing(project: &Project, given: &[PathBuf]) -> Result<u8> {
    let folders = given
        .iter()
        .map(|folder| resolve_run_or_pipeline(project, folder));
    let reviewed = waive::remove_passing(project, &folders.collect::<Result<Vec<_>>>()?)?;
    let mut text = String::new();
    for review in &reviewed {
        let line = one_line(review.waiver.location.text.trim());
        text += &match &review.why_kept {
            Some(reason) => format!("kept {line}: {}\n", one_line(reason)),
            None => format!("removed {line}\n"),
        };
    }
    if reviewed.is_empty() {
        text += "no waived test was run there: run them with --run-waived\n";
    }
    print(&text)?;
    Ok(exit::GREEN)
}
